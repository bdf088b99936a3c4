"""The output folders that this home's managers have given to jobs.

It lies outside the database, and so still knows them after a rollback that the database cannot see for itself.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path


class UsedFolders:
    def __init__(self, home: Path) -> None:
        self._root = home / "used-folders"

    def __contains__(self, key: str) -> bool:
        return os.path.exists(self._root / key)

    def add(self, key: str) -> None:
        # On a full disk, a job on another matters more.
        with suppress(OSError):
            (self._root / key).parent.mkdir(parents=True, exist_ok=True)
            (self._root / key).touch()

    def forget_study(self, folder: str) -> None:
        shutil.rmtree(self._root / folder, ignore_errors=True)
