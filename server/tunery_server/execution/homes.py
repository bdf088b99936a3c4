"""Keeps the managers of one host and one database to one home. Each would take the other's local jobs for lost."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from tunery import host
from tunery.errors import FailedPreconditionError
from tunery_server.store import homes, runs
from tunery_server.store.engine.database import Database
from tunery_server.store.records import HomeRecord
from tunery_workers.local.orphans import START_TOLERANCE


def register(database: Database, home: Path) -> None:
    """Raises `FailedPreconditionError` while a manager with another home is alive here, or has left jobs."""
    own = HomeRecord(
        pid_space=host.pid_space(),
        pid=os.getpid(),
        start_time=psutil.Process().create_time(),
        host=host.name(home),
        path=os.fsencode(home.resolve()).hex(),
    )
    with database.write() as tx:
        found = homes.lock_and_list(tx, own.pid_space)
        alive = [other for other in found if other.pid != own.pid and _is_alive(other)]
        for other in found:
            path = os.fsdecode(bytes.fromhex(other.path))
            if other.path != own.path and (other in alive or (runs.any_on_host(tx, other.host) and _is_kept(path))):
                raise FailedPreconditionError(
                    f"on this host, the local jobs of the database {database.name} are kept in {path}, where a manager "
                    f"with the home {home} would miss them, and run their trials twice; set TUNERY_HOME={path}"
                )
        homes.replace(tx, own.pid_space, [*alive, own])


def _is_alive(manager: HomeRecord) -> bool:
    with suppress(psutil.Error):
        process = psutil.Process(manager.pid)
        is_same = abs(process.create_time() - manager.start_time) < START_TOLERANCE
        return is_same and process.status() != psutil.STATUS_ZOMBIE
    return False


def _is_kept(home: str) -> bool:
    """A home that has been moved has taken its jobs along."""
    return os.path.exists(home)
