"""The manager's replies as plain Python values. Nothing here makes a call."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from tunery.v1 import resources_pb2 as pb
from tunery.v1 import spec_pb2
from tunery.v1.spec_pb2 import StudySpec
from tunery.values import decode_map


class _Word(enum.StrEnum):
    def __repr__(self) -> str:
        return repr(self.value)


class StudyState(_Word):
    ACTIVE = "active"
    PAUSED = "paused"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"

    @property
    def ended(self) -> bool:
        return self not in (StudyState.ACTIVE, StudyState.PAUSED)


class TrialState(_Word):
    PENDING = "pending"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"
    INFEASIBLE = "infeasible"

    @property
    def ended(self) -> bool:
        return self not in (TrialState.PENDING, TrialState.RUNNING)

    @property
    def number(self) -> pb.TrialState.ValueType:
        return pb.TrialState.Value(f"TRIAL_STATE_{self.name}")


STUDY_STATES = {pb.StudyState.Value(f"STUDY_STATE_{state.name}"): state for state in StudyState}
TRIAL_STATES = {state.number: state for state in TrialState}
_LIMITS = {number: name.removeprefix("LIMIT_").lower() for name, number in pb.Limit.items() if number}


@dataclass(frozen=True, kw_only=True)
class StudyStatus:
    """The fields of the proto's `Study`."""

    name: str
    uid: str
    state: StudyState
    message: str
    limit: str | None
    counts: dict[str, int]
    """How many trials there are in each state, and in `total`."""
    abandoned: int
    """How many of the stopped trials were abandoned. They count toward no limit."""
    best_trial: int | None
    algorithm: str
    algorithm_reason: str
    revision: int
    driver: str
    needs_driver: bool
    jobs: int
    source: str
    owner: str
    create_time: datetime
    update_time: datetime
    active_time: float
    cost: float
    """The sum of its trials' costs."""
    noise: dict[str, float]
    """By objective, how much a leading point's result differs from seed to seed. Empty until one has been repeated."""
    tracker_url: str
    """The page of its run in the tracker that `track` names. Empty until that run exists."""
    spec: StudySpec = field(repr=False)

    @classmethod
    def of(cls, study: pb.Study) -> "StudyStatus":
        return cls(
            name=study.name,
            uid=study.uid,
            state=STUDY_STATES[study.state],
            message=study.message,
            limit=_LIMITS.get(study.limit),
            counts={name: getattr(study.counts, name) for name in ("total", *map(str, TrialState))},
            abandoned=study.counts.abandoned,
            best_trial=study.best_trial or None,
            algorithm=study.algorithm,
            algorithm_reason=study.algorithm_reason,
            revision=study.revision,
            driver=study.driver,
            needs_driver=study.needs_driver,
            jobs=study.jobs,
            source=study.source,
            owner=study.owner,
            create_time=study.create_time.ToDatetime(UTC),
            update_time=study.update_time.ToDatetime(UTC),
            active_time=study.active_time.ToNanoseconds() / 1e9,
            cost=study.cost,
            noise=dict(sorted(study.noise.items())),
            tracker_url=study.tracker_url,
            spec=study.spec,
        )

    @property
    def objectives(self) -> list[str]:
        """The names of the metrics that are optimised."""
        return [objective.metric for objective in self.spec.objectives]

    @property
    def done(self) -> int:
        """How many of the trials that count toward `max_trials` have ended."""
        return self.counts["total"] - self.counts["pending"] - self.counts["running"] - self.abandoned

    @property
    def tally(self) -> dict[str, int]:
        """For a person: the counts that are not 0, with abandoned trials apart from stopped ones."""
        counts = self.counts | {"stopped": self.counts["stopped"] - self.abandoned, "abandoned": self.abandoned}
        return {state: count for state, count in counts.items() if count and state != "total"}


@dataclass(frozen=True, kw_only=True)
class Code:
    """Which code a trial ran."""

    digest: str
    commit: str | None
    """None outside a git checkout, and so is `dirty`."""
    dirty: bool | None

    @classmethod
    def of(cls, code: spec_pb2.Code) -> "Code | None":
        dirty = code.dirty if code.commit else None
        return cls(digest=code.digest, commit=code.commit or None, dirty=dirty) if code.digest else None

    def __getitem__(self, name: str) -> Any:
        """`code["digest"]` is `code.digest`, as in JSON."""
        return vars(self)[name]

    def __str__(self) -> str:
        in_git = f", commit {self.commit[:12]}{' with changes' * bool(self.dirty)}" if self.commit else ""
        return self.digest[:12] + in_git


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """What to expect of a point on a new seed, without the luck that may have made it a leader."""

    mean: float
    error: float | None
    """The standard error of `mean`: None while the noise is not known, and 0 for exact results."""
    count: int
    """How many of the point's trials it rests on."""

    @classmethod
    def by_metric(cls, estimates: Mapping[str, pb.Estimate]) -> "dict[str, Estimate]":
        return {
            metric: cls(mean=each.mean, error=each.error if each.HasField("error") else None, count=each.count)
            for metric, each in sorted(estimates.items())
        }

    def __getitem__(self, name: str) -> Any:
        """`estimate["mean"]` is `estimate.mean`, as in JSON."""
        return vars(self)[name]


@dataclass(frozen=True, kw_only=True)
class Environment:
    """Where a run took place. The last three are empty unless its program was Python."""

    host: str
    image: str
    interpreter: str
    python_version: str
    packages: dict[str, str] = field(repr=False)


class TrialStatus:
    """The fields of the proto's `Trial`. `tunery.Trial` adds the calls, which keep them up to date."""

    study: str
    number: int
    state: TrialState
    message: str
    parameters: dict[str, Any]
    metrics: dict[str, float]
    step: float | None
    run_number: int
    revision: int
    worker: str
    outputs: str
    url: str
    tracker_url: str
    client_id: str
    has_job: bool
    origin: str
    parent: int | None
    violation: str
    note: str
    abandoned: bool
    suggested_parameters: dict[str, Any]

    def __init__(self, objectives: Sequence[str], trial: pb.Trial) -> None:
        self._objectives = objectives
        self._proto = trial
        self.study, self.number, self.parameters = trial.study, trial.number, decode_map(trial.parameters)
        self._read(trial)

    def __getitem__(self, name: str) -> Any:
        """`trial["lr"]` is `trial.parameters["lr"]`."""
        return self.parameters[name]

    def __contains__(self, name: str) -> bool:
        return name in self.parameters

    @property
    def code(self) -> Code | None:
        """None unless its latest run had pinned code."""
        return Code.of(self._proto.code)

    @property
    def seed(self) -> int:
        """For the program's random choices. The trials of one point differ in it."""
        return self._proto.seed

    @property
    def repeat_of(self) -> int | None:
        """The number of its point's first trial. None for that trial itself."""
        return self._proto.repeat_of or None

    @property
    def estimate(self) -> dict[str, Estimate]:
        """By objective, for its point. Empty while the point has no result."""
        return Estimate.by_metric(self._proto.estimate)

    @property
    def cost(self) -> float:
        """The sum over its runs: seconds times GPUs, or else the study's `cost_metric`."""
        return self._proto.cost

    @property
    def create_time(self) -> datetime:
        return self._proto.create_time.ToDatetime(UTC)

    @property
    def start_time(self) -> datetime | None:
        return self._proto.start_time.ToDatetime(UTC) if self._proto.HasField("start_time") else None

    @property
    def end_time(self) -> datetime | None:
        return self._proto.end_time.ToDatetime(UTC) if self._proto.HasField("end_time") else None

    def _read(self, trial: pb.Trial) -> None:
        if trial.suggested_parameters or self._proto.suggested_parameters:
            self.parameters = decode_map(trial.parameters)
        self._proto = trial
        self.note, self.abandoned = trial.note, trial.abandoned
        self.suggested_parameters = decode_map(trial.suggested_parameters)
        self.state, self.message = TRIAL_STATES[trial.state], trial.message
        self.metrics = dict(sorted(trial.metrics.items()))
        self.step = trial.step if trial.HasField("step") else None
        self.run_number, self.revision, self.client_id = trial.run, trial.revision, trial.client_id
        self.url, self.origin, self.violation = trial.url, trial.origin, trial.violation
        self.tracker_url = trial.tracker_url
        self.parent = trial.parent or None
        self.worker, self.outputs, self.has_job = trial.worker, trial.outputs, trial.has_job


@dataclass(frozen=True, kw_only=True)
class MetricPoint:
    run: int
    metric: str
    step: float
    value: float
    time: datetime


@dataclass(frozen=True, kw_only=True)
class Output:
    """One thing in a trial's output folder."""

    path: str
    kind: str
    """`file`, `folder` or `link`."""
    size: int
    target: str
    update_time: datetime


@dataclass(frozen=True, kw_only=True)
class Curve:
    """One metric of one run, or of the runs up to `run` that resumed each other, thinned."""

    trial: int
    run: int
    steps: list[float]
    values: list[float]
    total: int
    """How many points it has before thinning."""


@dataclass(frozen=True, kw_only=True)
class TensorBoardStatus:
    """The fields of the proto's `StartTensorBoardResponse`."""

    url: str
    forward_command: str
    ready: bool
    message: str


@dataclass(frozen=True, kw_only=True)
class WorkerStatus:
    name: str
    kind: str
    slots: int | None
    used: int
    error: str
    health: str
    last_error: str
    gpus: int
    gpus_used: int


class Completion(NamedTuple):
    changes: list[str]
    """A line for each trial that changed."""
    warnings: list[str]
    status: StudyStatus
    """The study afterwards; in a dry run, as it would be."""


class Preview(NamedTuple):
    parameters: dict[str, Any]
    """A point that a first trial could have."""
    requests: dict[str, Any]
    """By worker, what would be sent to the platform."""


@dataclass(frozen=True, kw_only=True)
class Token:
    """A named token, without its secret."""

    name: str
    role: str
    workers: list[str]
    create_time: datetime
