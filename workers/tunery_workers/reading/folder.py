"""Reads a folder on this machine. Each name is opened from its parent's descriptor, so no link is ever followed."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tunery.artifacts.chunk_reader import take
from tunery_workers.errors import WorkerError
from tunery_workers.reading.errors import NoFolderError, changed, replaced_by_link
from tunery_workers.reading.reader import BOOKKEEPING, Content, Entry, Kind, OutputReader


@contextmanager
def open_folder(folder: Path) -> Iterator[OutputReader]:
    """`folder` ends in STUDY/TRIAL. Those two are a job's to change, and what is above them is not."""
    with ExitStack() as descriptors:
        with _read_errors(str(folder)):
            if folder.parent.is_symlink() or folder.is_symlink():
                raise replaced_by_link()
            if not folder.is_dir():
                raise NoFolderError
            descriptors.callback(os.close, above := os.open(folder.parent.parent, os.O_RDONLY | os.O_DIRECTORY))
            descriptors.callback(os.close, top := _descend(above, folder.parts[-2:]))
        yield _FolderReader(top, folder)


class _FolderReader(OutputReader):
    def __init__(self, top: int, folder: Path) -> None:
        self._top = top
        self.aliases = (str(folder), os.path.realpath(folder))

    def entries(self) -> Iterator[Entry]:
        folders: list[tuple[str, ...]] = [()]
        while folders:
            parts = folders.pop()
            with ExitStack() as descriptors, _read_errors("/".join(parts) or "its output folder"):
                try:
                    descriptors.callback(os.close, parent := _descend(self._top, parts))
                except FileNotFoundError:  # A running trial has removed it.
                    continue
                for found in descriptors.enter_context(os.scandir(parent)):
                    if not found.name.startswith(BOOKKEEPING) and (entry := _entry(parent, (*parts, found.name))):
                        yield entry
                        if entry.kind is Kind.FOLDER and entry.is_readable:
                            folders.append((*parts, found.name))

    def read(self, files: Sequence[Entry]) -> Iterator[Content]:
        for entry in files:
            *parts, name = entry.path.split("/")
            with ExitStack() as descriptors, _read_errors(entry.path):
                descriptors.callback(os.close, parent := _descend(self._top, parts))
                # Without O_NONBLOCK a pipe that has taken the file's place would hang the call.
                descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
                descriptors.callback(os.close, descriptor)
                now = os.fstat(descriptor)
                is_new_link = now.st_nlink > 1 and (_inode(now), now.st_nlink) != (entry.inode, entry.names)
                if is_new_link or not stat.S_ISREG(now.st_mode):
                    raise changed(entry.path)
                yield Content(now.st_size, _pieces(descriptor, now.st_size, entry.path))


def _descend(top: int, parts: Sequence[str]) -> int:
    """A new descriptor."""
    folder = os.dup(top)
    for name in parts:
        try:
            below = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
        finally:
            os.close(folder)
        folder = below
    return folder


def _entry(parent: int, parts: Sequence[str]) -> Entry | None:
    name = parts[-1]
    try:
        found = os.lstat(name, dir_fd=parent)
        kind = Kind.of(found.st_mode)
        target = os.readlink(name, dir_fd=parent) if kind is Kind.LINK else ""
    except FileNotFoundError:
        return None
    needed = os.R_OK | os.X_OK if kind is Kind.FOLDER else os.R_OK
    return Entry(
        path="/".join(parts),
        kind=kind,
        size=found.st_size,
        executable=bool(found.st_mode & stat.S_IXUSR),
        readers=found.st_mode & 0o044,
        modified=int(found.st_mtime),
        target=target,
        inode=_inode(found),
        names=found.st_nlink,
        is_readable=kind is Kind.LINK or os.access(name, needed, dir_fd=parent),
    )


def _inode(found: os.stat_result) -> str:
    return f"{found.st_dev}:{found.st_ino}"


def _pieces(descriptor: int, size: int, path: str) -> Iterator[bytes]:
    with _read_errors(path), open(descriptor, "rb", 0, closefd=False) as file:
        yield from take(file, size)


@contextmanager
def _read_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise WorkerError(f"cannot read {path}: {error.strerror}") from None
