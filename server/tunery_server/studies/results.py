"""From metric points to a trial's result, and from results to the best trials. All pure."""

import difflib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tunery_server.collectors import Report
from tunery_server.store.points import PointRecord
from tunery_server.store.records import TrialRecord, TrialState

MAX_METRICS = 500


@dataclass(frozen=True, kw_only=True)
class Objective:
    metric: str
    maximize: bool
    use_best: bool
    target: float | None

    def loss(self, value: float) -> float:
        return -value if self.maximize else value

    def best_of(self, *values: float | None) -> float | None:
        """The best finite one."""
        return min((v for v in values if v is not None and math.isfinite(v)), key=self.loss, default=None)


class Series(NamedTuple):
    """What a trial keeps of one metric's points."""

    points: int = 0
    step: float | None = None
    last: float | None = None
    earlier_best: float | None = None
    """Of an objective, before `step`: the point at `step` may yet be replaced, as by a progress bar."""


class Entry(NamedTuple):
    """A trial with a result."""

    provisional: bool
    """It was stopped under `use: last`, and can be the best only while no trial has succeeded."""
    losses: Sequence[float]
    number: int


def series_of(trial: TrialRecord, metric: str) -> Series:
    return Series(*trial.series.get(metric, ()))


def best_so_far(trial: TrialRecord, objective: Objective) -> float | None:
    series = series_of(trial, objective.metric)
    return objective.best_of(series.earlier_best, series.last)


def add_reports(
    trial: TrialRecord, objectives: Sequence[Objective], reports: Iterable[Report]
) -> dict[tuple[str, float], float]:
    """Updates the trial's summary, and returns the points by metric and step. Names past the limit are dropped."""
    by_metric = {objective.metric: objective for objective in objectives}
    summary = dict(trial.series)
    points: dict[tuple[str, float], float] = {}
    for report in reports:
        if report.step is not None:
            trial.step, trial.gave_step = report.step, True
        for metric, value in report.metrics.items():
            objective = by_metric.get(metric)
            if metric not in summary and len(summary) >= MAX_METRICS and not objective:
                continue
            count, last_step, last, earlier_best = summary.get(metric, Series())
            step = trial.step if trial.gave_step and trial.step is not None else float(count + 1)
            if step != last_step:
                count += 1
                earlier_best = objective.best_of(earlier_best, last) if objective else None
            summary[metric] = [count, step, value, earlier_best]
            points[metric, step] = value
            trial.step = step
    trial.series = summary
    if not trial.ended or trial.state == TrialState.STOPPED:
        set_values(trial, objectives, {metric: summary[metric][2] for metric, _ in points})
    return points


def set_values(trial: TrialRecord, objectives: Sequence[Objective], values: Mapping[str, float]) -> None:
    """Takes the latest values; under `use: best`, only where there is no better one."""
    trial.metrics = {**trial.metrics, **values}
    for objective in objectives:
        best = objective.best_of(best_so_far(trial, objective), values.get(objective.metric))
        if objective.use_best and objective.metric in values and best is not None:
            trial.metrics[objective.metric] = best


def retarget(trial: TrialRecord, objectives: Sequence[Objective], logs: Mapping[str, Sequence[PointRecord]]) -> None:
    """Sums a trial's points up again for other objectives, whose points `logs` holds."""
    summary = {metric: series_of(trial, metric)._replace(earlier_best=None) for metric in trial.series}
    for objective in objectives:
        series = summary.get(objective.metric, Series())
        if earlier := [p.value for p in logs[objective.metric] if (p.run, p.step) != (trial.run, series.step)]:
            summary[objective.metric] = series._replace(earlier_best=objective.best_of(*earlier))
    trial.series = {metric: list(series) for metric, series in summary.items()}
    set_values(trial, objectives, {metric: one.last for metric, one in summary.items() if one.last is not None})


def start_afresh(trial: TrialRecord, objectives: Sequence[Objective]) -> None:
    """For a new run. The best value is kept, since a run that resumes from a checkpoint does not repeat it."""
    bests = {o.metric: best for o in objectives if (best := best_so_far(trial, o)) is not None}
    trial.series = {metric: list(Series(earlier_best=best)) for metric, best in bests.items()}
    trial.metrics, trial.step, trial.gave_step = {}, None, False


def disown_points(trial: TrialRecord) -> None:
    """Its points stay in its log, but give it no result, and set no bar for stopping others early."""
    trial.series, trial.step = {}, None


def missing(metrics: Mapping[str, float], objectives: Sequence[Objective]) -> list[str]:
    return [objective.metric for objective in objectives if objective.metric not in metrics]


def seen(metrics: Mapping[str, float], wanted: str) -> str:
    """Lists the metrics that came instead of the wanted one; of many, the most alike."""
    names = sorted(difflib.get_close_matches(wanted, metrics, n=8, cutoff=0))
    if not names:
        return "saw no metrics"
    return "saw: " + ", ".join(names) + (", ..." if len(metrics) > len(names) else "")


def not_finite(metrics: Mapping[str, float], objectives: Sequence[Objective]) -> list[str]:
    return [objective.metric for objective in objectives if not math.isfinite(metrics.get(objective.metric, 0))]


def entry_of(trial: TrialRecord, objectives: Sequence[Objective]) -> Entry | None:
    if trial.state not in (TrialState.SUCCEEDED, TrialState.STOPPED) or missing(trial.metrics, objectives):
        return None
    provisional = trial.state == TrialState.STOPPED and not all(objective.use_best for objective in objectives)
    return Entry(provisional, [o.loss(trial.metrics[o.metric]) for o in objectives], trial.number)


def beats(one: Entry, other: Entry) -> bool:
    """Pareto dominance. Of equal results, the earlier trial wins."""
    if one.provisional != other.provisional:
        return other.provisional
    if list(one.losses) == list(other.losses):
        return one.number < other.number
    return all(mine <= theirs for mine, theirs in zip(one.losses, other.losses, strict=True))


def merge(front: Sequence[Entry], entry: Entry) -> list[Entry]:
    """The best trials once `entry` is among the candidates, best on the first objective first."""
    if any(beats(member, entry) for member in front):
        return list(front)
    return sorted([entry, *(member for member in front if not beats(entry, member))])


def meeting_target(front: Sequence[Entry], objectives: Sequence[Objective]) -> Entry | None:
    targets = [(index, o.loss(o.target)) for index, o in enumerate(objectives) if o.target is not None]
    if not targets:
        return None
    return next((e for e in front if not e.provisional and all(e.losses[i] <= bound for i, bound in targets)), None)
