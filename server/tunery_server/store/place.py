"""Where a database is. It stores this, and so finds out that it has been copied, or put back to an earlier state."""

import enum
import os
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from tunery import host
from tunery_server.store.engine.database import Database, Transaction

Place = Mapping[str, Any]

MOST_ADDRESSES = 100
_ON_POSTGRESQL = {
    "cluster": "SELECT system_identifier FROM pg_control_system()",
    "database": "SELECT oid FROM pg_database WHERE datname = current_database()",
    # `pg_restore --clean` makes every table anew.
    "table": "SELECT to_regclass('installation')::oid",
    # A new one begins when a standby is promoted, and after a recovery to a point in time.
    "timeline": "SELECT left(pg_walfile_name(pg_current_wal_lsn()), 8)",
    "started": "SELECT date_part('epoch', pg_postmaster_start_time())",
}
_IS_LOCAL = "SELECT coalesce(inet_server_addr() <<= '127.0.0.0/8' OR inet_server_addr() = '::1', true)"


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
        return {"machine": host.machine_id(), "path": str(path), "inode": path.stat().st_ino}
    url = database.engine.url
    address = f"{url.query.get('host', url.host)}:{url.query.get('port', url.port)}"
    if tx.exec_driver_sql(_IS_LOCAL).scalar():
        address += f" on {host.machine_id()}"
    return {fact: value for fact in _ON_POSTGRESQL if (value := postgresql_fact(tx, fact))} | {"addresses": [address]}


def postgresql_fact(tx: Transaction, fact: str) -> str:
    """Empty where it is not to be had: a standby writes no log, and a hosted server may withhold a function."""
    try:
        with tx.begin_nested():
            return str(tx.exec_driver_sql(_ON_POSTGRESQL[fact]).scalar() or "")
    except sa.exc.DBAPIError as error:
        if error.connection_invalidated:
            raise
        return ""


def move_between(before: Place, now: Place) -> Move:
    """`before` is empty for a database that has never stored its place."""
    if not before:
        return Move.NONE
    if ("path" in before) != ("path" in now):
        return Move.COPIED
    changed = {fact for fact in before.keys() & now.keys() if before[fact] != now[fact]}
    if "path" in now:
        # One fact changes when a file is renamed, or is opened from another host of a network disk.
        is_moved = changed == {"path", "inode"} and not os.path.lexists(before["path"])
        is_copy = len(changed) > 1 and not is_moved
    else:
        # A new address alone is another way to the same server, and a new start alone is a restart.
        is_other_server = "started" in changed and now["addresses"][0] not in before["addresses"]
        is_copy = is_other_server or bool(changed & {"cluster", "database"})
    if is_copy:
        return Move.COPIED
    return Move.REPLACED if changed & {"inode", "table", "timeline"} else Move.NONE


def updated(before: Place, now: Place) -> Place:
    """What a database that is no copy stores. Its managers may know one server by several addresses."""
    if "addresses" not in now:
        return now
    addresses = list(dict.fromkeys([*before.get("addresses", ()), *now["addresses"]]))
    return {**before, **now, "addresses": addresses[-MOST_ADDRESSES:]}
