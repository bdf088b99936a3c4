"""What becomes of a trial when its job ends: it succeeds, stops, fails, is retried, or runs again after a lost job."""

from dataclasses import replace

from tunery.functions.ending import Ending, runs_function
from tunery.studyfile.durations import format_duration, to_seconds
from tunery.v1.spec_pb2 import ON_TIMEOUT_STOP
from tunery_server.collectors import ReaderState, last_error
from tunery_server.collectors.error_line import last_crash
from tunery_server.collectors.reader import EVALUATION_NOTICE
from tunery_server.store import points
from tunery_server.store.records import (
    Cancel,
    Fault,
    RunRecord,
    Stage,
    TrialRecord,
    TrialState,
)
from tunery_server.studies import lifecycle, lost_runs
from tunery_server.studies.results import curves, ranking
from tunery_server.studies.results.resumption import Resumption
from tunery_server.studies.run_state_machine import EndReason, Outcome
from tunery_server.studies.transaction import StudyTransaction
from tunery_server.studies.trials import constant_results, full_disks, result_checks
from tunery_workers.local.status import HAD_ROOM


def evaluation_job_follows(transaction: StudyTransaction, run: RunRecord, outcome: Outcome) -> bool:
    """An evaluation job that is lost, or has a retry left, runs again alone; this counts it."""
    trial = transaction.trial(run.trial)
    if trial.ended:
        return False
    if run.stage == Stage.BEFORE_EVALUATION:
        return outcome.reason == EndReason.EXITED_WELL and run.cancel in (Cancel.NO, Cancel.TIMEOUT, Cancel.MOVE)
    if run.stage != Stage.EVALUATION_JOB or run.cancel not in (Cancel.NO, Cancel.TIMEOUT) or _is_done(run, outcome):
        return False
    if outcome.reason == EndReason.FAILED or run.cancel:
        has_retry = trial.failed_runs < transaction.definition_at(run.revision).run_spec_for(trial.run_spec).retries
        trial.failed_runs += has_retry
        return has_retry
    is_lost = outcome.reason in (EndReason.LOST, EndReason.CANCELLED) and trial.lost_runs < lost_runs.MAX_LOST_RUNS
    trial.lost_runs += is_lost
    return is_lost


def conclude(transaction: StudyTransaction, run: RunRecord, outcome: Outcome, log_end: bytes) -> None:
    """For a run's last job. `log_end` is from the replica that the outcome is about."""
    trial = transaction.trial(run.trial)
    ending = _stated_ending(transaction, run, trial, outcome, log_end)
    if ending:
        curves.set_values(trial, transaction.definition.objectives, ending.metrics)
    if trial.ended:
        if ending:
            transaction.rank(trial)
        _revise_stop(transaction, run, trial, outcome)
    elif ending and ending.state == TrialState.FAILED:
        if not full_disks.excuse(transaction, trial, outcome, ending.message):
            _fail_or_retry(transaction, run, trial, outcome, ending.message)
    elif ending and ending.state != TrialState.SUCCEEDED:
        transaction.end_trial(trial, TrialState(ending.state), ending.message)
    elif run.cancel != Cancel.STOP:
        _conclude_unfinished(transaction, run, trial, outcome, log_end)


def _stated_ending(
    transaction: StudyTransaction, run: RunRecord, trial: TrialRecord, outcome: Outcome, log_end: bytes
) -> Ending | None:
    """How a function's job says that its trial ends. What a job prints after it was cut off does not count."""
    has_exited = outcome.reason in (EndReason.EXITED_WELL, EndReason.FAILED) and run.cancel != Cancel.STOP
    spec = transaction.definition_at(run.revision).run_spec_for(trial.run_spec)
    return Ending.read(log_end) if has_exited and runs_function(spec.command) and not trial.abandoned else None


def _revise_stop(transaction: StudyTransaction, run: RunRecord, trial: TrialRecord, outcome: Outcome) -> None:
    """A job may turn out to have finished before its trial was stopped."""
    if run.cancel != Cancel.STOP_UNLESS_DONE or not _is_done(run, outcome) or trial.loss is None:
        return
    if unsure := _why_unsure(transaction, run, trial, ReaderState.load(run.reader_state)):
        transaction.end_trial(trial, TrialState.FAILED, unsure, Fault.PLATFORM)
    else:
        transaction.end_trial(trial, TrialState.SUCCEEDED, curves.about_folds(trial, transaction.definition.objectives))


def _conclude_unfinished(
    transaction: StudyTransaction, run: RunRecord, trial: TrialRecord, outcome: Outcome, log_end: bytes
) -> None:
    definition = transaction.definition_at(run.revision)
    spec = definition.run_spec_for(trial.run_spec)
    objectives, state = transaction.definition.objectives, ReaderState.load(run.reader_state)
    missing = ranking.missing(trial.metrics, objectives)
    exited_well, has_trained = _is_done(run, outcome), Stage(run.stage).has_trained
    seconds = _seconds_run(transaction, run, trial, outcome)
    # A job that was lost while no manager watched it may have used up what its trial had left.
    is_spent = (
        outcome.reason == EndReason.LOST
        and trial.resumed_seconds > 0
        and 0 < to_seconds(spec.timeout) <= trial.resumed_seconds + seconds
    )
    timed_out = (run.cancel == Cancel.TIMEOUT or outcome.timed_out or is_spent) and not exited_well
    metrics = definition.metrics_on(spec, run.worker)
    counts_so_far = timed_out and spec.on_timeout == ON_TIMEOUT_STOP and not (missing or has_trained)
    unsure = _why_unsure(transaction, run, trial, state) if exited_well or counts_so_far else ""
    folds = curves.about_folds(trial, objectives)
    carried = _carried_objective(transaction, trial) if exited_well and not missing else ""
    # A script or a pipe may hide that the program could not load its checkpoint.
    crash = carried and last_crash(log_end)
    if exited_well and not (missing or state.provisional or unsure or crash):
        origin = carried and f"`{carried}` is from an earlier run, since the last reported none"
        notes = (folds, origin, constant_results.warning(transaction, trial))
        transaction.end_trial(trial, TrialState.SUCCEEDED, "; ".join(filter(None, notes)))
        return
    if counts_so_far and not unsure:
        curves.drop_running_values(trial, objectives)
        trial.timed_out, limit = True, format_duration(to_seconds(spec.timeout))
        message = f"timed out after {limit}, and counts by its value so far"
        transaction.end_trial(trial, TrialState.STOPPED, "; ".join(filter(None, (message, folds))))
        return
    _set_time_used(trial, Resumption.of(trial).seconds + seconds)
    if run.cancel == Cancel.INTERRUPT:
        transaction.queue_again(trial, lifecycle.INTERRUPTED)
        return
    if run.cancel == Cancel.MOVE:
        transaction.queue_again(trial, f"waiting for another worker, after {trial.message.removeprefix('leaving ')}")
        return
    if outcome.reason == EndReason.STOPPED and not run.cancel:
        transaction.end_trial(trial, TrialState.STOPPED, outcome.message or f"stopped on {run.worker}")
        return
    error = last_error(log_end.rpartition(EVALUATION_NOTICE)[2])
    if unsure:
        reason = unsure
    elif timed_out:
        is_own = run.stage == Stage.EVALUATION_JOB and metrics.HasField("timeout")
        reason = f"timed out after {format_duration(to_seconds(metrics.timeout if is_own else spec.timeout))}"
        if not (missing or has_trained):
            reason += "; with `on_timeout: stop` it would count by its value so far"
    elif full_disks.excuse(transaction, trial, outcome, error):
        return
    elif outcome.reason in (EndReason.LOST, EndReason.CANCELLED):
        lost_runs.lose_run(transaction, trial, outcome.message or "its job was cancelled from outside", seconds)
        if not trial.ended:
            # They are no result, should the next run give none.
            trial.metrics = {name: value for name, value in trial.metrics.items() if name not in state.provisional}
        return
    elif crash:
        reason = f"exited 0 but reported no `{carried}` in this run: {crash}"
    elif exited_well:
        reason = f"exited 0 but {result_checks.why_missing(transaction.definition, metrics, state, trial)}"
    else:
        told = "" if outcome.message == HAD_ROOM else outcome.message
        reason = told or ": ".join(filter(None, (f"exit code {outcome.exit_code}", error)))
        reason = f"{outcome.culprit}: {reason}" if outcome.culprit else reason
    _fail_or_retry(transaction, run, trial, outcome, f"the evaluation failed: {reason}" if has_trained else reason)


def _fail_or_retry(
    transaction: StudyTransaction, run: RunRecord, trial: TrialRecord, outcome: Outcome, reason: str
) -> None:
    definition = transaction.definition_at(run.revision)
    spec, has_trained = definition.run_spec_for(trial.run_spec), Stage(run.stage).has_trained
    if not run.client_launched and not definition.runs_like(transaction.definition):
        transaction.start_over(trial, f"{reason}; waiting to run again, since the study has changed")
    elif run.stage == Stage.EVALUATION_JOB or (has_trained and trial.failed_runs >= spec.retries):
        # The training went well, so the search must not shun its point.
        transaction.end_trial(trial, TrialState.FAILED, reason, Fault.PLATFORM)
    elif outcome.reason == EndReason.NEVER_STARTED and trial.lost_runs + 1 < len(set(spec.workers)):
        # Another worker may have the image, or the room.
        lost_runs.lose_run(transaction, trial, reason)
    elif outcome.reason == EndReason.NEVER_STARTED:
        transaction.end_trial(trial, TrialState.FAILED, reason, Fault.PLATFORM)
    elif outcome.reason != EndReason.REFUSED and trial.failed_runs < spec.retries:
        trial.failed_runs += 1
        trial.metrics = {}  # The retry may carry the curve on, but what a failed run left is no result.
        _set_time_used(trial, 0)
        transaction.queue_again(trial, f"{reason}; waiting for retry {trial.failed_runs} of {spec.retries}")
    else:
        transaction.end_trial(trial, TrialState.FAILED, reason)


def _carried_objective(transaction: StudyTransaction, trial: TrialRecord) -> str:
    """The first that its latest run has not reported, but an earlier one may have."""
    state = Resumption.of(trial)
    return next((each.metric for each in transaction.definition.objectives if state.is_carried_over(each.metric)), "")


def _seconds_run(transaction: StudyTransaction, run: RunRecord, trial: TrialRecord, outcome: Outcome) -> float:
    """A job that has vanished may have done so long ago, so it counts up to its last point."""
    if run.start_time is None:
        return 0
    end = outcome.ended
    if end is None and outcome.reason == EndReason.LOST:
        end = points.last_time(transaction.sql, trial)
    return max(0, (end or transaction.now) - run.start_time)


def _set_time_used(trial: TrialRecord, seconds: float) -> None:
    replace(Resumption.of(trial), seconds=seconds).save(trial)


def _is_done(run: RunRecord, outcome: Outcome) -> bool:
    return outcome.reason == EndReason.EXITED_WELL and run.stage != Stage.BEFORE_EVALUATION


def _why_unsure(transaction: StudyTransaction, run: RunRecord, trial: TrialRecord, state: ReaderState) -> str:
    definition = transaction.definition_at(run.revision)
    metrics = definition.metrics_on(definition.run_spec_for(trial.run_spec), run.worker)
    return result_checks.why_unsure(transaction.definition, metrics, state, trial, transaction.best_besides(trial))
