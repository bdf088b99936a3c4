"""Room that is set aside on the database's disk, so that studies can be stopped and deleted when it is full.

A write that does not make the database grow always passes. One that does needs the whole reserve to be in place,
unless it has been marked with `use_reserve`.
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
    """Anywhere in a write transaction, and best before its first change."""
    tx.info[_KEY] = max(share, tx.info.get(_KEY, Share.NONE))


def take_share(marks: dict[str, Share]) -> Share:
    """`marks` is the transaction's `info`, which is its connection's and so must be cleared for the next."""
    return marks.pop(_KEY, Share.NONE)
