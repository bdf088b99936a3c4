"""Metric points."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import sqlalchemy as sa

from tunery_server.store.database import Transaction, Upsert
from tunery_server.store.records import TrialRecord, TrialState
from tunery_server.store.tables import points, trials

MAX_PEERS = 100

_PUT = Upsert(points, "value", "time")
_PEERS = (
    sa.select(
        trials.c.number,
        sa.select(points.c.value)
        .where(
            points.c.study_id == trials.c.study_id,
            points.c.trial == trials.c.number,
            points.c.run == trials.c.run,
            points.c.metric == sa.bindparam("name"),
            points.c.step <= sa.bindparam("at"),
        )
        .order_by(points.c.step.desc())
        .limit(1)
        .scalar_subquery(),
        sa.or_(trials.c.step >= sa.bindparam("at"), trials.c.state == TrialState.SUCCEEDED),
    )
    .where(
        trials.c.study_id == sa.bindparam("study"),
        trials.c.number != sa.bindparam("own"),
        trials.c.step.is_not(None),
        *(trials.c.state != state for state in (TrialState.PENDING, TrialState.FAILED, TrialState.INFEASIBLE)),
    )
    .order_by(trials.c.number.desc())
    .limit(MAX_PEERS)
)
_PEERS_WITH_METRICS = _PEERS.add_columns(trials.c.metrics)


class Peer(NamedTuple):
    value: float
    """At or before the step."""
    came_so_far: bool
    """Also true of one that has succeeded."""
    metrics: Mapping[str, float] = {}


class PointRecord(NamedTuple):
    run: int
    metric: str
    step: float
    value: float
    time: float


def put(
    tx: Transaction, study_id: int, trial: int, run: int, values: Mapping[tuple[str, float], float], now: float
) -> None:
    """`values` is keyed by metric and step."""
    shared = {"study_id": study_id, "trial": trial, "run": run, "time": now}
    rows = [
        {**shared, "metric": metric, "step": step, "value": None if math.isnan(value) else value}
        for (metric, step), value in values.items()
    ]
    if rows:
        _PUT(tx, rows)


def page(
    tx: Transaction,
    study_id: int,
    trial: int,
    *,
    metric: str,
    run: int = 0,
    after: tuple[int, str, float] = (-1, "", 0),
    limit: int | None = None,
) -> list[PointRecord]:
    order = (points.c.run, points.c.metric, points.c.step)
    statement = sa.select(*order, points.c.value, points.c.time).where(
        points.c.study_id == study_id, points.c.trial == trial, sa.tuple_(*order) > after
    )
    if metric:
        statement = statement.where(points.c.metric == metric)
    if run:
        statement = statement.where(points.c.run == run)
    return [
        PointRecord(row.run, row.metric, row.step, math.nan if row.value is None else row.value, row.time)
        for row in tx.execute(statement.order_by(*order).limit(limit))
    ]


def peers(tx: Transaction, trial: TrialRecord, metric: str, step: float, *, with_metrics: bool) -> dict[int, Peer]:
    """By number, the latest other trials that run, succeeded or were stopped, less those whose value is NaN."""
    values = {"study": trial.study_id, "own": trial.number, "name": metric, "at": step}
    rows = tx.execute(_PEERS_WITH_METRICS if with_metrics else _PEERS, values)
    return {number: Peer(value, *rest) for number, value, *rest in rows if value is not None}


def latest_values(tx: Transaction, trial: TrialRecord, metric: str, count: int) -> list[float]:
    """Of its latest run, oldest first."""
    statement = sa.select(points.c.value).filter_by(
        study_id=trial.study_id, trial=trial.number, run=trial.run, metric=metric
    )
    values = tx.scalars(statement.order_by(points.c.step.desc()).limit(count))
    return [math.nan if value is None else value for value in values][::-1]
