"""Trials."""

from collections.abc import Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from tunery_server.store.engine.database import Transaction, in_batches
from tunery_server.store.engine.prepared import Prepared
from tunery_server.store.records import UNFINISHED, Holder, TrialRecord, TrialState
from tunery_server.store.rows import Rows
from tunery_server.store.tables import trials

_ROWS = Rows(trials, TrialRecord)
_IN_STUDY = trials.c.study_id == sa.bindparam("study")
_ALL = sa.select(trials).where(_IN_STUDY)
_ONE = Prepared(_ALL.where(trials.c.number == sa.bindparam("number")))
_POINTS = sa.select(trials.c.point).where(_IN_STUDY)
_ONE_POINT = Prepared(_POINTS.where(trials.c.point == sa.bindparam("key")))
_SOME_POINTS = _POINTS.where(trials.c.point.in_(sa.bindparam("keys", expanding=True)))
_REPEATS = _ALL.where(trials.c.repeat_of == sa.bindparam("first"))
_LATEST_SUCCEEDED = Prepared(
    sa.select(trials.c.number)
    .where(_IN_STUDY, trials.c.state == TrialState.SUCCEEDED, trials.c.repeat_of.is_(None))
    .order_by(trials.c.number.desc())
    .limit(sa.bindparam("count"))
)
_CHANGED = (
    _ALL.where(
        sa.tuple_(trials.c.version, trials.c.number)
        > sa.tuple_(sa.bindparam("v", type_=sa.BigInteger), sa.bindparam("n"))
    )
    .order_by(trials.c.version, trials.c.number)
    .limit(sa.bindparam("limit"))
)

save = _ROWS.save


def _select(tx: Transaction, statement: sa.Select[Any], study_id: int, **values: object) -> list[TrialRecord]:
    return _ROWS.load_all(tx.execute(statement, {"study": study_id, **values}))


def find(tx: Transaction, study_id: int, number: int) -> TrialRecord | None:
    rows = _ONE(tx, {"study": study_id, "number": number})
    return _ROWS.load(rows[0]) if rows else None


def numbered(tx: Transaction, study_id: int, numbers: Sequence[int]) -> list[TrialRecord]:
    """In the order given."""
    statements = (_ALL.where(trials.c.number.in_(some)) for some in in_batches(numbers))
    found = {trial.number: trial for statement in statements for trial in _select(tx, statement, study_id)}
    return [found[number] for number in numbers if number in found]


def page(
    tx: Transaction, study_id: int, states: Iterable[str] = (), after: int = 0, limit: int | None = None
) -> list[TrialRecord]:
    statement = _ALL.where(trials.c.number > after).order_by(trials.c.number).limit(limit)
    if not (states := set(states)):
        return _select(tx, statement, study_id)
    # A statement for each state reads its index in order; one with IN would sort or scan the whole study.
    found = [trial for state in states for trial in _select(tx, statement.where(trials.c.state == state), study_id)]
    return sorted(found, key=lambda trial: trial.number)[:limit]


def changed(tx: Transaction, study_id: int, after: Sequence[int], limit: int) -> list[TrialRecord]:
    """Those past a (version, number), in that order."""
    return _select(tx, _CHANGED, study_id, v=after[0], n=after[1], limit=limit)


def of_point(tx: Transaction, study_id: int, first_trial: int) -> list[TrialRecord]:
    """That trial and its repeats."""
    return [*filter(None, [find(tx, study_id, first_trial)]), *_select(tx, _REPEATS, study_id, first=first_trial)]


def at_point(tx: Transaction, study_id: int, key: bytes) -> list[TrialRecord]:
    return sorted(_select(tx, _ALL.where(trials.c.point == key), study_id), key=lambda trial: trial.number)


def waiting(
    tx: Transaction, study_id: int, *, client_launched: bool, limit: int, only_confirming: bool = False
) -> list[TrialRecord]:
    """Pending trials that nobody holds."""
    kind = trials.c.run_spec.is_not(None) if client_launched else trials.c.run_spec.is_(None)
    statement = _ALL.where(trials.c.state == TrialState.PENDING, trials.c.holder == Holder.NOBODY, kind)
    statement = statement.where(trials.c.confirms) if only_confirming else statement
    return _select(tx, statement.order_by(trials.c.number).limit(limit), study_id)


def held_by(tx: Transaction, study_id: int, client_id: str, limit: int) -> list[TrialRecord]:
    statement = _ALL.where(
        trials.c.state == TrialState.RUNNING, trials.c.holder == Holder.CLIENT, trials.c.client_id == client_id
    )
    return _select(tx, statement.order_by(trials.c.number).limit(limit), study_id)


def leased(tx: Transaction, study_id: int) -> list[TrialRecord]:
    statement = _ALL.where(trials.c.state == TrialState.RUNNING, trials.c.lease_expiry.is_not(None))
    return _select(tx, statement, study_id)


def taken_points(tx: Transaction, study_id: int, keys: Sequence[bytes]) -> set[bytes]:
    if len(keys) <= 2:
        return {point for key in keys for (point,) in _ONE_POINT(tx, {"study": study_id, "key": key})}
    return {point for some in in_batches(keys) for point in tx.scalars(_SOME_POINTS, {"study": study_id, "keys": some})}


def best(tx: Transaction, study_id: int, limit: int | None = None) -> list[TrialRecord]:
    """Those with a result, best on the first objective first."""
    statement = _ALL.where(trials.c.loss.is_not(None)).order_by(trials.c.loss, trials.c.number)
    return _select(tx, statement.limit(limit), study_id)


def latest_succeeded(tx: Transaction, study_id: int, count: int) -> list[int]:
    """Their numbers, the latest first, with no repeats."""
    return [number for (number,) in _LATEST_SUCCEEDED(tx, {"study": study_id, "count": count})]


def longest_success(tx: Transaction, study_id: int) -> float | None:
    """The seconds of the longest run that has succeeded, without those by hand."""
    was_timed = (trials.c.worker != "") | trials.c.lease.is_not(None)
    longest = sa.select(sa.func.max(trials.c.end_time - trials.c.start_time))
    statement = longest.where(_IN_STUDY, trials.c.state == TrialState.SUCCEEDED, was_timed)
    seconds: float | None = tx.scalar(statement, {"study": study_id})
    return seconds


def with_outputs(tx: Transaction, study_id: int) -> list[TrialRecord]:
    return _select(tx, _ALL.where(trials.c.outputs.is_not(None)), study_id)


def with_untracked_outputs(tx: Transaction, study_id: int) -> list[TrialRecord]:
    """Those that have ended, and whose jobs have."""
    is_over = trials.c.state.not_in(UNFINISHED) & (trials.c.holder != Holder.WORKER)
    is_untracked = trials.c.outputs.is_not(None) & (trials.c.tracked_run != trials.c.run)
    return _select(tx, _ALL.where(is_over, is_untracked).order_by(trials.c.number), study_id)


def results_by_revision(tx: Transaction, study_id: int) -> dict[int, int]:
    """How many of the results that workers gave come from each revision."""
    ranked = sa.select(trials.c.revision, sa.func.count()).where(
        _IN_STUDY, trials.c.loss.is_not(None), trials.c.worker != ""
    )
    return dict(tx.execute(ranked.group_by(trials.c.revision), {"study": study_id}).all())
