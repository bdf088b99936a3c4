"""The pooled results of each point, in a study that has repeats."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from tunery_server.store.engine.database import Transaction, Upsert, in_batches
from tunery_server.store.records import PooledResult, Tier
from tunery_server.store.tables import pooled_results as pooled

_IN_STUDY = pooled.c.study_id == sa.bindparam("study")
_FIELDS = [each.name for each in dataclasses.fields(PooledResult)]
_ALL = sa.select(*(pooled.c[name] for name in _FIELDS)).where(_IN_STUDY)
_SOME = _ALL.where(pooled.c.first_trial.in_(sa.bindparam("firsts", expanding=True)))
_BEST = (
    _ALL.where(pooled.c.is_repeated == sa.bindparam("repeated"), pooled.c.tier == sa.bindparam("of_tier"))
    .order_by(pooled.c.loss, pooled.c.first_trial)
    .limit(sa.bindparam("limit"))
)
_DELETE = sa.delete(pooled).where(_IN_STUDY)
_PUT = Upsert(pooled, *(column.name for column in pooled.c if not column.primary_key))


def put(tx: Transaction, study_id: int, results: Iterable[PooledResult]) -> None:
    rows = [
        vars(each)
        | {
            "study_id": study_id,
            "tier": int(each.tier),
            "is_repeated": each.count > 1,
            "loss": sum(loss / each.count for loss in each.samples[0].values()),
        }
        for each in results
    ]
    if rows:
        _PUT(tx, rows)


def remove(tx: Transaction, study_id: int, first_trial: int) -> None:
    tx.execute(_DELETE.where(pooled.c.first_trial == first_trial), {"study": study_id})


def clear(tx: Transaction, study_id: int) -> None:
    tx.execute(_DELETE, {"study": study_id})


def find(tx: Transaction, study_id: int, first_trials: Iterable[int]) -> dict[int, PooledResult]:
    """By the number of the first trial."""
    batches = (tx.execute(_SOME, {"study": study_id, "firsts": some}) for some in in_batches(sorted({*first_trials})))
    return {row.first_trial: _load(row) for rows in batches for row in rows}


def in_tier(tx: Transaction, study_id: int, tier: Tier, limit: int | None) -> list[PooledResult]:
    """With a `limit`, so many of the best repeated points on the first objective, and so many of the others."""
    if limit is None:
        return list(map(_load, tx.execute(_ALL.where(pooled.c.tier == int(tier)), {"study": study_id})))
    values = {"study": study_id, "of_tier": int(tier), "limit": limit}
    return [_load(row) for repeated in (True, False) for row in tx.execute(_BEST, values | {"repeated": repeated})]


def _load(row: Sequence[Any]) -> PooledResult:
    fields = dict(zip(_FIELDS, row, strict=True))
    fields["samples"] = [{int(index): loss for index, loss in losses.items()} for losses in fields["samples"]]
    return PooledResult(**fields)
