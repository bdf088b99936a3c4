"""Metric points.

Each run has its own. Once a run has resumed, the trial's curve is stored besides, under a negative `run`.
"""

import itertools
import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from tunery_server.store.engine.database import Transaction, Upsert, in_batches
from tunery_server.store.engine.prepared import Prepared
from tunery_server.store.records import TrialRecord, TrialState
from tunery_server.store.tables import points, trials

MAX_PEERS = 100
PEER_WINDOW = 2000
"""Peers are sought among so many of the latest trials, since most of a long study's may have no steps."""
# PostgreSQL refuses a sum that overflows.
_HUGE = 1e300
_SUMMABLE = points.c.value.between(-_HUGE, _HUGE)
_KEY_NAMES = {"study_id": "study", "trial": "of_trial", "run": "of_run", "metric": "name"}

PointKey = tuple[str, float]
"""The metric and the step."""
PointValue = tuple[float, int, float | None]
"""The value, the restart and the position."""

_PUT = {
    dialect: Prepared(statement, points.columns.keys())
    for dialect, statement in Upsert(points, "value", "time", "restart", "position").statements.items()
}


def _peers(by: str, *, with_metrics: bool) -> Prepared:
    curve = (
        sa.select(points.c.value)
        .where(
            points.c.study_id == trials.c.study_id,
            points.c.trial == trials.c.number,
            points.c.run == sa.func.coalesce(trials.c.curve_run, trials.c.run),
            points.c.metric == sa.bindparam("name"),
        )
        .limit(1)
    )
    step, position = sa.bindparam("at", type_=sa.Double), sa.bindparam("at_position", type_=sa.Double)
    restart = sa.bindparam("at_restart", type_=sa.Integer)
    latest = curve.where(points.c.step <= step).order_by(points.c.step.desc())
    # The step of a peer that has started over by then is another place, and so is one that it counted by the epoch.
    is_same_place = (points.c.position.is_(None) if by != "step" else sa.true()) & (points.c.restart == restart)
    value = latest.with_only_columns(sa.case((is_same_place, points.c.value))).scalar_subquery()
    came_so_far = trials.c.step >= step
    if by != "step":
        placed = curve.where(points.c.position.is_not(None))
        before = placed.where(points.c.restart == restart, points.c.position <= position)
        value = sa.func.coalesce(before.order_by(points.c.position.desc()).scalar_subquery(), value)  # type: ignore[assignment]
        beyond = placed.where(sa.tuple_(points.c.restart, points.c.position) >= sa.tuple_(restart, position))
        came_so_far = sa.case((placed.exists(), beyond.exists()), else_=came_so_far)
    if by == "mean":
        mean = curve.with_only_columns(sa.func.avg(points.c.value)).where(points.c.restart <= restart)
        mean = mean.where(_SUMMABLE)
        value = sa.case((curve.where(points.c.restart == restart).exists(), mean.scalar_subquery()))  # type: ignore[assignment]
    columns = (trials.c.number, value, came_so_far | (trials.c.state == TrialState.SUCCEEDED), trials.c.gave_step)
    return Prepared(
        sa.select(*columns, *[trials.c.metrics] * with_metrics)
        .where(
            trials.c.study_id == sa.bindparam("study"),
            trials.c.number != sa.bindparam("own"),
            trials.c.number > sa.bindparam("oldest"),
            trials.c.step.is_not(None),
            trials.c.repeat_of.is_(None),
            *(trials.c.state != state for state in (TrialState.FAILED, TrialState.INFEASIBLE)),
        )
        .order_by(trials.c.number.desc())
        .limit(MAX_PEERS)
    )


_PEERS = {(by, need): _peers(by, with_metrics=need) for by in ("step", "place", "mean") for need in (False, True)}


class Location(NamedTuple):
    """Of a point in its run. Where it has a position, peers are taken at that, and not at its step."""

    step: float
    restart: int
    position: float | None
    is_mean: bool = False
    """Whether each peer is taken by the mean of its points so far, which are one a fold."""


class Peer(NamedTuple):
    value: float
    """At or before the step."""
    came_so_far: bool
    """Also true of one that has succeeded."""
    gave_step: bool
    metrics: Mapping[str, float] = {}


class PointRecord(NamedTuple):
    run: int
    metric: str
    step: float
    value: float
    time: float


class Tail(NamedTuple):
    """A curve's last point, and the range of the finite values before it."""

    step: float
    value: float
    restart: int
    position: float | None
    lowest: float | None
    highest: float | None


def put(tx: Transaction, trial: TrialRecord, new: Mapping[PointKey, PointValue], now: float) -> None:
    """Into the trial's latest run, and its curve."""
    shared = {"study_id": trial.study_id, "trial": trial.number, "time": now}
    rows = [
        {
            **shared,
            "run": run,
            "metric": metric,
            "step": step,
            "value": None if math.isnan(value) else value,
            "restart": restart,
            "position": position,
        }
        for run in _written_runs(trial)
        for (metric, step), (value, restart, position) in new.items()
    ]
    if rows:
        _PUT[tx.dialect.name].many(tx, rows)


def discard(tx: Transaction, trial: TrialRecord, metric: str) -> None:
    """From the trial's latest run."""
    tx.execute(sa.delete(points).filter_by(study_id=trial.study_id, trial=trial.number, run=trial.run, metric=metric))


def join(tx: Transaction, trial: TrialRecord) -> None:
    """Makes the curve of an earlier run one that the latest can add to."""
    if (run := trial.curve_key) > 0:
        columns = [sa.literal(-run) if column.name == "run" else column for column in points.c]
        earlier = sa.select(*columns).where(*_in_curve(trial))
        tx.execute(sa.insert(points).from_select(points.columns.keys(), earlier))
        trial.curve_run = -run


def cut(tx: Transaction, trial: TrialRecord, metric: str, step: float) -> int:
    """Removes a joined curve's points from this step on, and counts them."""
    found = (*_in_curve(trial), points.c.metric == metric, points.c.step >= step)
    if count := tx.execute(sa.select(sa.func.count()).where(*found)).scalar_one():
        tx.execute(sa.delete(points).where(*found))
    return int(count)


def tail(tx: Transaction, trial: TrialRecord, metric: str) -> Tail | None:
    found = (*_in_curve(trial), points.c.metric == metric)
    latest = sa.select(points.c.step, points.c.value, points.c.restart, points.c.position).where(*found)
    if (last := tx.execute(latest.order_by(points.c.step.desc()).limit(1)).first()) is None:
        return None
    extremes = sa.select(sa.func.min(points.c.value), sa.func.max(points.c.value))
    lowest, highest = tx.execute(extremes.where(*found, points.c.step < last.step, _is_finite(points))).one()
    return Tail(last.step, math.nan if last.value is None else last.value, last.restart, last.position, lowest, highest)


def ends(tx: Transaction, trial: TrialRecord, metric: str) -> tuple[float, float] | None:
    """The first and the last finite value of the curve."""
    values = sa.select(points.c.value).where(*_in_curve(trial), points.c.metric == metric, _SUMMABLE).limit(1)
    first, last = (tx.execute(values.order_by(order)).scalar() for order in (points.c.step, points.c.step.desc()))
    return None if first is None or last is None else (first, last)


def last_step_before(tx: Transaction, trial: TrialRecord, restart: int, position: float | None) -> float | None:
    """In any metric of the curve. With no position, before the restart."""
    is_before = points.c.restart < restart
    if position is not None:
        is_before |= (points.c.restart == restart) & (points.c.position < position)
    step: float | None = tx.execute(sa.select(sa.func.max(points.c.step)).where(*_in_curve(trial), is_before)).scalar()
    return step


def last_time(tx: Transaction, trial: TrialRecord) -> float | None:
    """When the latest run's last point was stored."""
    latest = sa.select(sa.func.max(points.c.time)).filter_by(study_id=trial.study_id, trial=trial.number, run=trial.run)
    time: float | None = tx.execute(latest).scalar()
    return time


def of_curve(tx: Transaction, trial: TrialRecord, metric: str, limit: int | None = None) -> list[tuple[float, float]]:
    """The steps with their values."""
    statement = sa.select(points.c.step, points.c.value).where(*_in_curve(trial), points.c.metric == metric)
    rows = tx.execute(statement.order_by(points.c.step).limit(limit))
    return [(step, math.nan if value is None else value) for step, value in rows]


def stored_since(tx: Transaction, trial: TrialRecord, time: float, *, own_steps: bool) -> list[PointRecord]:
    """Of its curve, by metric and step. With `own_steps`, each has the step that its program gave, or 0."""
    own = sa.case((points.c.restart < 0, 0), else_=sa.func.coalesce(points.c.position, points.c.step))
    step = own.label("own_step") if own_steps else points.c.step
    statement = sa.select(points.c.run, points.c.metric, step, points.c.value, points.c.time)
    statement = statement.where(*_in_curve(trial), points.c.time >= time)
    return _records(tx, statement.order_by(points.c.metric, points.c.step))


def page(
    tx: Transaction,
    study_id: int,
    trial: int,
    *,
    metric: str,
    run: int = 0,
    after: tuple[int, str, float],
    limit: int,
) -> list[PointRecord]:
    order = (points.c.run, points.c.metric, points.c.step)
    statement = sa.select(*order, points.c.value, points.c.time).where(
        points.c.study_id == study_id, points.c.trial == trial, sa.tuple_(*order) > max(after, (0, "", -math.inf))
    )
    if metric:
        statement = statement.where(points.c.metric == metric)
    if run:
        statement = statement.where(points.c.run == run)
    return _records(tx, statement.order_by(*order).limit(limit))


def _records(tx: Transaction, statement: sa.Select[*tuple[Any, ...]]) -> list[PointRecord]:
    return [
        PointRecord(run, metric, step, math.nan if value is None else value, time)
        for run, metric, step, value, time in tx.execute(statement)
    ]


def peers(
    tx: Transaction, trial: TrialRecord, total: int, metric: str, at: Location, *, with_metrics: bool
) -> dict[int, Peer]:
    """By number, the latest other trials that are under way, succeeded or were stopped, less those whose value is NaN.

    Repeats are left out. They are mostly of the leaders, and one easy seed would set a bar that none can meet.
    """
    values = {"study": trial.study_id, "own": trial.number, "name": metric, "oldest": total - PEER_WINDOW}
    values |= {"at": at.step, "at_restart": at.restart, "at_position": at.position}
    by = "mean" if at.is_mean else "step" if at.position is None else "place"
    rows = _PEERS[by, with_metrics](tx, values)
    return {row[0]: Peer(*row[1:]) for row in rows if row[1] is not None}


def latest_values(tx: Transaction, trial: TrialRecord, metric: str, count: int) -> list[float]:
    """Of its curve, oldest first."""
    statement = sa.select(points.c.value).where(*_in_curve(trial), points.c.metric == metric)
    values = tx.scalars(statement.order_by(points.c.step.desc()).limit(count))
    return [math.nan if value is None else value for value in values][::-1]


def finite_curve(tx: Transaction, trial: TrialRecord, metric: str, count: int, most: int) -> Sequence[Sequence[float]]:
    """The curve's steps with their values, of which it has `count`. A long curve gives about `most` means."""
    values = _curve_key(trial.study_id, trial.number, trial.curve_key, metric)
    if count <= most:
        return _FINITE_CURVE(tx, values)
    total, _, first, last = tx.execute(_EXTENT, values).one()
    if total < 2 or not 0 < (width := (last - first) / most) < _HUGE:
        return []
    return tx.execute(_BINNED_CURVE, values | {"first": first, "width": width}).all()


class Extent(NamedTuple):
    """The size of one curve."""

    trial: int
    run: int
    """As stored."""
    last_run: int
    total: int
    finite: int
    first: float
    last: float


def extents(tx: Transaction, study_id: int, numbers: Sequence[int], metric: str) -> list[Extent]:
    """By trial and run, for each run that reported the metric. The runs of a joined curve have one together."""
    in_study = sa.select(trials.c.number, trials.c.run, trials.c.curve_run).where(trials.c.study_id == study_id)
    latest = {
        tuple(row) for some in in_batches(numbers) for row in tx.execute(in_study.where(trials.c.number.in_(some)))
    }

    def extent_of(trial: int, run: int, last_run: int) -> Extent:
        # With the run named, the key leads straight to this metric's points, past all the others'.
        return Extent(trial, run, last_run, *tx.execute(_EXTENT, _curve_key(study_id, trial, run, metric)).one())

    found = []
    for trial, last_run, curve_run in sorted(latest):
        carried = extent_of(trial, curve_run, last_run) if curve_run else None
        if carried and carried.total:
            found += [*(extent_of(trial, run, run) for run in range(abs(curve_run))), carried]
        else:
            found += [extent_of(trial, run, run) for run in range(last_run + 1)]
    return [extent for extent in found if extent.total]


def thinned(tx: Transaction, study_id: int, metric: str, extent: Extent, most: int) -> list[tuple[float, float]]:
    """At most `most` steps with their values: the two ends, and of each stretch the lowest and the highest.

    A stretch's first NaN or infinity is kept besides, so that it neither vanishes nor hides a spike.
    """
    values = _curve_key(study_id, extent.trial, extent.run, metric) | {"first": extent.first, "last": extent.last}
    has_gaps = extent.finite < extent.total
    if extent.total <= most:
        statement = _CURVE
    elif (stretches := (most - 2) // (2 + has_gaps)) < 1:
        statement = _CURVE.where(points.c.step.in_([extent.first, extent.last][-most:]))
    else:
        # Most stretches end by their count of points. The rest end by their width, which keeps a sparse part's shape.
        by_width = stretches // 4 if max(-extent.first, extent.last) < _HUGE else 0
        values["width"] = (extent.last - extent.first) / by_width if by_width else math.inf
        values["skipped"] = math.ceil(extent.total / (stretches - by_width)) - 1
        statement = _THINNED[has_gaps]
    return [(step, math.nan if value is None else value) for step, value in tx.execute(statement, values)]


def thin(tx: Transaction, trial: TrialRecord, metric: str, *, first: int, between: int, last: int) -> None:
    """In the latest run and in the curve, leaves so many points at each end, and what `thinned` picks between those."""
    for run in _written_runs(trial):
        _thin(tx, trial, run, metric, first=first, between=between, last=last)


def _thin(tx: Transaction, trial: TrialRecord, run: int, metric: str, *, first: int, between: int, last: int) -> None:
    key, steps = _curve_key(trial.study_id, trial.number, run, metric), _of_curve(points, points.c.step).limit(1)
    start = tx.execute(steps.order_by(points.c.step).offset(first), key).scalar()
    end = tx.execute(steps.order_by(points.c.step.desc()).offset(last), key).scalar()
    if start is None or end is None or start >= end:
        return
    extent = Extent(trial.number, run, run, *tx.execute(_EXTENT.where(points.c.step.between(start, end)), key).one())
    if extent.total > between:
        kept = [step for step, _ in thinned(tx, trial.study_id, metric, extent, between)]
        tx.execute(_DELETE_BETWEEN, [key | {"low": low, "high": high} for low, high in itertools.pairwise(kept)])


def _written_runs(trial: TrialRecord) -> tuple[int, ...]:
    return (trial.run, trial.curve_key) if trial.curve_key < 0 else (trial.run,)


def _in_curve(trial: TrialRecord) -> tuple[sa.ColumnElement[bool], ...]:
    return points.c.study_id == trial.study_id, points.c.trial == trial.number, points.c.run == trial.curve_key


def _curve_key(study_id: int, trial: int, run: int, metric: str) -> dict[str, Any]:
    return {"study": study_id, "of_trial": trial, "of_run": run, "name": metric}


def _of_curve(table: sa.FromClause, *columns: Any) -> sa.Select[*tuple[Any, ...]]:
    return sa.select(*columns).where(*(table.c[column] == sa.bindparam(name) for column, name in _KEY_NAMES.items()))


def _is_finite(table: sa.FromClause) -> sa.ColumnElement[bool]:
    return table.c.value.between(-sys.float_info.max, sys.float_info.max)


def _thinning(has_gaps: bool) -> sa.Select[*tuple[Any, ...]]:
    """Walks the key from stretch to stretch, so that nothing is sorted and only the kept points leave the database."""
    own = points.alias("own")
    step, value = own.c.step, own.c.value
    steps = _of_curve(own, step).correlate_except(own).limit(1)
    first, last, width = (sa.cast(sa.bindparam(name), sa.Double) for name in ("first", "last", "width"))

    def next_start(start: sa.ColumnElement[float]) -> sa.ColumnElement[float]:
        later = steps.order_by(step)
        full = later.where(step > start, step <= start + width).offset(sa.bindparam("skipped"))
        return sa.func.coalesce(full.scalar_subquery(), later.where(step > start + width).scalar_subquery())

    stretch = sa.select(first.label("start"), next_start(first).label("stop")).cte("stretch", recursive=True)
    stretch = stretch.union_all(sa.select(stretch.c.stop, next_start(stretch.c.stop)).where(stretch.c.stop < last))
    inside = steps.where(step >= stretch.c.start, step < sa.case((stretch.c.stop < last, stretch.c.stop), else_=last))
    finite = inside.where(_is_finite(own)) if has_gaps else inside
    picks = [finite.order_by(value), finite.order_by(value.desc())]
    if has_gaps:
        picks.append(inside.where(value.is_(None) | ~_is_finite(own)).order_by(step))
    picked = (sa.select(pick.scalar_subquery()).select_from(stretch) for pick in picks)
    kept = sa.union(sa.select(first.label("step")), sa.select(last), *picked).subquery("kept")
    its_value = _of_curve(own, value).where(step == kept.c.step).scalar_subquery()
    return sa.select(kept.c.step, its_value).where(kept.c.step.is_not(None)).order_by(kept.c.step)


_EXTENT = _of_curve(
    points,
    sa.func.count(),
    sa.func.count(sa.case((_is_finite(points), 1))),
    sa.func.min(points.c.step),
    sa.func.max(points.c.step),
)
_CURVE = (
    _of_curve(points, points.c.step, points.c.value)
    .where(points.c.step <= sa.bindparam("last"))
    .order_by(points.c.step)
)
_FINITE_CURVE = Prepared(_of_curve(points, points.c.step, points.c.value).where(_SUMMABLE).order_by(points.c.step))
_BIN = (points.c.step - sa.bindparam("first", type_=sa.Double)) / sa.bindparam("width", type_=sa.Double)
_BINNED_CURVE = (
    _of_curve(points, sa.func.max(points.c.step), sa.func.avg(points.c.value))
    .where(_SUMMABLE)
    .group_by(sa.cast(_BIN, sa.Integer))
    .order_by(sa.func.max(points.c.step))
)
_THINNED = {has_gaps: _thinning(has_gaps) for has_gaps in (False, True)}
_DELETE_BETWEEN = sa.delete(points).where(
    *(points.c[column] == sa.bindparam(name) for column, name in _KEY_NAMES.items()),
    points.c.step > sa.bindparam("low"),
    points.c.step < sa.bindparam("high"),
)
