"""Applies a run's events in a transaction, and keeps its trial and its study in step with it."""

import re
from collections.abc import Sequence

from tunery_server.collectors import CollectorError, Report
from tunery_server.store.records import (
    UNFINISHED,
    Cancel,
    Fault,
    Holder,
    RunRecord,
    Stage,
    TrialRecord,
    TrialState,
)
from tunery_server.studies import cost, run_state_machine
from tunery_server.studies.run_state_machine import (
    LIVE,
    CancelAsked,
    EvaluationQueued,
    JobEnded,
    JobRemoved,
    JobSeen,
    Outcome,
    SubmitBegun,
    phase_of,
)
from tunery_server.studies.spec import metrics_section
from tunery_server.studies.spec.run_section import specialised
from tunery_server.studies.transaction import StudyTransaction, one_line
from tunery_server.studies.trials import run_logs, run_names, run_outcomes, shared_files
from tunery_server.studies.trials.reports import record_output


def start(
    transaction: StudyTransaction,
    trial: TrialRecord,
    *,
    worker: str,
    host: str,
    outputs: str | None,
    machine: str = "",
    gpus: Sequence[str] = (),
    may_move: bool = False,
) -> RunRecord:
    """Stores the intent. The job is submitted after the commit.

    A run that `may_move` has a choice of place, and can be withdrawn until then. Any other counts as being submitted.
    """
    study = transaction.study
    transaction.begin_run(trial, Holder.WORKER)
    trial.worker, trial.outputs, trial.message = worker, outputs, f"starting on {worker}"
    study.jobs += 1
    run = RunRecord(
        study_id=study.id,
        trial=trial.number,
        number=trial.run,
        revision=study.revision,
        worker=worker,
        host=host,
        machine=machine,
        gpus=list(gpus),
        job=_job_name(transaction, trial.number, trial.run),
        client_launched=trial.run_spec is not None,
        create_time=transaction.now,
    )
    if not may_move:
        run_state_machine.apply(run, SubmitBegun())
    return transaction.track_run(run)


def observe(
    transaction: StudyTransaction, run: RunRecord, *, running: bool, message: str, started: float | None
) -> None:
    """The job exists, and waits or runs."""
    if not run_state_machine.apply(run, JobSeen()):
        return
    trial = transaction.trial(run.trial)
    run.start_time = (started or run.start_time or transaction.now) if running else None
    if run.start_time is None:
        cost.stop(trial, transaction.now)
    elif not trial.cost_rate:
        transaction.start_meter(trial, run.start_time, _gpus(transaction, run, trial))
    if not trial.ended and not run.cancel:
        trial.state, trial.message = shown(run.stage, running=running, message=message)
        trial.start_time = run.training_start or run.start_time


def shown(stage: str, *, running: bool, message: str) -> tuple[TrialState, str]:
    """The state and the message of a trial whose job waits or runs."""
    if Stage(stage).has_trained:
        return TrialState.RUNNING, one_line(f"evaluating: {message}" if message else "evaluating")
    return TrialState.RUNNING if running else TrialState.PENDING, one_line(message)


def note_url(transaction: StudyTransaction, run: RunRecord, url: str) -> None:
    """Only a link that is safe to follow."""
    if re.fullmatch(r"https?://[!-~]{1,2000}", url):
        run.url = transaction.trial(run.trial).url = url


def note_replicas(run: RunRecord, replicas: Sequence[str]) -> None:
    run.replicas = list(dict.fromkeys([*replicas[:1], *run.replicas, *replicas]))


def explain_wait(transaction: StudyTransaction, run: RunRecord, reason: str) -> None:
    trial = transaction.trial(run.trial)
    if not trial.ended and not run.cancel:
        trial.message = one_line(f"waiting for {run.worker}: {reason}")


def add_reports(transaction: StudyTransaction, run: RunRecord, reports: Sequence[Report]) -> None:
    """They are judged even if the job has ended since, so that a slow poll decides as a quick one would have."""
    trial = transaction.trial(run.trial)
    # What a stopped job still prints depends on how soon the stop reaches it. Nor does it count for a retry.
    if not reports or (run.cancel == Cancel.STOP and trial.state in (*UNFINISHED, TrialState.STOPPED)):
        return
    try:
        record_output(transaction, trial, reports, may_stop=run.cancel in (Cancel.NO, Cancel.TIMEOUT))
    except CollectorError as error:
        give_up(transaction, run, str(error))


def give_up(transaction: StudyTransaction, run: RunRecord, reason: str) -> None:
    """Fails a trial whose output cannot be read."""
    trial = transaction.trial(run.trial)
    if not trial.ended and run.cancel in (Cancel.NO, Cancel.TIMEOUT):
        transaction.end_trial(trial, TrialState.FAILED, reason, Fault.PLATFORM)
        run_state_machine.apply(run, CancelAsked(Cancel.STOP))


def end(transaction: StudyTransaction, run: RunRecord, outcome: Outcome) -> None:
    """The job has ended, and its log has been read. The run ends too, unless an evaluation job follows."""
    if phase_of(run) not in LIVE:
        return
    trial = transaction.trial(run.trial)
    _stop_meter(transaction, run, trial, outcome)
    if run_outcomes.evaluation_job_follows(transaction, run, outcome):
        _queue_evaluation(transaction, run, trial, outcome)
        return
    log_ends = run_logs.finish(transaction, run)
    trial.holder = Holder.NOBODY
    run.start_time = outcome.started or run.start_time
    trial.start_time = trial.start_time or run.start_time
    run_outcomes.conclude(transaction, run, outcome, log_ends.get(outcome.culprit, b""))
    shared_files.conclude(transaction, run, trial)
    if transaction.definition.run_spec_for(trial.run_spec).job:
        # Only a client knows how to launch this trial again.
        trial.run_spec = None
        if trial.queued and transaction.definition.launch is None:
            trial.message = one_line(f"{trial.message}, by the next client that asks for a suggestion")
    run_state_machine.apply(run, JobEnded(outcome))
    run.end_time = transaction.now
    run.message, run.exit_code, run.reader_state = trial.message, outcome.exit_code, "{}"


def close(transaction: StudyTransaction, run: RunRecord) -> None:
    """The job has been removed from its worker."""
    if run_state_machine.apply(run, JobRemoved()):
        transaction.study.jobs -= 1


def _queue_evaluation(transaction: StudyTransaction, run: RunRecord, trial: TrialRecord, outcome: Outcome) -> None:
    """The run keeps its place, its log and its points. Its last job now belongs to no run, and is removed as such."""
    attempt = 1 + trial.failed_runs + trial.lost_runs
    run.job = _job_name(transaction, run.trial, run.number, attempt)
    trial.start_time = run.training_start = run.training_start or outcome.started or run.start_time
    run_state_machine.apply(run, EvaluationQueued(has_machine=bool(run.machine)))
    run.log_cursor, run.log_rest, run.start_time = "", b"", None
    trial.state, trial.message = shown(run.stage, running=False, message="")


def _stop_meter(transaction: StudyTransaction, run: RunRecord, trial: TrialRecord, outcome: Outcome) -> None:
    """A job may have ended long before a manager was there to see it."""
    if (started := outcome.started or run.start_time) and not trial.cost_rate:
        transaction.start_meter(trial, started, _gpus(transaction, run, trial))
    # The meter started by the database's clock, and the job by its platform's.
    skew = trial.cost_time - outcome.started if outcome.started else 0
    cost.stop(trial, min(outcome.ended + skew, transaction.now) if outcome.ended else transaction.now)


def _gpus(transaction: StudyTransaction, run: RunRecord, trial: TrialRecord) -> int:
    """Of the run's present job."""
    definition = transaction.definition_at(run.revision)
    spec = specialised(definition.run_spec_for(trial.run_spec), run.worker)
    is_evaluation = run.stage == Stage.EVALUATION_JOB
    return cost.gpus(metrics_section.evaluation_run(definition.spec.metrics, spec) if is_evaluation else spec)


def _job_name(transaction: StudyTransaction, trial: int, run: int, evaluation: int = 0) -> str:
    study = transaction.study
    timelines = "".join(dict.fromkeys((study.timeline, transaction.trial(trial).timeline)))
    return run_names.job_name(transaction.definition.spec.name, study.uid, trial, run, evaluation, timelines)
