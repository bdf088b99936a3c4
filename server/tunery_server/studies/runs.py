"""What a run on a worker does to its trial, from being stored to being closed."""

import enum
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tunery.durations import format_duration
from tunery.v1.spec_pb2 import METRICS_SOURCE_PUSH
from tunery_server.collectors import Report, last_error
from tunery_server.store.records import Cancel, Fault, Holder, RunRecord, RunState, StudyRecord, TrialRecord, TrialState
from tunery_server.studies import leases, results, run_logs, trials
from tunery_server.studies.change import Change, one_line
from tunery_server.studies.definition import Definition, seconds

MAX_JOB_NAME = 40


class Ending(enum.Enum):
    EXITED_WELL = enum.auto()
    FAILED = enum.auto()
    REFUSED = enum.auto()
    """It can never work as it is, so no retry is spent on it."""
    NEVER_STARTED = enum.auto()
    """As REFUSED, but on the platform's word, which says nothing about the parameters."""
    LOST = enum.auto()
    CANCELLED = enum.auto()
    STOPPED = enum.auto()
    """By a person, on the platform."""


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    message: str = ""
    exit_code: int | None = None
    started: float | None = None
    culprit: str = ""


def folder_name(name: str, uid: str) -> str:
    """A safe path segment that no other study has, and that a person can recognise."""
    return f"{_slug(name, 40)}-{uid[:10]}"


def outputs_key(name: str, uid: str, trial: int) -> str:
    return f"{folder_name(name, uid)}/{trial}"


def job_name(name: str, uid: str, trial: int, run: int) -> str:
    suffix = f"-{uid[:10]}-{trial}-{run}"
    return _slug(name, MAX_JOB_NAME - len(suffix)) + suffix


def _slug(name: str, length: int) -> str:
    words = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")
    return (words if words[:1].isalpha() else f"study-{words}")[:length].rstrip("-")


def start(change: Change, trial: TrialRecord, *, worker: str, host: str, outputs: str | None) -> RunRecord:
    """Stores the intent. The job is submitted after the commit."""
    study = change.study
    change.begin_run(trial, Holder.WORKER)
    trial.worker, trial.outputs, trial.message = worker, outputs, f"starting on {worker}"
    study.jobs += 1
    return change.track_run(
        RunRecord(
            study_id=study.id,
            trial=trial.number,
            number=trial.run,
            revision=study.revision,
            worker=worker,
            host=host,
            job=job_name(change.definition.spec.name, study.uid, trial.number, trial.run),
            steered=trial.run_spec is not None,
            create_time=change.now,
        )
    )


def observe(change: Change, run: RunRecord, *, running: bool, message: str, started: float | None) -> None:
    """The job exists, and waits or runs."""
    trial = change.trial(run.trial)
    run.state = RunState.SUBMITTED
    run.start_time = (started or run.start_time or change.now) if running else None
    if not trial.ended and not run.cancel:
        trial.state = TrialState.RUNNING if running else TrialState.PENDING
        trial.message, trial.start_time = one_line(message), run.start_time


def note_url(change: Change, run: RunRecord, url: str) -> None:
    """Only a link that is safe to follow."""
    if re.fullmatch(r"https?://[!-~]{1,2000}", url):
        run.url = change.trial(run.trial).url = url


def note_replicas(run: RunRecord, replicas: Sequence[str]) -> None:
    run.replicas = list(dict.fromkeys([*replicas[:1], *run.replicas, *replicas]))


def explain_wait(change: Change, run: RunRecord, reason: str) -> None:
    trial = change.trial(run.trial)
    if not trial.ended and not run.cancel:
        trial.message = one_line(f"waiting for {run.worker}: {reason}")


def add_reports(change: Change, run: RunRecord, reports: Sequence[Report], *, job_ended: bool) -> None:
    """Stopping a job that has already ended would save nothing, and lose its result."""
    trial = change.trial(run.trial)
    retried = run.cancel == Cancel.STOP and not trial.ended
    if reports and not retried:
        trials.record(change, trial, reports, may_stop=not job_ended and not run.cancel)


def give_up(change: Change, run: RunRecord, reason: str) -> None:
    """Fails a trial whose output cannot be read."""
    trial = change.trial(run.trial)
    if not trial.ended and not run.cancel:
        change.end_trial(trial, TrialState.FAILED, reason, Fault.PLATFORM)
        run.cancel = Cancel.STOP


def end(change: Change, run: RunRecord, outcome: Outcome) -> None:
    """The job has ended, and its log has been read. Safe to repeat."""
    if run.state == RunState.ENDED:
        return
    trial = change.trial(run.trial)
    log_ends = run_logs.finish(change, run)
    trial.holder = Holder.NOBODY
    run.start_time = outcome.started or run.start_time
    trial.start_time = trial.start_time or run.start_time
    if not trial.ended:
        _conclude(change, run, trial, outcome, log_ends.get(outcome.culprit, b""))
    elif run.cancel == Cancel.STOP_UNLESS_DONE and outcome.ending == Ending.EXITED_WELL and trial.loss is not None:
        change.end_trial(trial, TrialState.SUCCEEDED, "")
    if change.definition.run_spec_for(trial.run_spec).job:
        # Only a client knows how to launch this trial again.
        trial.run_spec = None
        if trial.queued and change.definition.launch is None:
            trial.message = one_line(f"{trial.message}, by the next client that asks for a suggestion")
    run.state, run.has_slot, run.end_time = RunState.ENDED, False, change.now
    run.message, run.exit_code = trial.message, outcome.exit_code


def close(change: Change, run: RunRecord) -> None:
    """The job has been removed from its worker."""
    if run.open:
        run.open = False
        change.study.jobs -= 1


def surplus_outputs(kept: Sequence[TrialRecord], study: StudyRecord, definition: Definition) -> list[TrialRecord]:
    """Of the trials that have output folders, those that `keep_outputs` does not keep."""
    best = {results.Entry(*row).number for row in study.front}
    found = {trial.number: results.entry_of(trial, definition.objectives) for trial in kept}
    done = [trial for trial in kept if trial.ended and trial.holder != Holder.WORKER]
    entries = {number: entry or results.Entry(True, [float("inf")], -number) for number, entry in found.items()}
    done.sort(key=lambda t: (t.number not in best, t.loss is None, bool(t.violation), entries[t.number]))
    return done[definition.spec.run.keep_outputs :]


def _conclude(change: Change, run: RunRecord, trial: TrialRecord, outcome: Outcome, log_end: bytes) -> None:
    definition = change.definition_at(run.revision)
    spec = definition.run_spec_for(trial.run_spec)
    missing = results.missing(trial.metrics, change.definition.objectives)
    exited_well = outcome.ending == Ending.EXITED_WELL
    if run.cancel == Cancel.STOP:
        return
    if exited_well and not missing:
        change.end_trial(trial, TrialState.SUCCEEDED, "")
        return
    if run.cancel == Cancel.INTERRUPT:
        change.queue_again(trial, "interrupted; waiting to run again")
        return
    if run.cancel == Cancel.MOVE:
        change.queue_again(trial, f"waiting for another worker, after {trial.message.removeprefix('leaving ')}")
        return
    if outcome.ending == Ending.STOPPED and not run.cancel:
        change.end_trial(trial, TrialState.STOPPED, outcome.message or f"stopped on {run.worker}")
        return
    if run.cancel == Cancel.TIMEOUT and not exited_well:
        reason = f"timed out after {format_duration(seconds(spec.timeout))}"
    elif outcome.ending in (Ending.LOST, Ending.CANCELLED):
        leases.lose_run(change, trial, outcome.message or "its job was cancelled from outside")
        return
    elif exited_well:
        verb = "reported" if definition.metrics_source(spec, run.worker) == METRICS_SOURCE_PUSH else "printed"
        reason = f"exited 0 but never {verb} `{missing[0]}`; {results.seen(trial.metrics, missing[0])}"
    else:
        reason = outcome.message or ": ".join(filter(None, (f"exit code {outcome.exit_code}", last_error(log_end))))
        reason = f"{outcome.culprit}: {reason}" if outcome.culprit else reason
    if not run.steered and not definition.runs_like(change.definition):
        change.start_over(trial, f"{reason}; waiting to run again, since the study has changed")
    elif outcome.ending == Ending.NEVER_STARTED and trial.lost_runs + 1 < len(set(spec.workers)):
        # Another worker may have the image, or the room.
        leases.lose_run(change, trial, reason)
    elif outcome.ending == Ending.NEVER_STARTED:
        change.end_trial(trial, TrialState.FAILED, reason, Fault.PLATFORM)
    elif outcome.ending != Ending.REFUSED and trial.failed_runs < spec.retries:
        trial.failed_runs += 1
        change.queue_again(trial, f"{reason}; waiting for retry {trial.failed_runs} of {spec.retries}")
    else:
        change.end_trial(trial, TrialState.FAILED, reason)
