"""What a notifier is told: the facts of a study at one moment, as the outbox stores them."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from tunery_server.store import pooled_results, trials
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import StudyRecord, TrialState
from tunery_server.studies.results.pooling import Estimator
from tunery_server.studies.spec.definition import Definition

STUCK = "stuck"


@dataclass(frozen=True)
class Result:
    """The best trial's, on one objective. It has an `error` where it is an estimate over noisy runs."""

    metric: str
    mean: float
    error: float | None = None
    count: int = 1


@dataclass(frozen=True, kw_only=True)
class Event:
    study: str
    kind: str
    """The state in which the study ended, or `STUCK`."""
    reason: str
    time: float
    idle_seconds: float = 0
    counts: dict[str, int] = field(default_factory=dict)
    """By the trials' states."""
    best_trial: int = 0
    results: Sequence[Result] = ()
    parameters: dict[str, Any] = field(default_factory=dict)

    def dump(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def load(cls, stored: dict[str, Any]) -> Self:
        return replace(cls(**stored), results=[Result(**each) for each in stored["results"]])


def describe(tx: Transaction, study: StudyRecord, definition: Definition, now: float) -> Event:
    """The study as it is stored, in its present state."""
    best = trials.find(tx, study.id, study.best_trial) if study.best_trial else None
    objectives, results = definition.objectives, []
    if best:
        point = pooled_results.find(tx, study.id, [best.first_trial]).get(best.first_trial)
        estimates = Estimator.load(study.noise, objectives).estimates(point) if point else []
        results = [
            Result(objective.metric, objective.loss(each.mean), each.error, each.count)
            for objective, each in zip(objectives, estimates, strict=False)
        ] or [Result(each.metric, best.metrics[each.metric]) for each in objectives if each.metric in best.metrics]
    return Event(
        study=definition.spec.name,
        kind=str(study.state),
        reason=study.message,
        time=now,
        counts={state.value: getattr(study, state) for state in TrialState},
        best_trial=study.best_trial,
        results=results,
        parameters=best.parameters if best else {},
    )
