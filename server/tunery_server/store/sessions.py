"""Browser sessions that were signed out. A live one is only a signed cookie, and has no row."""

import sqlalchemy as sa

from tunery_server.store.engine.database import Transaction
from tunery_server.store.tables import ended_sessions


def has_ended(tx: Transaction, session: str) -> bool:
    return tx.execute(sa.select(ended_sessions.c.id).where(ended_sessions.c.id == session)).first() is not None


def end(tx: Transaction, session: str, expire_time: float) -> None:
    tx.execute(sa.delete(ended_sessions).where(ended_sessions.c.id == session))
    tx.execute(sa.insert(ended_sessions), {"id": session, "expire_time": expire_time})


def forget_expired(tx: Transaction, now: float) -> None:
    tx.execute(sa.delete(ended_sessions).where(ended_sessions.c.expire_time < now))
