"""The homes in which managers keep their local jobs."""

import sqlalchemy as sa

from tunery_server.store.engine.database import Transaction, lock
from tunery_server.store.records import HomeRecord
from tunery_server.store.tables import homes


def lock_and_list(tx: Transaction, pid_space: str) -> list[HomeRecord]:
    lock(tx, "homes")
    return [HomeRecord(**row) for row in tx.execute(sa.select(homes).filter_by(pid_space=pid_space)).mappings()]


def replace(tx: Transaction, pid_space: str, records: list[HomeRecord]) -> None:
    tx.execute(sa.delete(homes).filter_by(pid_space=pid_space))
    tx.execute(sa.insert(homes), [vars(record) for record in records])
