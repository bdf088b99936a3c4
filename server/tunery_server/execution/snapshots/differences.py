"""How the code in two `run` sections differs."""

import difflib
import tempfile
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tunery.artifacts.archive import read_members
from tunery.v1.spec_pb2 import RunSpec
from tunery_server.execution.snapshots.contents import changed_files, read_stored
from tunery_server.execution.snapshots.pinning import named_paths
from tunery_server.execution.uploads import ANY_SIZE, Directories
from tunery_server.studies.spec.run_section import stored_archive

MOST_DIFFED = 20
MOST_BYTES = 200_000
"""Of a file that is compared line by line."""
MOST_LINES = 200


class FileDifference(NamedTuple):
    path: str
    change: str
    diff: str


def differences(directories: Directories, one: RunSpec, other: RunSpec, *, with_lines: bool) -> list[FileDifference]:
    """Programs come first. Empty unless the code of both is stored."""
    old, new = stored_archive(one), stored_archive(other)
    if old == new or not (old and new and directories.has(old) and directories.has(new)):
        return []
    named = {path for run in (one, other) for path in named_paths(run, Path(run.directory or ".").resolve())}
    before, after = read_stored(directories, old, named), read_stored(directories, new, named)
    paths = changed_files(before, after)
    wanted = [path for path in paths if path in before.code and path in after.code][: MOST_DIFFED * with_lines]
    old_lines, new_lines = _lines(directories, old, wanted), _lines(directories, new, wanted)
    found = []
    for path in paths:
        change = "added" if path not in before.code else "changed" if path in after.code else "removed"
        is_text = path in old_lines and path in new_lines
        found.append(FileDifference(path, change, _diff(old_lines[path], new_lines[path]) if is_text else ""))
    return found


def _lines(directories: Directories, digest: str, paths: Collection[str]) -> dict[str, list[str]]:
    """Of those that are small text files."""
    lines: dict[str, list[str]] = {}
    if not paths:
        return lines
    with tempfile.TemporaryFile() as archive:
        directories.read(digest, archive)
        for tar, member in read_members(archive, ANY_SIZE):
            path = PurePosixPath(member.name).as_posix()
            is_wanted = path in paths and member.isfile() and member.size <= MOST_BYTES
            if is_wanted and (file := tar.extractfile(member)) and b"\0" not in (data := file.read()):
                lines[path] = data.decode(errors="replace").splitlines()
    return lines


def _diff(old: list[str], new: list[str]) -> str:
    # The first two lines would only repeat the path.
    lines = [line[:500] for line in difflib.unified_diff(old, new, n=2, lineterm="")][2:]
    return "\n".join(
        lines[:MOST_LINES] + [f"... and {len(lines) - MOST_LINES:,} more lines"] * (len(lines) > MOST_LINES)
    )
