"""What git says of a study's folder."""

import os
import subprocess
from contextlib import suppress

from tunery.v1.spec_pb2 import Code

PATIENCE = 10


def git_state(folder: str | os.PathLike[str]) -> Code:
    """The commit, and whether anything in the folder differs from it or is untracked. Empty outside a checkout."""
    status = ["status", "--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=normal", "-z", "."]
    with suppress(OSError, subprocess.SubprocessError):
        answer = subprocess.run(
            ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *status],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=PATIENCE,
            check=True,
        )
        head, *others = answer.stdout.rstrip(b"\0").split(b"\0")
        if (commit := head.removeprefix(b"# branch.oid ")).isalnum():
            return Code(commit=commit.decode(), dirty=any(not line.startswith(b"# ") for line in others))
    return Code()
