"""The state machine of a run, which is one attempt at a trial on a worker.

`transition` gives the state after an event, and `plan` turns what a worker reports into events and actions. Both are
pure. `apply` alone writes a run's state: its columns are `Final` in `RunRecord`, so mypy refuses any other write.

    phase               event             next phase  and besides
    ------------------  ----------------  ----------  --------------------------------------------------------------
    PLACED, SUBMITTING  SubmitBegun       SUBMITTING  refused once a cancel has been asked for
    PLACED, SUBMITTING  SlotRegained      the same    it holds a slot again
    any live phase      JobSeen           SUBMITTED
    SUBMITTED           JobUndelivered    SUBMITTING
    any live phase      StageLogged       the same    its one job goes between training and evaluating
    any live phase      CancelAsked       the same    a stop replaces an earlier reason; any other reason does not
    any live phase      StudyImported     the same    it is interrupted, unless its trial was stopped for good
    any live phase      SlotReleased      the same    it holds no slot
    any live phase      OutputsLost       the same    an evaluation job has no training to go by any more
    any live phase      EvaluationQueued  PLACED      for a second job; SUBMITTING where it has no machine of its own
    any live phase      JobEnded          ENDED       it holds no slot
    ENDED               JobRemoved        CLOSED

The live phases are PLACED, SUBMITTING and SUBMITTED. Every other pair of phase and event is refused, and changes
nothing. That is no error: a poll is always a little older than the stored run.

A job is lost when its worker says so, when polls have lacked it for too long, or when it ran on the host of another
manager. Its run then ends as `EndReason.LOST`, and `lost_runs` queues the trial for a new run, which spends
no retry. A lost evaluation job runs again without its training.
"""

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tunery_server.store.records import Cancel, OpenRun, RunRecord, RunState, Stage
from tunery_workers import JobState, JobStatus, parents


class Phase(enum.Enum):
    PLACED = enum.auto()
    """It has a worker, but no platform has heard of its job, so its trial is still free to go elsewhere."""
    SUBMITTING = enum.auto()
    """Its job may or may not exist."""
    SUBMITTED = enum.auto()
    """Its job waits or runs, or has ended and its log is still being read."""
    ENDED = enum.auto()
    """Its log and its outcome are stored, and its job is still to be removed from the worker."""
    CLOSED = enum.auto()


UNSUBMITTED = (Phase.PLACED, Phase.SUBMITTING)
LIVE = (*UNSUBMITTED, Phase.SUBMITTED)
STOPS = (Cancel.STOP, Cancel.STOP_UNLESS_DONE)


class RunStatus(NamedTuple):
    """The columns that hold a run's state. `RunRecord` explains each."""

    state: str
    open: bool
    attempted: bool
    has_slot: bool
    stage: str
    cancel: str

    @property
    def phase(self) -> Phase:
        if self.state == RunState.STORED:
            return Phase.SUBMITTING if self.attempted else Phase.PLACED
        if self.state == RunState.SUBMITTED:
            return Phase.SUBMITTED
        return Phase.ENDED if self.open else Phase.CLOSED


def status_of(run: RunRecord | OpenRun) -> RunStatus:
    return RunStatus(run.state, run.open, run.attempted, run.has_slot, run.stage, run.cancel)


def phase_of(run: RunRecord | OpenRun) -> Phase:
    return status_of(run).phase


class EndReason(enum.Enum):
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
    """How a job ended."""

    reason: EndReason
    message: str = ""
    exit_code: int | None = None
    started: float | None = None
    culprit: str = ""
    timed_out: bool = False
    """By the worker's own clock."""
    ended: float | None = None
    """On the clock of `started`, where the worker knows it."""


@dataclass(frozen=True)
class SubmitBegun:
    evaluation_job_follows: bool = False


@dataclass(frozen=True)
class JobSeen:
    """The worker has accepted the job, or lists it."""


@dataclass(frozen=True)
class JobUndelivered:
    """An earlier manager had accepted the job for an agent, which may or may not get it yet."""


@dataclass(frozen=True)
class StageLogged:
    """The log of a job that both trains and evaluates says which it does now."""

    is_evaluating: bool


@dataclass(frozen=True)
class CancelAsked:
    reason: Cancel


@dataclass(frozen=True)
class StudyImported:
    """The job belongs to the database that the study was exported from."""


@dataclass(frozen=True)
class SlotReleased:
    """No job uses the slot, and no manager drives the study."""


@dataclass(frozen=True)
class SlotRegained:
    pass


@dataclass(frozen=True)
class OutputsLost:
    """The run's output folder is on a host that this manager cannot reach."""


@dataclass(frozen=True)
class EvaluationQueued:
    """The job has ended, and an evaluation job follows in the same run."""

    has_machine: bool


@dataclass(frozen=True)
class JobEnded:
    outcome: Outcome


@dataclass(frozen=True)
class JobRemoved:
    pass


Event = (
    SubmitBegun
    | JobSeen
    | JobUndelivered
    | StageLogged
    | CancelAsked
    | StudyImported
    | SlotReleased
    | SlotRegained
    | OutputsLost
    | EvaluationQueued
    | JobEnded
    | JobRemoved
)


def transition(run: RunStatus, event: Event) -> RunStatus | None:
    """The state after the event, or None where it is refused."""
    if run.phase not in LIVE:
        return run._replace(open=False) if run.phase is Phase.ENDED and isinstance(event, JobRemoved) else None
    match event:
        case SubmitBegun(evaluation_job_follows) if run.phase in UNSUBMITTED and not run.cancel:
            return run._replace(attempted=True, stage=Stage.BEFORE_EVALUATION if evaluation_job_follows else run.stage)
        case SlotRegained() if run.phase in UNSUBMITTED:
            return run._replace(has_slot=True)
        case JobSeen():
            return run._replace(state=RunState.SUBMITTED)
        case JobUndelivered() if run.phase is Phase.SUBMITTED:
            return run._replace(state=RunState.STORED, attempted=True)
        case StageLogged(is_evaluating) if run.stage in (Stage.TRAINING, Stage.EVALUATING):
            return run._replace(stage=Stage.EVALUATING if is_evaluating else Stage.TRAINING)
        case CancelAsked(reason) if reason in STOPS or run.cancel in (Cancel.NO, reason):
            return run._replace(cancel=reason)
        case StudyImported() if run.cancel != Cancel.STOP:
            return run._replace(cancel=Cancel.INTERRUPT)
        case SlotReleased():
            return run._replace(has_slot=False)
        case OutputsLost() if run.stage == Stage.EVALUATION_JOB:
            return run._replace(stage=Stage.BEFORE_EVALUATION)
        case EvaluationQueued(has_machine) if run.stage in (Stage.BEFORE_EVALUATION, Stage.EVALUATION_JOB):
            stored = run._replace(state=RunState.STORED, attempted=not has_machine)
            return stored._replace(stage=Stage.EVALUATION_JOB, cancel=Cancel.NO)
        case JobEnded():
            return run._replace(state=RunState.ENDED, has_slot=False)
    return None


def apply(run: RunRecord, event: Event) -> bool:
    """Writes the transition into a record of the caller's transaction. False where the event is refused."""
    after = transition(status_of(run), event)
    if after is not None:
        vars(run).update(after._asdict())
    return after is not None


@dataclass(frozen=True, kw_only=True)
class JobReport:
    """What a manager knows of a run's job from its worker's latest poll."""

    state: JobState | None
    """None where the poll lacks the job."""
    host: str = ""
    """The manager's own, for a worker that runs jobs there."""
    is_reachable: bool = True
    """False while polls fail, or the run's machine is away."""
    missing_for: float | None = None
    """Seconds since polls began to lack the job. None unless the poll is new, and could have seen the job."""
    patience: float
    """How many seconds a job may be missing before it counts as lost."""
    may_be_undelivered: bool = False
    """Whether another manager may still hold the job. To call it lost would let it start beside the next run."""
    is_overdue: bool = False
    """Whether its `timeout` has passed."""


class Action(enum.Enum):
    """What the reconciler does. The comments name the events that follow once it has."""

    SUBMIT = enum.auto()
    """SubmitBegun, then JobSeen; JobEnded for a job that is refused."""
    REGAIN_SLOT = enum.auto()
    """SlotRegained. It is for a job that is still to start, whose slot was freed while nobody drove its study."""
    CANCEL_JOB = enum.auto()
    READ_LOG = enum.auto()
    """JobSeen and StageLogged; at the end of an ended job's log, JobEnded or EvaluationQueued."""
    REMOVE_JOB = enum.auto()
    CLOSE = enum.auto()
    """JobRemoved, once the outputs and environments that the study no longer wants are gone too."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """Empty where there is nothing to do but wait."""

    events: tuple[Event, ...] = ()
    """What the report shows to have happened. They are applied under the study's lock, to the run as it is then."""
    actions: tuple[Action, ...] = ()


def plan(run: OpenRun, job: JobReport) -> Plan:
    """What brings a stored run and its job in line."""
    phase, is_on_this_host = phase_of(run), run.host == job.host
    if phase is Phase.ENDED:
        may_have_job = run.attempted and is_on_this_host
        return Plan(actions=(Action.REMOVE_JOB, Action.CLOSE) if may_have_job else (Action.CLOSE,))
    if not is_on_this_host:
        where = run.host or "another platform"
        return Plan(events=(OutputsLost(), _lost(f"its job was on {where}, out of this manager's reach")))
    if job.state is not None:
        if run.cancel and not job.state.ended:
            return Plan(actions=(Action.CANCEL_JOB, Action.READ_LOG))
        if job.is_overdue and job.state is JobState.RUNNING:
            return Plan(events=(CancelAsked(Cancel.TIMEOUT),))
        return Plan(actions=(Action.READ_LOG,))
    if phase in UNSUBMITTED and not run.cancel:
        if run.has_slot:
            return Plan() if phase is Phase.PLACED and not job.is_reachable else Plan(actions=(Action.SUBMIT,))
        if run.stage == Stage.EVALUATION_JOB or job.may_be_undelivered:
            return Plan(actions=(Action.REGAIN_SLOT,))
    if job.missing_for is None:
        return Plan()
    if phase in UNSUBMITTED:
        return Plan(events=(_lost("its job was never submitted"),))
    if job.may_be_undelivered and run.start_time is None and not run.cancel:
        return Plan(events=(JobUndelivered(),))
    return Plan(events=(_lost("its job has disappeared"),)) if job.missing_for >= job.patience else Plan()


def wastes_slot(run: OpenRun, job: JobState | None, host: str) -> bool:
    """Whether a run of a study that nobody drives holds a slot that no job uses."""
    return run.has_slot and run.driver is None and run.host == host and (job is None or job.ended)


_END_REASONS = {
    JobState.SUCCEEDED: EndReason.EXITED_WELL,
    JobState.FAILED: EndReason.FAILED,
    JobState.REFUSED: EndReason.NEVER_STARTED,
    JobState.LOST: EndReason.LOST,
    JobState.CANCELLED: EndReason.CANCELLED,
    JobState.STOPPED: EndReason.STOPPED,
}


def outcome_of(job: JobStatus, child_log_ends: Iterable[bytes] = ()) -> Outcome:
    """For a trial with a parent, only its replicas' logs say whether it was the copy of the outputs that failed."""
    if job.state is JobState.FAILED:
        for state, message in filter(None, map(parents.complaint, child_log_ends)):
            return Outcome(_END_REASONS[state], message)
    reason = _END_REASONS[job.state]
    return Outcome(reason, job.message, job.exit_code, job.started, job.culprit, job.timed_out, job.ended)


def _lost(message: str) -> JobEnded:
    return JobEnded(Outcome(EndReason.LOST, message))
