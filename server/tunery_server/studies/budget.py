"""Which limit a study has reached, if any. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass

from tunery.studyfile.durations import format_duration
from tunery_server.store.records import STOP, StudyRecord, TrialRecord
from tunery_server.studies.spec.definition import Definition

FAILURES_BEFORE_ANY_RESULT = 5
FAILURES_IN_A_ROW = 20
RESULTS_WITHOUT_COST = 3
REACHED_TARGET = "reached the target"
_NO_COST = "max_cost cannot be kept"


@dataclass(frozen=True)
class Limit:
    name: str
    reason: str

    @property
    def stops_trials(self) -> bool:
        """Under the other limits, trials that have started may finish."""
        return self.name in ("target", "max_duration")

    @property
    def holds_queue(self) -> bool:
        """Under the other limits, trials that exist and wait are still run."""
        return self.stops_trials or self.name in ("max_failed", "max_cost", STOP)

    @property
    def fails_study(self) -> bool:
        return self.name == "max_failed" or self.reason.startswith(_NO_COST)


def reached(study: StudyRecord, definition: Definition, now: float, winner: int | None) -> Limit | None:
    """While there is one, the study gets no new trial. `winner` is the best trial that meets every target."""
    budget = definition.spec.budget
    if study.ending:
        return Limit(**study.ending)
    if winner:
        return Limit("target", f"trial {winner} {REACHED_TARGET}")
    if definition.max_duration and study.active_time_at(now) >= definition.max_duration:
        return Limit("max_duration", f"reached max_duration ({format_duration(definition.max_duration)})")
    if failures := _too_many_failures(study, definition):
        return Limit("max_failed", f"{failures}; the last: {study.last_failure}")
    if spent := _too_costly(study, definition, now):
        return Limit("max_cost", spent)
    if room(study, definition) == 0:
        left = budget.max_trials - study.spent
        rest = f", with {_trials(left)} unused, as a new point needs {definition.repeats}" if left > 0 else ""
        return Limit("max_trials", f"reached max_trials ({budget.max_trials}){rest}")
    if budget.patience and study.gainless_streak >= budget.patience:
        return Limit("patience", f"reached patience: no gain in {_trials(study.gainless_streak)}")
    if study.exhausted:
        if definition.spec.algorithm.service and study.sweep != definition.space.size:
            return Limit("exhausted", f"`{definition.algorithm.name}` has no more points")
        return Limit("exhausted", "the search space is exhausted: every point has been tried")
    return None


def deadlines(study: StudyRecord, definition: Definition) -> Iterator[float]:
    """The times at which a limit is reached if nothing else happens, where that would change anything."""
    if study.ended or study.ending:
        return
    limit = Limit(study.limit_reached, "")
    if definition.max_duration and study.clock_start is not None and not limit.stops_trials:
        yield study.clock_start + definition.max_duration - study.active_time
    if (most := definition.spec.budget.max_cost) and study.cost_rate and not limit.holds_queue:
        yield study.update_time + (most - study.cost) / study.cost_rate


def room(study: StudyRecord, definition: Definition) -> int | None:
    """How many new points `max_trials` leaves room for, each with its repeats. None for any number."""
    most = definition.spec.budget.max_trials
    return max(0, most - study.spent) // definition.repeats if most else None


def why_failed(trial: TrialRecord) -> str:
    return trial.message or trial.note or "no reason was given"


def _too_many_failures(study: StudyRecord, definition: Definition) -> str:
    budget = definition.spec.budget
    if budget.HasField("max_failed"):
        if (failed := study.failed - study.failed_outside) >= max(budget.max_failed, 1):
            return f"reached max_failed: {_trials(failed)} failed"
    elif definition.launch and study.failure_streak >= (
        FAILURES_IN_A_ROW if study.has_result else FAILURES_BEFORE_ANY_RESULT
    ):
        return f"reached the default max_failed: {study.failure_streak} trials failed in a row"
    return ""


def _too_costly(study: StudyRecord, definition: Definition, now: float) -> str:
    most, metric = definition.spec.budget.max_cost, definition.cost_metric
    # Ten costs of 0.1 add up to a little less than 1.
    if most and study.cost_at(now) >= most * (1 - 1e-12):
        return f"reached max_cost ({f'{most:.15g} {metric}' if metric else format_duration(most)})"
    if most and metric and study.succeeded >= RESULTS_WITHOUT_COST and not study.cost:
        return (
            f"{_NO_COST}: {study.succeeded} trials have succeeded, and none has reported `{metric}` above 0; "
            "have the program report it, or change budget.cost_metric"
        )
    return ""


def _trials(count: int) -> str:
    return "1 trial" if count == 1 else f"{count} trials"
