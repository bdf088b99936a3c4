"""Removes a deleted study's rows, and gives their room back to the disk."""

import sqlalchemy as sa

from tunery_server.store import tables
from tunery_server.store.engine.database import Database, Transaction
from tunery_server.store.engine.reserve import use_reserve

_BATCHES = {
    tables.log_chunks: 64,
    tables.points: 4000,
    tables.replica_logs: 100,
    tables.runs: 100,
    tables.pareto_front: 500,
    tables.pooled_results: 500,
    tables.trials: 100,
}
"""Rows to a transaction: few enough to hold up no other study, and to fit in the reserve of a full disk."""


def remove_trials(database: Database, study_id: int) -> None:
    """Safe to repeat after a crash."""
    changed = []
    for table, rows in _BATCHES.items():
        removed = rows
        while removed >= rows:
            with database.write() as tx:
                removed = _remove_first(tx, table, study_id, rows)
            if removed and table not in changed:
                changed.append(table)
    database.shrink(changed)


def remove_study(tx: Transaction, study_id: int) -> None:
    """What is left after `remove_trials`."""
    use_reserve(tx)
    for table in tables.metadata.tables.values():
        if "study_id" in table.c:
            tx.execute(sa.delete(table).where(table.c.study_id == study_id))
    tx.execute(sa.delete(tables.studies).where(tables.studies.c.id == study_id))


def _remove_first(tx: Transaction, table: sa.Table, study_id: int, rows: int) -> int:
    use_reserve(tx)
    key = [column for column in table.primary_key if column.name != "study_id"]
    in_study = table.c.study_id == study_id
    statement = sa.delete(table).where(in_study)
    if first_kept := tx.execute(sa.select(*key).where(in_study).order_by(*key).offset(rows).limit(1)).first():
        statement = statement.where(sa.tuple_(*key) < tuple(first_kept))
    return tx.execute(statement).rowcount
