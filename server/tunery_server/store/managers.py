"""The leases of the managers that drive studies."""

import sqlalchemy as sa

from tunery_server.store.engine.database import Transaction, Upsert
from tunery_server.store.records import ManagerRecord
from tunery_server.store.tables import managers

_PUT = Upsert(managers, "renew_time", "expire_time")
_ALL = sa.select(managers)


def put(tx: Transaction, manager: ManagerRecord) -> None:
    _PUT(tx, [vars(manager)])


def every(tx: Transaction) -> list[ManagerRecord]:
    return [ManagerRecord(**row) for row in tx.execute(_ALL).mappings()]


def find(tx: Transaction, manager_id: str) -> ManagerRecord | None:
    row = tx.execute(_ALL.where(managers.c.id == manager_id)).mappings().first()
    return ManagerRecord(**row) if row else None


def remove(tx: Transaction, manager: ManagerRecord) -> None:
    """Unless it has renewed its lease since it was read."""
    tx.execute(sa.delete(managers).where(managers.c.id == manager.id, managers.c.renew_time == manager.renew_time))
