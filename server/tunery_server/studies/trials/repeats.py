"""What callers do to the trials of a point: confirm the leaders, and move a trial from one point to another."""

from itertools import islice

from tunery.errors import FailedPreconditionError, InvalidArgumentError
from tunery_server.store import trials
from tunery_server.store.records import STOP, StudyState, TrialRecord
from tunery_server.studies.spec.validation import MAX_REPEATS
from tunery_server.studies.transaction import StudyTransaction

DEFAULT_TOP = 3
DEFAULT_REPEATS = 5
MAX_TOP = 100
MAX_TRIALS = 1000


def confirm(transaction: StudyTransaction, top: int, repeats: int) -> list[int]:
    """Queues the `top` leading points on `repeats` new seeds each. 0 stands for the default."""
    top, repeats = top or DEFAULT_TOP, repeats or DEFAULT_REPEATS
    _check_size(top, repeats)
    study = transaction.study
    if transaction.definition.algorithm.has_parents:
        raise FailedPreconditionError(
            f"the trials of `{transaction.definition.algorithm.name}` continue others, and cannot be repeated"
        )
    transaction.settle()
    _keep_ending(transaction)
    transaction.begin_pooling()
    leaders = list(islice(filter(transaction.is_searched, map(transaction.trial, transaction.pooled.leaders())), top))
    if not leaders:
        why = (
            "its best points lie outside the search space, which has changed"
            if study.best_trial
            else "it has no best trial yet"
        )
        raise FailedPreconditionError(f"study `{study.name}` has nothing to confirm: {why}")
    queued = transaction.add_repeats(leaders, repeats)
    for trial in queued:
        trial.confirms = True
    return [trial.number for trial in queued]


def regroup(transaction: StudyTransaction, moved: TrialRecord) -> None:
    """After a trial's parameters were corrected. It leaves its point, and joins the one that has those, if any."""
    if not transaction.study.has_repeats:
        return
    left = [trial for trial in transaction.of_point(moved) if trial is not moved]
    other = first_at(transaction, moved.point, besides=moved)
    joined = [trial for trial in transaction.of_point(other) if trial is not moved] if other else []
    if joined == left and left:
        return
    if any(trial.seed_index == moved.seed_index and not trial.abandoned for trial in joined):
        joined = []
    for point in (left, [*joined, moved]):
        first = min((trial.number for trial in point), default=0)
        for trial in point:
            trial.repeat_of = None if trial.number == first else first
    transaction.rank_again(())


def first_at(transaction: StudyTransaction, key: bytes, besides: TrialRecord | None = None) -> TrialRecord | None:
    """The earliest trial that takes up this point."""
    transaction.save()
    found = transaction.track(trials.at_point(transaction.sql, transaction.study.id, key)) if key else []
    return next((trial for trial in found if trial is not besides), None)


def _check_size(top: int, repeats: int) -> None:
    for field, value, most in ("top", top, MAX_TOP), ("repeats", repeats, MAX_REPEATS):
        if not 1 <= value <= most:
            raise InvalidArgumentError(f"must be between 1 and {most}, not {value}", field)
    if top * repeats > MAX_TRIALS:
        problem = f"{top} points on {repeats} seeds are {top * repeats:,} trials; ask for {MAX_TRIALS:,} at most"
        raise InvalidArgumentError(problem, "repeats")


def _keep_ending(transaction: StudyTransaction) -> None:
    """New results may lift the limit that ended the study, which must not set its search going again."""
    study = transaction.study
    if study.state == StudyState.STOPPED:
        study.state, study.ending = StudyState.ACTIVE, {"name": STOP, "reason": study.message}
    elif study.ended and (limit := transaction.limit):
        study.ending = {"name": limit.name, "reason": limit.reason}
