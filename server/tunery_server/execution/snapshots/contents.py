"""What code an archive holds, file by file."""

import hashlib
import io
import json
import stat
import tempfile
from collections.abc import Collection
from functools import partial
from pathlib import PurePosixPath
from typing import BinaryIO, NamedTuple

from tunery.artifacts.archive import read_members
from tunery_server.execution.snapshots import file_kinds
from tunery_server.execution.uploads import ANY_SIZE, Directories
from tunery_workers.local.working_folder import DATA_SCRIPT


class Contents(NamedTuple):
    code: dict[str, str]
    """By path, a digest of each file that can change a result."""
    files: int
    size: int

    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.code, sort_keys=True).encode()).hexdigest()


def read_contents(archive: BinaryIO, named: Collection[str]) -> Contents:
    """A log or a note counts as code if it is `named` in the `run` section."""
    code, sizes = {}, []
    for tar, member in read_members(archive, ANY_SIZE):
        path = PurePosixPath(member.name).as_posix()
        if member.issym():
            code[path] = f"link to {member.linkname}"
        elif path != DATA_SCRIPT and isinstance(file := tar.extractfile(member), io.BufferedReader):
            sizes.append(member.size)
            start = file.read(file_kinds.START_BYTES)
            if path in named or not file_kinds.is_incidental(path, start):
                digest = hashlib.file_digest(file, partial(hashlib.sha256, start)).hexdigest()
                code[path] = digest + "x" * bool(member.mode & stat.S_IXUSR)
    return Contents(code, len(sizes), sum(sizes))


def read_stored(directories: Directories, digest: str, named: Collection[str] = ()) -> Contents:
    with tempfile.TemporaryFile() as archive:
        directories.read(digest, archive)
        return read_contents(archive, named)


def changed_files(old: Contents, new: Contents) -> list[str]:
    """Programs come first."""
    paths = {path for path, _ in old.code.items() ^ new.code.items()}
    return sorted(paths, key=lambda path: (not file_kinds.is_program(path), path))
