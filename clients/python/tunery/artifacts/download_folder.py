"""The folder into which outputs are fetched. It may hold things already, and no link in it is ever followed."""

import filecmp
import os
import shutil
import stat
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from tunery.errors import AlreadyExistsError, FailedPreconditionError, ResourceExhaustedError
from tunery.replies import Output

MOST_NAMED = 5


class DownloadFolder:
    """Files wait under numbers in a hidden folder, so that a killed fetch leaves none that looks whole."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self._folder, self._overwrite = folder, overwrite
        self._outputs: Sequence[Output] = ()
        self._staged: dict[str, Path] = {}

    def __enter__(self) -> Self:
        with self._writing():
            self._made = [each for each in (self._folder, *self._folder.parents) if not each.exists()]
            self._folder.mkdir(parents=True, exist_ok=True)
            self._scratch = Path(tempfile.mkdtemp(prefix=".tunery-fetch-", dir=self._folder))
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self._scratch, ignore_errors=True)
        for folder in self._made:
            with suppress(OSError):  # Only one that has stayed empty goes.
                folder.rmdir()

    def plan(self, outputs: Sequence[Output]) -> None:
        """Refuses now what would be refused after the transfer."""
        self._outputs = outputs
        self._refuse_conflicts()
        needed, free = sum(each.size for each in outputs), shutil.disk_usage(self._scratch).free
        # Some network file systems report no space at all.
        if 0 < free < needed:
            raise ResourceExhaustedError(f"the outputs have {needed:,} bytes, and {self._folder} has {free:,} free")

    def stage(self, path: str, chunks: Iterable[bytes], mode: int, modified: float) -> None:
        """Whoever may read the file may write it too, if the umask allows that."""
        mode = mode & 0o777 | 0o600 | (mode & 0o044) >> 1
        self._staged[path] = draft = self._scratch / str(len(self._staged))
        with self._writing(path):
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
            with open(descriptor, "wb") as file:
                file.writelines(chunks)
            with suppress(OSError, OverflowError):
                os.utime(draft, (modified, modified))

    def commit(self) -> None:
        self._refuse_conflicts()
        # Links go last: where case does not count, one could otherwise take the place of a folder.
        for output in sorted(self._outputs, key=lambda each: each.kind == "link"):
            *above, name = output.path.split("/")
            with self._writing(output.path), self._inside(above) as parent:
                if output.kind == "folder":
                    _make_folder(parent, name)
                    continue
                if output.kind == "link":
                    os.symlink(output.target, self._scratch / "link")
                os.replace(self._staged.get(output.path, self._scratch / "link"), name, dst_dir_fd=parent)

    def _refuse_conflicts(self) -> None:
        """What is identical is none. Before the transfer, a file is known only by its size."""
        present, different = {""}, []
        for output in self._outputs:
            path = self._folder / output.path
            with self._writing(output.path):
                if output.path.rpartition("/")[0] not in present or not os.path.lexists(path):
                    continue
                if stat.S_ISDIR((found := path.lstat()).st_mode):
                    if output.kind != "folder":
                        raise AlreadyExistsError(f"{path} is a folder, and the trial's is a {output.kind}; move it")
                    present.add(output.path)
                elif not (self._overwrite or self._is_same(output, path, found)):
                    different.append(output.path)
        if different:
            named = ", ".join(different[:MOST_NAMED]) + (", ..." if len(different) > MOST_NAMED else "")
            advice = "nothing was written; choose another folder, or use --overwrite"
            raise AlreadyExistsError(f"{self._folder} already has a different {named}; {advice}")

    def _is_same(self, output: Output, path: Path, found: os.stat_result) -> bool:
        if output.kind == "link":
            return stat.S_ISLNK(found.st_mode) and os.readlink(path) == output.target
        if output.kind != "file" or not stat.S_ISREG(found.st_mode):
            return False
        draft = self._staged.get(output.path)
        return filecmp.cmp(draft, path, shallow=False) if draft else found.st_size == output.size

    @contextmanager
    def _inside(self, names: Sequence[str]) -> Iterator[int]:
        folder = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in names:
                folder, above = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder), folder
                os.close(above)
            yield folder
        finally:
            os.close(folder)

    @contextmanager
    def _writing(self, path: str = "") -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno is None:  # The manager's being away is a ConnectionError too.
                raise
            reason = "it is not a folder" if isinstance(error, FileExistsError) and not path else error.strerror
            raise FailedPreconditionError(f"cannot write {self._folder / path}: {reason}") from None


def _make_folder(parent: int, name: str) -> None:
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode):
            return
        os.unlink(name, dir_fd=parent)
    os.mkdir(name, dir_fd=parent)
