"""Records that a study was exported, so that the outputs which an import of it uses outlive it."""

import tunery_migrations
from tunery_server.store import installation, runs, schema
from tunery_server.store.backup import Row
from tunery_server.store.engine.database import Database
from tunery_server.store.engine.outages import Fault, OutageError
from tunery_server.store.engine.reserve import use_reserve
from tunery_server.store.place import Move, move_between, place_of
from tunery_server.studies.repository import Repository


class UnrecordedError(Exception):
    """Why this database cannot record an export. Trying again would not help."""


def record_export(database: Database, exported: Row) -> bool:
    """False for a study whose trials clients run, which has no outputs to share."""
    repository = Repository(database)
    with database.read() as tx:
        if schema.stored_version(tx, f"the database {database.name}") != tunery_migrations.HEAD:
            raise UnrecordedError("has not been upgraded")
        study, _ = repository.find(tx, exported["id"])
        if not (repository.definition(tx, study).launch or runs.workers_used(tx, study.id)):
            return False
        found = installation.find(tx)
        if study.original_scope or (found and move_between(found.place, place_of(database, tx)) is Move.COPIED):
            raise UnrecordedError("is a backup or a copy")
    try:
        with repository.transaction(study.id, catch_up=False) as transaction:
            use_reserve(transaction.sql)
            transaction.study.shared_trials = max(transaction.study.shared_trials or 0, exported["total"])
    except OutageError as error:
        if error.fault is Fault.READ_ONLY:
            raise UnrecordedError("is read-only") from None
        raise
    return True
