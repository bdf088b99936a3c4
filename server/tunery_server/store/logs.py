"""What runs printed."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from tunery_server.store.database import Transaction
from tunery_server.store.tables import log_chunks

_INSERT = sa.insert(log_chunks)


class ChunkRecord(NamedTuple):
    run: int
    position: int
    data: bytes


def append(tx: Transaction, study_id: int, trial: int, chunk: ChunkRecord) -> None:
    tx.execute(_INSERT, {"study_id": study_id, "trial": trial, **chunk._asdict()})


def page(tx: Transaction, study_id: int, trial: int, after: Sequence[int], limit: int) -> list[ChunkRecord]:
    """The chunks past a (run, position)."""
    order = (log_chunks.c.run, log_chunks.c.position)
    statement = sa.select(*order, log_chunks.c.data).where(
        log_chunks.c.study_id == study_id, log_chunks.c.trial == trial, sa.tuple_(*order) > tuple(after)
    )
    return [ChunkRecord(*row) for row in tx.execute(statement.order_by(*order).limit(limit))]
