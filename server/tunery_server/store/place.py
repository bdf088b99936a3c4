"""Where a database is. It stores this, and so finds out that it has been copied, or put back to an earlier state."""

import enum
import os
from collections.abc import Mapping

import sqlalchemy as sa

from tunery import host
from tunery_server.store.engine.database import Database, Transaction

Place = Mapping[str, str]

_ON_POSTGRESQL = {
    "cluster": "SELECT system_identifier FROM pg_control_system()",
    "database": "SELECT oid FROM pg_database WHERE datname = current_database()",
    "timeline": "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)",
}


class Move(enum.Enum):
    NONE = enum.auto()
    """It is the same database, perhaps by another name or from another host."""
    REPLACED = enum.auto()
    """It has taken the place of the one that it came from, whose last changes it may lack."""
    COPIED = enum.auto()
    """The one that it came from may still be in use."""


def place_of(database: Database, tx: Transaction) -> Place:
    if database.file:
        path = database.file.resolve()
        return {"machine": host.machine_id(), "path": os.fsencode(path).hex(), "inode": str(path.stat().st_ino)}
    url = database.engine.url
    facts = {fact: value for fact in _ON_POSTGRESQL if (value := postgresql_fact(tx, fact))}
    return facts | {"address": f"{url.query.get('host', url.host)}:{url.query.get('port', url.port)}"}


def postgresql_fact(tx: Transaction, fact: str) -> str:
    """Empty where it is not to be had: a standby writes no log, and a hosted server may withhold a function."""
    try:
        with tx.begin_nested():
            return str(tx.exec_driver_sql(_ON_POSTGRESQL[fact]).scalar())
    except sa.exc.DBAPIError as error:
        if error.connection_invalidated:
            raise
        return ""


def move_between(before: Place, now: Place) -> Move:
    """`before` is empty for a database that has never stored its place."""
    known = before.keys() & now.keys()
    changed = {fact for fact in known if before[fact] != now[fact]}
    # A file may be renamed, or opened from another host of a network disk. A server may be reached in several ways.
    if len(changed) > 1 or changed & {"cluster", "database"} or (before and not known):
        return Move.COPIED
    # PostgreSQL begins a timeline when a standby is promoted, and after a recovery to a point in time.
    return Move.REPLACED if changed & {"inode", "timeline"} else Move.NONE
