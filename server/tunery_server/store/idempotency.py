"""Makes writes idempotent: each one's reply is kept under its request id, and a repeat gets the same reply."""

import sqlalchemy as sa

from tunery_server.store.engine.database import Transaction, in_batches
from tunery_server.store.engine.prepared import Prepared
from tunery_server.store.tables import requests

_FIND = Prepared(sa.select(requests.c.fingerprint, requests.c.reply).where(requests.c.id == sa.bindparam("key")))
_INSERT = Prepared(sa.insert(requests), requests.columns.keys())


def find(tx: Transaction, request_id: str) -> tuple[bytes, bytes] | None:
    """The request's fingerprint and its reply."""
    return next(((fingerprint, reply) for fingerprint, reply in _FIND(tx, {"key": request_id})), None)


def add(tx: Transaction, request_id: str, fingerprint: bytes, reply: bytes, now: float) -> None:
    _INSERT(tx, {"id": request_id, "fingerprint": fingerprint, "reply": reply, "time": now})


def older_than(tx: Transaction, time: float, limit: int) -> list[str]:
    return list(tx.scalars(sa.select(requests.c.id).where(requests.c.time < time).limit(limit)))


def remove(tx: Transaction, request_ids: list[str]) -> None:
    for some in in_batches(request_ids):
        tx.execute(sa.delete(requests).where(requests.c.id.in_(some)))
