"""Brings a database to the version that this code reads, and notices if it has been copied."""

from contextlib import suppress

import sqlalchemy as sa

import tunery_migrations
from tunery.errors import FailedPreconditionError, UnavailableError
from tunery_server.store import installation, tables
from tunery_server.store.engine.database import Database, Transaction, lock
from tunery_server.store.installation import Installation
from tunery_server.store.place import Move, move_between, place_of, updated

STUDY_FILE_ID = int.from_bytes(b"tnry")
"""The application id in the header of an exported study."""


def prepare(database: Database) -> Installation:
    """Safe when several managers start at once. A database of a newer version is refused untouched."""
    with database.read() as tx:
        if database.file and tx.exec_driver_sql("PRAGMA application_id").scalar() == STUDY_FILE_ID:
            raise FailedPreconditionError(f"{database.file} is an exported study; it is for `tunery import`")
        is_current, lacks_wal = _version(database, tx) == tunery_migrations.HEAD, _lacks_wal(database, tx)
        found, place = installation.find(tx) if is_current else None, place_of(database, tx)
    if lacks_wal:
        return _begin_using_file(database)
    if found is None or move_between(found.place, place) is not Move.NONE:
        return _upgrade(database)
    if found.place != updated(found.place, place):
        # On a full disk, studies can still be read.
        with suppress(UnavailableError):
            return _upgrade(database)
    return found


def stored_version(tx: Transaction, name: str) -> str | None:
    """None where there are no tables yet. Refuses a newer tunery's, and another program's."""
    if not sa.inspect(tx).has_table(tunery_migrations.VERSION_TABLE):
        if clashes := sorted(set(sa.inspect(tx).get_table_names()) & tables.metadata.tables.keys()):
            # Another manager may have committed the schema between the two looks.
            if sa.inspect(tx).has_table(tunery_migrations.VERSION_TABLE):
                return None
            raise FailedPreconditionError(
                f"{name} belongs to another program (it has a table `{clashes[0]}`); give tunery one of its own"
            )
        return None
    version: str | None = tx.scalar(sa.text(f"SELECT version_num FROM {tunery_migrations.VERSION_TABLE}"))
    if version is not None and version > tunery_migrations.HEAD:
        raise FailedPreconditionError(
            f"{name} was written by a newer tunery (format {version}; "
            f"this one reads up to {tunery_migrations.HEAD}); upgrade tunery"
        )
    return version


def _version(database: Database, tx: Transaction) -> str | None:
    return stored_version(tx, f"the database {database.name}")


def _lacks_wal(database: Database, tx: Transaction) -> bool:
    return bool(database.file) and tx.exec_driver_sql("PRAGMA journal_mode").scalar() != "wal"


def _begin_using_file(database: Database) -> Installation:
    """A file with no write-ahead log is new, or is a backup that someone has put in a database's place."""
    import filelock

    # The switch ignores SQLite's busy time-out, so managers take turns by a lock of their own.
    with filelock.FileLock(f"{database.file}.lock"):
        with database.read() as tx:
            is_backup = _version(database, tx) is not None and _lacks_wal(database, tx)
        # First, so that after a crash it is still known for a backup.
        settled = _upgrade(database, is_backup=True) if is_backup else None
        with database.read() as tx:
            # It takes effect only in an empty file, which can then give the room of deleted studies back.
            tx.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
            tx.exec_driver_sql("PRAGMA journal_mode = WAL")
    return settled or _upgrade(database)


def _upgrade(database: Database, *, is_backup: bool = False) -> Installation:
    with database.write() as tx:
        lock(tx, "schema")
        if _version(database, tx) != tunery_migrations.HEAD:
            tunery_migrations.upgrade(tx)
        return installation.settle(database, tx, is_backup=is_backup)
