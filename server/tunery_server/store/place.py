"""Where a database is. It stores this, and so finds out that it has been copied, or put back to an earlier state."""

import enum
import os
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from tunery import host
from tunery.transport.addresses import Address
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
    facts = {fact: value for fact in _ON_POSTGRESQL if (value := postgresql_fact(tx, fact))}
    return facts | {"addresses": [address_of(database.engine)]}


def address_of(engine: sa.Engine) -> str:
    """The same whichever of its hosts answers. One that leads elsewhere from another machine names this machine."""
    _, settings = engine.dialect.create_connect_args(engine.url)
    hosts, ports = (settings.get(name) or os.environ.get(f"PG{name.upper()}", "") for name in ("host", "port"))
    is_local = all(each[:1] in ("", "/", "@") or Address(each, 0).is_loopback for each in hosts.split(","))
    return f"{hosts}:{ports}" + (f" on {host.machine_id()}" if is_local else "")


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
        is_moved = changed == {"path", "inode"} and _is_gone(before["path"])
        is_copy = len(changed) > 1 and not is_moved
    else:
        # A new address alone is another way to the same server, and a new start alone is a restart.
        is_other_server = "started" in changed and now["addresses"][0] not in before["addresses"]
        is_copy = is_other_server or bool(changed & {"cluster", "database"})
    if is_copy:
        return Move.COPIED
    return Move.REPLACED if changed & {"inode", "table", "timeline"} else Move.NONE


def _is_gone(path: str) -> bool:
    """A file in another user's folder may well be there."""
    try:
        os.lstat(path)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def updated(before: Place, now: Place) -> Place:
    """What a database that is no copy stores. Its managers may know one server by several addresses."""
    if "addresses" not in now:
        return now
    addresses = list(dict.fromkeys([*before.get("addresses", ()), *now["addresses"]]))
    return {**before, **now, "addresses": addresses[-MOST_ADDRESSES:]}
