"""What the manager said at one moment, as plain Python values."""

import enum
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from tunery.v1 import resources_pb2 as pb
from tunery.v1.spec_pb2 import StudySpec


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
    best_trial: int | None
    algorithm: str
    algorithm_reason: str
    revision: int
    driver: str
    needs_driver: bool
    jobs: int
    source: str
    create_time: datetime
    update_time: datetime
    active_time: float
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
            best_trial=study.best_trial or None,
            algorithm=study.algorithm,
            algorithm_reason=study.algorithm_reason,
            revision=study.revision,
            driver=study.driver,
            needs_driver=study.needs_driver,
            jobs=study.jobs,
            source=study.source,
            create_time=study.create_time.ToDatetime(UTC),
            update_time=study.update_time.ToDatetime(UTC),
            active_time=study.active_time.ToNanoseconds() / 1e9,
            spec=study.spec,
        )

    @property
    def objectives(self) -> list[str]:
        """The names of the metrics that are optimised."""
        return [objective.metric for objective in self.spec.objectives]


@dataclass(frozen=True, kw_only=True)
class MetricPoint:
    run: int
    metric: str
    step: float
    value: float
    time: datetime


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


class Preview(NamedTuple):
    parameters: dict[str, Any]
    """A point that a first trial could have."""
    requests: dict[str, Any]
    """By worker, what would be sent to the platform."""
