"""The names of jobs that have been cleaned up, which stay used: a deposed manager may wake and submit one."""

import contextlib
import time
from pathlib import Path

REMEMBERED_DAYS = 7
PRUNE_SECONDS = 3600


class RemovedJobs:
    """An empty file for each name. A supervisor looks for its own once it has claimed the job."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._next_prune = 0.0

    def note(self, name: str, spare: Path | None = None) -> None:
        """A disk with no room for a new file still lets the empty file `spare` be renamed."""
        self._prune()
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            (self.folder / name).touch()
        except OSError:
            if not (spare and spare.exists()):
                raise
            spare.rename(self.folder / name).touch()

    def _prune(self) -> None:
        if time.monotonic() < self._next_prune:
            return
        self._next_prune = time.monotonic() + PRUNE_SECONDS
        with contextlib.suppress(OSError):
            for path in self.folder.iterdir():
                if time.time() - path.stat().st_mtime > REMEMBERED_DAYS * 86400:
                    path.unlink()
