"""Rows as Python objects. JSON fields are replaced, never changed in place, so that a change can be seen."""

import enum
import operator
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, Final


class StudyState(enum.StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"


class TrialState(enum.StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    INFEASIBLE = "infeasible"


class Holder(enum.StrEnum):
    """Who has a trial's latest run. A stopped trial keeps its holder until that one is done with it."""

    NOBODY = ""
    CLIENT = "client"
    WORKER = "worker"


class Fault(enum.StrEnum):
    """Whose fault a failure is. The platform's says nothing about the parameters."""

    NONE = ""
    TRIAL = "trial"
    PLATFORM = "platform"


class RunState(enum.StrEnum):
    STORED = "stored"
    """Its job may or may not have been submitted."""
    SUBMITTED = "submitted"
    ENDED = "ended"
    """Its log and its outcome are stored."""


class Stage(enum.StrEnum):
    """What a run's present job does."""

    TRAINING = ""
    BEFORE_EVALUATION = "before evaluation"
    """It trains, and an evaluation job is to follow."""
    EVALUATING = "evaluating"
    """It has trained, and now evaluates."""
    EVALUATION_JOB = "evaluation job"

    @property
    def has_trained(self) -> bool:
        return self in (Stage.EVALUATING, Stage.EVALUATION_JOB)


class Cancel(enum.StrEnum):
    """Why a run's job is to be cancelled."""

    NO = ""
    STOP = "stop"
    """Its trial has ended."""
    STOP_UNLESS_DONE = "stop unless done"
    """As STOP, but a job that turns out to have finished first makes its trial succeed."""
    INTERRUPT = "interrupt"
    """Its trial runs again later."""
    TIMEOUT = "timeout"
    MOVE = "move"
    """It has not started, and its trial goes to another worker."""


UNFINISHED = (TrialState.PENDING, TrialState.RUNNING)
STOP = "stop"
"""The limit of a stopped study while it is being confirmed."""


@dataclass(kw_only=True)
class Record:
    stored: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    """The row as the database has it; empty for one that is still to be inserted."""

    def changes(self) -> dict[str, Any]:
        stored = self.stored
        if not stored:
            return {name: value for name, value in vars(self).items() if name != "stored"}
        values = vars(self)
        # Every write asks this of rows with 35 columns, so the many that were not assigned to are skipped in C.
        assigned = compress(stored, map(operator.is_not, map(values.__getitem__, stored), stored.values()))
        return {name: values[name] for name in assigned if values[name] != stored[name]}


@dataclass(kw_only=True)
class StudyRecord(Record):
    id: int
    uid: str
    name: str | None
    """None once it is deleted, until its jobs and rows are gone."""
    owner: str
    """The name of the token that made it."""
    source: str
    original_scope: str
    """Set in a copy of the database whose managers run this study, and have this scope. Here it is then read-only."""
    timeline: str
    """Drawn anew whenever the study is restored or imported, after which it gives out numbers that it has used."""
    shared_trials: int | None
    """Set where another database has the study too. Both use its folder, and the outputs of this many trials."""
    revision: int
    version: int
    """Counts the transactions that changed it. A trial holds the version that changed it last."""
    state: str
    message: str
    limit_reached: str
    total: int
    pending: int
    running: int
    succeeded: int
    failed: int
    stopped: int
    infeasible: int
    queued: int
    """Pending trials that wait for whoever comes next."""
    client_launched: int
    """Pending trials that came through RunTrial and wait for a slot."""
    failed_outside: int
    """Failed trials that no limit counts: those that the search space no longer holds, and a race's repeats."""
    abandoned: int
    """Stopped trials that were abandoned, which no limit counts."""
    confirming: int
    """Unfinished trials that ConfirmStudy queued. No limit stops them or holds them back."""
    corrections: int
    """Rises when a point is freed or an ending revised, which a cache of the search cannot tell from one trial."""
    jobs: int
    """Open runs."""
    failure_streak: int
    gainless_streak: int
    streak_start: float
    """When a change to the study last set `gainless_streak` back."""
    last_failure: str
    best_trial: int
    """The first on the Pareto front, or 0."""
    first_seed: int
    """The seed of every point's first trial."""
    has_repeats: bool
    """From its first repeat on, each point's results are pooled, and the point is ranked by its estimate."""
    noise: dict[str, Any]
    """By objective, the fields of its `NoiseModel`."""
    target_trial: int
    """Only where it has repeats: the best trial whose point meets every target on enough seeds, or 0."""
    ending: dict[str, str]
    """The `name` and the `reason` of the limit that had ended it when it was confirmed, which holds from then on."""
    cost: float
    """Up to `update_time`."""
    cost_rate: int
    sweep: int
    """Every point before this place in the algorithm's sweep of a finite space has a trial."""
    exhausted: bool
    needs_driver: bool
    driver: str | None
    fence: int
    """Rises whenever the driver changes, so that a deposed one's writes are refused."""
    active_time: float
    """Up to `clock_start`, which is None while the clock stands still."""
    clock_start: float | None
    next_lapse: float | None
    """No trial's lease lapses before this."""
    due_time: float | None
    """When time alone next changes something: a lease, `max_duration` or `max_cost`."""
    tracker_url: str
    create_time: float
    update_time: float

    @property
    def ended(self) -> bool:
        return self.state not in (StudyState.ACTIVE, StudyState.PAUSED)

    @property
    def stop_reason(self) -> str | None:
        """Why it was stopped by hand, if it was; also while it is being confirmed."""
        if self.state == StudyState.STOPPED:
            return self.message
        return self.ending["reason"] if self.ending.get("name") == STOP else None

    @property
    def spent(self) -> int:
        """The trials that count toward `max_trials`."""
        return self.total - self.abandoned

    @property
    def has_result(self) -> bool:
        """Whether any trial has one, even one that breaks a constraint."""
        return bool(self.best_trial or self.succeeded)

    def owns_outputs_of(self, trial: "TrialRecord") -> bool:
        return not self.original_scope and trial.number > (self.shared_trials or 0)

    def active_time_at(self, now: float) -> float:
        return self.active_time + (0 if self.clock_start is None else max(0, now - self.clock_start))

    def cost_at(self, now: float) -> float:
        return self.cost + self.cost_rate * (now - self.update_time)


@dataclass(kw_only=True)
class TrialRecord(Record):
    study_id: int
    number: int
    parameters: dict[str, Any]
    point: bytes
    """The key of the point that it takes up. Empty once it is abandoned."""
    revision: int
    create_time: float
    timeline: str = ""
    """Its study's, when it was made; or one of its own, where that would have given it another trial's folder."""
    version: int = 0
    state: str = TrialState.PENDING
    message: str = ""
    holder: str = Holder.NOBODY
    fault: str = Fault.NONE
    run: int = 0
    failed_runs: int = 0
    lost_runs: int = 0
    """Since the last that got further than those before it."""
    metrics: dict[str, float] = field(default_factory=dict)
    series: dict[str, Any] = field(default_factory=dict)
    """By metric, a summary of its curve, as `curves.Series` rows."""
    curve_run: int | None = None
    """The `run` of its curve's points, unless that is its latest. A curve that joins run N and later ones has -N."""
    resumption: dict[str, Any] = field(default_factory=dict)
    """The fields of `Resumption`."""
    resumed_seconds: float = 0
    """How much of its `timeout` is used up by the runs that its latest has been seen to carry on from."""
    step: float | None = None
    gave_step: bool = False
    timed_out: bool = False
    """It was stopped at the end of its time, or had converged, and so has had all the training that it gets."""
    loss: float | None = None
    """The result on the first objective, turned so that lower is better."""
    violation: str = ""
    """Which constraint the result breaks."""
    origin: str = ""
    parent: int | None = None
    seed: int = 0
    seed_index: int = 0
    """The place of `seed` in the sequence that all of the study's points share."""
    repeat_of: int | None = None
    """The first trial of its point, which may have been abandoned since."""
    confirms: bool = False
    """ConfirmStudy queued it."""
    cost: float = 0
    """Up to `cost_time`, after which it grows by `cost_rate` each second."""
    cost_rate: int = 0
    cost_time: float = 0
    earlier_cost: float = 0
    """Of the runs before its latest."""
    notes: dict[str, Any] = field(default_factory=dict)
    """By the name of the algorithm that chose the point, what it needs to carry on."""
    note: str = ""
    """By a person."""
    abandoned: bool = False
    suggested: dict[str, Any] = field(default_factory=dict)
    """Its first parameters, once they have been corrected."""
    code: dict[str, Any] = field(default_factory=dict)
    """The fields of the proto's `Code`, for its latest run."""
    client_id: str = ""
    lease: float | None = None
    lease_expiry: float | None = None
    run_spec: bytes | None = None
    """The `RunSpec` of a trial that came through RunTrial."""
    worker: str = ""
    url: str = ""
    tracker_url: str = ""
    tracked_run: int = 0
    """Its latest run, once the tracker has what the program logged to its private store."""
    outputs: str | None = None
    start_time: float | None = None
    end_time: float | None = None

    @property
    def ended(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def queued(self) -> bool:
        """Whether it waits for whoever comes next."""
        return self.state == TrialState.PENDING and self.holder == Holder.NOBODY and self.run_spec is None

    @property
    def is_cut_short(self) -> bool:
        """Whether it was stopped before it had all its training."""
        return self.state == TrialState.STOPPED and not self.timed_out

    @property
    def has_untracked_outputs(self) -> bool:
        return self.outputs is not None and self.tracked_run != self.run

    @property
    def first_trial(self) -> int:
        """The number that all the trials of its point share."""
        return self.repeat_of or self.number

    @property
    def curve_key(self) -> int:
        return self.run if self.curve_run is None else self.curve_run

    def cost_at(self, now: float) -> float:
        return self.cost + self.cost_rate * (now - self.cost_time)


class Tier(enum.IntEnum):
    """A point can be the best only while no other is in a lower tier."""

    FULL = 0
    PROVISIONAL = 1
    DIVERGED = 2
    """It was infeasible on one of its seeds."""
    VIOLATING = 3
    """It breaks a constraint, and is never the best."""


@dataclass(frozen=True, kw_only=True)
class PooledResult:
    """The results of all the trials of one point. Only a study that has repeats stores these."""

    first_trial: int
    trial: int
    """The one that stands for the point: its first that gave a sample."""
    tier: int
    samples: list[dict[int, float]]
    """For each objective, the losses by the index of the seed."""
    is_provisional: bool = False
    """No trial has a full result, and `samples` holds a stopped one's."""
    violation: str = ""
    """Why its tier is DIVERGED or VIOLATING."""

    @property
    def count(self) -> int:
        return len(self.samples[0])


@dataclass(kw_only=True)
class LogRecord(Record):
    """How far one of a run's logs has been read."""

    study_id: int
    trial: int
    log_cursor: str = ""
    log_size: int = 0
    log_stored: int = 0
    log_rest: bytes = b""
    """The unfinished last line, which the collector has yet to read."""
    log_end: bytes = b""
    """The last bytes, kept also past the limit on stored logs."""


@dataclass(kw_only=True)
class ReplicaLogRecord(LogRecord):
    """The log of a replica other than the one whose metrics are read."""

    run: int
    replica: str


@dataclass(kw_only=True)
class RunRecord(LogRecord):
    """An attempt on a worker. A client's attempt needs no row of its own.

    The `Final` fields are its state, which only `studies.run_state_machine.apply` changes.
    """

    number: int
    revision: int
    worker: str
    host: str
    """Set where the job runs on its manager's own machine."""
    job: str
    client_launched: bool
    create_time: float
    state: Final[str] = RunState.STORED
    open: Final[bool] = True
    """Until its job has been removed from the worker."""
    attempted: Final[bool] = False
    """False while it is certain that no manager has begun to submit it. Only a run that had a choice of place says."""
    has_slot: Final[bool] = True
    stage: Final[str] = Stage.TRAINING
    cancel: Final[str] = Cancel.NO
    machine: str = ""
    gpus: list[str] = field(default_factory=list)
    hostname: str = ""
    """As its job gave it."""
    image: str = ""
    environment: str = ""
    """The digest of its Python environment."""
    large_folders: list[str] = field(default_factory=list)
    """Those that its program made in its working folder."""
    url: str = ""
    message: str = ""
    exit_code: int | None = None
    replicas: list[str] = field(default_factory=list)
    """All that it has had; first the one whose log this record follows."""
    reader_state: str = "{}"
    """What reading its log and its files has left for the next read, as `ReaderState` stores it."""
    training_start: float | None = None
    """Once `start_time` is its evaluation job's."""
    start_time: float | None = None
    end_time: float | None = None


@dataclass(frozen=True, kw_only=True)
class OpenRun:
    """What each poll needs to know of an open run, of its trial and of its study."""

    study_id: int
    trial: int
    number: int
    revision: int
    worker: str
    host: str
    machine: str
    gpus: list[str]
    attempted: bool
    job: str
    state: str
    open: bool
    stage: str
    cancel: str
    has_slot: bool
    log_cursor: str
    create_time: float
    start_time: float | None
    trial_state: str
    trial_message: str
    resumed_seconds: float
    driver: str | None


@dataclass(frozen=True, kw_only=True)
class ManagerRecord:
    id: str
    host: str
    pid: int
    pid_space: str
    renew_time: float
    expire_time: float


@dataclass(frozen=True, kw_only=True)
class HomeRecord:
    """Where a manager keeps, or kept, its local jobs."""

    pid_space: str
    pid: int
    start_time: float
    """Of its process, since a pid is used again."""
    host: str
    path: str
