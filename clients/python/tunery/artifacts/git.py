"""What git says of a study's folder."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from tunery.v1.spec_pb2 import Code

PATIENCE = 10


def git_state(folder: str | os.PathLike[str]) -> Code:
    """The commit, and whether anything in the folder differs from it or is untracked. Empty outside a checkout."""
    options = ("--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=normal", "-z")
    head, *others = _git(folder, "status", *options, ".") or [b""]
    if not (commit := head.removeprefix(b"# branch.oid ")).isalnum():
        return Code()
    return Code(commit=commit.decode(), dirty=any(not line.startswith(b"# ") for line in others))


def tracked_files(folder: str | os.PathLike[str]) -> list[str]:
    """By their paths from the folder. Empty outside a checkout."""
    return list(map(os.fsdecode, _git(folder, "ls-files", "-z")))


def checkout_top(folder: Path) -> Path | None:
    """Found without git, which may be missing, or may refuse another user's checkout."""
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)


def exclude_file(top: Path) -> Path:
    """In a submodule or a worktree, `.git` is a file that says where git's folder is."""
    folder = top / ".git"
    with suppress(OSError, ValueError):
        folder = top / os.fsdecode(folder.read_bytes()).removeprefix("gitdir:").strip()
        folder /= os.fsdecode((folder / "commondir").read_bytes()).strip()
    return folder / "info" / "exclude"


def _git(folder: str | os.PathLike[str], *arguments: str) -> list[bytes]:
    """It changes nothing in the checkout, and runs none of its hooks."""
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *arguments]
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, cwd=folder, input=b"", capture_output=True, timeout=PATIENCE, check=True)
        return done.stdout.split(b"\0")[:-1]
    return []
