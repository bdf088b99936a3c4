"""Room that is set aside on the database's disk, so that studies can be stopped and deleted when it is full.

While the reserve is in use, a write that makes the database grow is refused, unless it is marked with `use_reserve`.
Others, such as a lease's renewal, go on.
"""

import enum

import sqlalchemy as sa

_KEY = "tunery share of the reserve"


class Share(enum.IntEnum):
    """How much of the reserve a transaction may use."""

    NONE = 0
    PART = 1
    """For what follows a stop, such as the rest of a log. It may be large, and must leave room for a deletion."""
    ALL = 2


def use_reserve(tx: sa.Connection, share: Share = Share.ALL) -> None:
    """Anywhere in a write transaction, and best before its first change, which may fail for want of room."""
    tx.info[_KEY] = max(share, share_of(tx))


def share_of(tx: sa.Connection) -> Share:
    share: Share = Share.NONE if tx.invalidated else tx.info.get(_KEY, Share.NONE)
    return share


def forget_share(tx: sa.Connection) -> None:
    """When a transaction begins, since the mark is kept with its connection."""
    tx.info.pop(_KEY, None)
