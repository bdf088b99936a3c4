"""What callers do to single trials."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tunery.errors import FailedPreconditionError, InvalidArgumentError, field_path
from tunery.functions.ending import runs_function
from tunery.program import MAX_METRICS
from tunery_server.collectors import Report
from tunery_server.search import point_key
from tunery_server.store import directories
from tunery_server.store.engine.reserve import use_reserve
from tunery_server.store.records import Cancel, Holder, StudyState, TrialRecord, TrialState
from tunery_server.studies import budget, leases
from tunery_server.studies.results import curves, ranking
from tunery_server.studies.results.curves import Objective
from tunery_server.studies.spec.definition import Launch
from tunery_server.studies.spec.run_section import stored_archive
from tunery_server.studies.spec.validation import check_name
from tunery_server.studies.suggest import flow
from tunery_server.studies.transaction import StudyTransaction, one_line
from tunery_server.studies.trials import repeats
from tunery_server.studies.trials.reports import record


def add(
    transaction: StudyTransaction,
    parameters: Mapping[str, Any],
    metrics: Mapping[str, float],
    state: TrialState | None = None,
    message: str = "",
    reports: Sequence[Report] = (),
) -> TrialRecord:
    """With metrics or a state it has ended elsewhere, and without them it is a point to try next."""
    study, definition = transaction.study, transaction.definition
    state = state or (TrialState.SUCCEEDED if metrics else None)
    if reports and not state:
        raise InvalidArgumentError("a trial that has reports has ended; give its `state` too", "reports")
    point = definition.space.admit(parameters)
    max_trials = definition.spec.budget.max_trials
    transaction.reconsider_ending()
    if max_trials and study.spent >= max_trials:
        raise FailedPreconditionError(
            f"study `{study.name}` has its {max_trials} trials; raise budget.max_trials first"
        )
    pools = study.has_repeats or definition.wants_repeats
    earlier = repeats.first_at(transaction, point_key(point)) if pools else None
    if not state:
        definition.space.check_rules(point)
        _check_can_queue(transaction)
    if not (state or earlier) and budget.room(study, definition) == 0:
        problem = f"study `{study.name}` has no room for a point's {definition.repeats} repeats"
        raise FailedPreconditionError(f"{problem}; raise budget.max_trials first")
    if earlier:
        [trial] = transaction.add_repeats(
            [earlier], origin=f"added by hand, as a repeat of trial {earlier.first_trial}"
        )
    else:
        trial = transaction.add_trial(point, "added by hand", with_repeats=not state)
    trial.message = trial.origin
    if state:
        if reports:
            trial.run = 1
            _check_reports(trial, reports)
            record(transaction, trial, reports, may_stop=False)
        check_metrics(trial, metrics)
        curves.set_values(trial, definition.objectives, metrics)
        if state == TrialState.SUCCEEDED:
            check_result(trial.metrics, transaction.definition.objectives)
        transaction.end_trial(trial, state, message or trial.message)
    flow.note_exhaustion(transaction)
    return trial


def report(transaction: StudyTransaction, number: int, run: int, reports: Sequence[Report]) -> TrialRecord:
    trial = leases.hold(transaction, number, run)
    _check_reports(trial, reports)
    _note_told_to_stop(transaction, trial)
    record(transaction, trial, reports)
    return trial


def complete(
    transaction: StudyTransaction,
    number: int,
    run: int,
    metrics: Mapping[str, float],
    state: TrialState,
    message: str,
    *,
    by_job: bool,
) -> TrialRecord:
    """A job that completes its own trial is left to finish; anyone else's word cancels it."""
    trial = leases.hold(transaction, number, run)
    if trial.ended and trial.holder == Holder.WORKER and trial.state != TrialState.STOPPED:
        raise FailedPreconditionError(
            f"trial {number} of study `{transaction.study.name}` has already ended as {trial.state}"
        )
    check_metrics(trial, metrics)
    curves.set_values(trial, transaction.definition.objectives, {} if trial.abandoned else metrics)
    _note_told_to_stop(transaction, trial)
    if trial.ended and (trial.abandoned or state == TrialState.SUCCEEDED or trial.state != TrialState.STOPPED):
        transaction.rank(trial)
    else:
        if state == TrialState.SUCCEEDED:
            check_result(trial.metrics, transaction.definition.objectives)
        transaction.end_trial(trial, state, message)
    if trial.holder == Holder.CLIENT:
        trial.holder = Holder.NOBODY
    elif not by_job:
        transaction.cancel_job(trial, Cancel.STOP)
    return trial


def stop(transaction: StudyTransaction, number: int, reason: str = "") -> TrialRecord:
    use_reserve(transaction.sql)
    trial = transaction.trial(number)
    if not trial.ended:
        transaction.stop_trial(trial, one_line(reason) or "stopped by hand")
    return trial


def retry(transaction: StudyTransaction, numbers: Sequence[int], *, failed: bool) -> list[int]:
    chosen = {number: transaction.trial(number) for number in numbers}
    for trial in chosen.values():
        if trial.abandoned:
            raise FailedPreconditionError(f"trial {trial.number} was abandoned; add its point as a new trial instead")
        if not trial.ended or trial.state == TrialState.SUCCEEDED:
            raise FailedPreconditionError(
                f"trial {trial.number} is {trial.state}; only a failed, stopped or infeasible trial can be retried"
            )
        _check_in_space(transaction, trial)
    if failed:
        chosen |= {
            trial.number: trial for trial in transaction.in_states(TrialState.FAILED) if transaction.in_space(trial)
        }
    for trial in chosen.values():
        transaction.cancel_job(trial, Cancel.STOP)
        if trial.holder != Holder.WORKER and runs_function(transaction.definition.run_spec_for(trial.run_spec).command):
            # It goes to the next caller of `optimize`, whose function may have been mended.
            trial.run_spec = None
        transaction.start_over(trial, "waiting to be retried", may_resume=True)
    transaction.recount()
    if not all(trial.confirms for trial in chosen.values()):
        transaction.reconsider_ending()
        _check_can_queue(transaction)
    for trial in chosen.values():
        if trial.repeat_of is None and transaction.definition.repeats > 1:
            transaction.complete_repeats(trial)
    return sorted(chosen)


def queue_for_worker(transaction: StudyTransaction, number: int, run: int, launch: Launch) -> TrialRecord:
    """Hands a worker a client's trial, one in the queue, or one that failed. Replaces any earlier run spec."""
    study, trial = transaction.study, transaction.trial(number)
    name, is_latest = f"trial {number} of study `{study.name}`", run in (0, trial.run)
    if trial.holder == Holder.WORKER:
        raise FailedPreconditionError(f"{name} is already with a worker")
    if trial.state == TrialState.FAILED and is_latest:
        if study.state == StudyState.STOPPED:
            raise FailedPreconditionError(f"{name} cannot start, because the study is stopped; resume it first")
        _check_in_space(transaction, trial)
        transaction.start_over(trial, "")
        if not trial.confirms:
            transaction.reconsider_ending()
            _check_can_queue(transaction)
    elif trial.ended or trial.run_spec is None or not is_latest:
        leases.hold(transaction, number, run)
        if trial.ended:
            raise FailedPreconditionError(f"{name} has already ended as {trial.state}")
        if trial.step is None:
            # The client's run did nothing, so the worker's takes its number.
            trial.run -= 1
    trial.run_spec = launch.spec.SerializeToString(deterministic=True)
    transaction.queue(trial, f"waiting for a slot on {', '.join(launch.spec.workers)}")
    if digest := stored_archive(launch.spec):
        directories.use(transaction.sql, digest, trial.study_id)
    return trial


def _note_told_to_stop(transaction: StudyTransaction, trial: TrialRecord) -> None:
    """A job that hears of its stop may exit 0 with its work unfinished."""
    if trial.state == TrialState.STOPPED:
        transaction.cancel_job(trial, Cancel.STOP)


def _check_reports(trial: TrialRecord, reports: Sequence[Report]) -> None:
    check_metrics(trial, {name: 0 for one in reports for name in one.metrics})
    if not all(one.step is None or math.isfinite(one.step) for one in reports):
        raise InvalidArgumentError("must be a finite number", "step")


def check_metrics(trial: TrialRecord, metrics: Mapping[str, float]) -> None:
    new = metrics.keys() - trial.metrics.keys()
    if new and len(new) + len(trial.metrics) > MAX_METRICS:
        raise InvalidArgumentError(f"a trial may have {MAX_METRICS} different metrics at most", "metrics")
    for name in new:
        check_name(name, field_path("metrics", name[:40]))


def check_result(metrics: Mapping[str, float], objectives: Sequence[Objective]) -> None:
    if missing := ranking.missing(metrics, objectives):
        raise InvalidArgumentError(
            f"the result lacks the objective `{missing[0]}`; {ranking.seen(metrics, missing[0])}", "metrics"
        )


def _check_in_space(transaction: StudyTransaction, trial: TrialRecord) -> None:
    if not transaction.in_space(trial):
        raise FailedPreconditionError(
            f"trial {trial.number} lies outside the search space, which has changed; widen the space to run it again"
        )


def _check_can_queue(transaction: StudyTransaction) -> None:
    if (limit := transaction.limit) and (limit.stops_trials or limit.name == "max_cost"):
        raise FailedPreconditionError(
            f"study `{transaction.study.name}` runs no more trials ({limit.reason}); lift that limit first"
        )
