"""Lets a function's relative paths lead to the caller's files, on a worker that sees them."""

import os
import shutil
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

MODEL_SUFFIXES = {".cbm", ".ckpt", ".h5", ".joblib", ".keras", ".model", ".pkl", ".pt", ".pth", ".safetensors", ".ubj"}
MOST_COPIED_BYTES = 1 << 30


class Folder(NamedTuple):
    """One of the caller's."""

    path: str
    inode: int
    """A folder of that path on another machine is not the caller's. This tells, and is the same over NFS or Lustre."""
    place: str
    """What stands for it, relative to the job's working folder."""


@contextmanager
def linked_folder(folders: Sequence[Folder]) -> Iterator[None]:
    """For its duration, each folder's place has a link to each thing in that folder that it lacks."""
    links = _Links()

    def terminate(*_: object) -> None:
        links.remove()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    try:
        for folder in folders:
            source, target = Path(folder.path), Path(folder.place).absolute()
            if _inode(source) == folder.inode and not source.samefile("."):
                target.mkdir(exist_ok=True)
                signal.signal(signal.SIGTERM, terminate)
                links.add(source, target)
        yield
    finally:
        links.remove()


class _Links:
    """A saved model is copied instead. An earlier run may have left it, and then all trials would write to that one."""

    def __init__(self) -> None:
        self._owner = os.getpid()
        self._links: list[Path] = []
        self._copies: dict[Path, int] = {}
        """Each with its time of change."""
        self._copied_bytes = 0

    def add(self, source: Path, target: Path) -> None:
        for path in source.iterdir() if os.access(source, os.R_OK) else ():
            own = target / path.name
            if own.is_symlink():  # It is to an earlier folder, or a run that crashed has left it.
                self._links.append(own)
            elif own.is_dir() and path.is_dir():
                self.add(path, own)
            elif not (own.exists() or path.name == "__pycache__" or self._copy_if_model(path, own)):
                self._links.append(own)
                own.symlink_to(path)

    def remove(self) -> None:
        """What is left in the working folder becomes the trial's outputs. A fork of the job leaves it alone."""
        if os.getpid() == self._owner:
            for link in filter(Path.is_symlink, self._links):
                link.unlink()
            for copy, changed in self._copies.items():
                if copy.is_file() and copy.stat().st_mtime_ns == changed:
                    copy.unlink()

    def _copy_if_model(self, path: Path, own: Path) -> bool:
        if not (path.suffix in MODEL_SUFFIXES and path.is_file() and os.access(path, os.R_OK | os.W_OK)):
            return False
        if self._copied_bytes + (size := path.stat().st_size) > MOST_COPIED_BYTES:
            return False
        self._copied_bytes += size
        shutil.copy2(path, own)
        self._copies[own] = own.stat().st_mtime_ns
        return True


def _inode(folder: Path) -> int | None:
    with suppress(OSError):
        return folder.stat().st_ino
    return None
