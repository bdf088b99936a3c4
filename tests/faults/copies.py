"""Restores a backup beside the live database, and does in the copy all that a careless person might."""

import contextlib
import tempfile
from pathlib import Path

import tunery
from tests.faults.managers import TOKEN, ManagerProcess
from tests.rig import managed
from tunery.errors import UnavailableError
from tunery_server.store import backup
from tunery_server.store.engine.database import Database

DELETED = 8
"""The newest studies, among which are those that are running."""


def use_a_copy(url, folder, config, *, promoted=False):
    """False if the database was away."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        file, copy = Path(scratch, "backup.db"), f"{scratch}/copy.db"
        try:
            with contextlib.closing(Database(url, idle_limit=600)) as source:
                backup.back_up(source, file, overwrite=False)
        except UnavailableError:
            return False
        with contextlib.closing(Database(copy)) as target:
            backup.restore(file, target, promote=promoted)
        # With the same home and the same workers.
        manager = ManagerProcess(folder, copy, config, has_traps=False)
        try:
            with tunery.connect(manager.address, token=TOKEN) as client:
                inherited = [study for study in client.list_studies() if study.name.startswith("managed")]
                runs = [{"workers": [worker], "directory": str(folder / "code")} for worker in ("local", "ssh")]
                own = [client.create_study(managed("echo loss=1", run=run, name=run["workers"][0])) for run in runs]
                for study in [each.wait() for each in own] + inherited[-DELETED:]:
                    study.delete()
        finally:
            manager.kill()
    return True
