"""Where a job finds its code and keeps its outputs, given the folders that it shares with the manager."""

import io
import stat
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from tunery.artifacts.archive import unpack
from tunery.artifacts.ignore import IGNORE_FILE
from tunery_workers.interface import CodeLimit, Job, RefusedError, SettingsError, WorkerError
from tunery_workers.launch import code_archive
from tunery_workers.polling.settings import Share

MAX_CARRIED = 48 << 10
"""Compressed. Twice in base64, it still fits in the 100 KB that a web server takes by default."""
_CARRIED = CodeLimit(4 << 20, "give the worker a `shared` folder, or put the code in the image")
_COPIED = CodeLimit(1 << 30, "move the study to a `shared` folder")
SCRATCH = "/tmp/tunery"


@dataclass(frozen=True)
class CodeSource:
    """Where a job finds its code: in a folder, or in an archive that travels with it."""

    workdir: str = ""
    archive: bytes = b""


class SharedFolders:
    def __init__(self, shares: Sequence[Share], folder: str | None) -> None:
        self._shares = shares
        folder = folder or (str(PurePosixPath(shares[0].job, "tunery")) if shares else None)
        self.keeps_outputs = folder is not None
        self.folder = PurePosixPath(folder or SCRATCH)
        """As a job sees it."""
        self._share = next((each for each in shares if folder and self.folder.is_relative_to(each.job)), None)
        self.local = self._share.manager / self.folder.relative_to(self._share.job) if self._share else None
        """The same folder as the manager sees it, if it does."""
        self.code_limit = _COPIED if self.local else _CARRIED

    def make(self, path: Path, *, is_file: bool = False) -> None:
        """What is new is as open as the shared folder, since a job may run as another user."""
        assert self._share
        self.check_mounted()
        with using(self.local):
            mode = stat.S_IMODE(self._share.manager.stat().st_mode)
            for each in [each for each in (*reversed(path.parents), path) if not each.exists()]:
                if is_leaf := is_file and each == path:
                    each.touch()
                else:
                    each.mkdir(exist_ok=True)
                with suppress(OSError):  # Some network file systems have no modes.
                    each.chmod(mode & 0o666 if is_leaf else mode)

    def check_mounted(self) -> None:
        if self._share and not self._share.manager.is_dir():
            raise SettingsError(f"{self._share.manager}, in `shared`, is not a folder on the manager's machine")

    def path_in_job(self, folder: Path) -> str | None:
        for share in self._shares:
            if (path := folder.resolve()).is_relative_to(root := share.manager.resolve()):
                return str(PurePosixPath(share.job, path.relative_to(root)))
        return None

    def code(self, job: Job, *, copy: bool) -> CodeSource:
        """Has no effect unless `copy`."""
        if job.workdir or job.directory is None:
            return CodeSource(job.workdir)
        if path := self.path_in_job(job.directory):
            return CodeSource(path)
        if self.local is None:
            return CodeSource(archive=_carried(job.directory))
        with using(self.local), tempfile.TemporaryFile() as archive:
            name = code_archive.pack(job.directory, archive, *_COPIED)[:20]
            if copy and not (target := self.local / "code" / name).is_dir():
                unpack(archive, target, _COPIED.size)
        return CodeSource(str(self.folder / "code" / name))


@contextmanager
def using(path: Path | None) -> Iterator[None]:
    """Reports a file system's error as the worker's."""
    try:
        yield
    except OSError as error:
        raise WorkerError(f"cannot use {error.filename or path}: {error.strerror}") from None


def _carried(folder: Path) -> bytes:
    code_archive.pack(folder, archive := io.BytesIO(), *_CARRIED)
    if (size := archive.tell()) > MAX_CARRIED:
        raise RefusedError(
            f"the folder packs to {size:,} bytes, and {MAX_CARRIED:,} can travel with a job; "
            f"name what trials do not need in {IGNORE_FILE}, or {_CARRIED.way_out}",
            "directory",
        )
    return archive.getvalue()
