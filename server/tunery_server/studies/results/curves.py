"""Sums a trial's points up as they come, and gives each metric's value so far. Pure."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from tunery.program import MAX_METRICS
from tunery_server.collectors import Report
from tunery_server.collectors.report import SUMMARY, Finality, quoted
from tunery_server.store.points import PointKey, PointValue, Tail
from tunery_server.store.records import TrialRecord, TrialState
from tunery_server.studies.results.resumption import Resumption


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


@dataclass(slots=True)
class Series:
    """What a trial keeps of one metric's points. Only objectives and constraints have more than the first three."""

    points: int = 0
    step: float | None = None
    last: float | None = None
    earlier_best: float | None = None
    """Before `step`: the point at `step` may yet be replaced."""
    inherited_best: float | None = None
    """Of earlier runs, where it is not known whether they were carried on."""
    stated: float | None = None
    """The result that the trial was completed with, which is no point."""
    line: str = ""
    earlier_best_line: str = ""
    unit: str = ""
    earlier_units: dict[str, float] = field(default_factory=dict)
    """By each unit that was printed before `step`, its largest value."""
    settled: tuple[float, str] | None = None
    """While `last` is a running value in mid-epoch: the step before's value, and its line."""
    is_replaced: bool = False
    """Whether the program prints it several times a step."""
    unjudged_since: tuple[int, float | None] | None = None
    """While its latest point waits to be judged: the count and the step before that."""
    restart: int = 0
    position: float | None = None
    before_restart: int = 0
    """How many points came before the program last started over."""
    before_training: int = 0
    """How many points belong to earlier trainings, such as other folds, which a stopping rule leaves out."""
    training_best: float | None = None
    """As `earlier_best`, but of the present training alone."""
    fold: int | None = None
    folds: dict[str, tuple[float, float | None]] = field(default_factory=dict)
    """By fold, its last value and its best before that."""

    @classmethod
    def load(cls, stored: Sequence[Any]) -> Self:
        return cls(*stored[:4], **stored[4]) if len(stored) > 4 else cls(*stored)

    def dump(self) -> list[Any]:
        rare = {name: value for name, default in _RARE_FIELDS if (value := getattr(self, name)) != default}
        return [self.points, self.step, self.last, self.earlier_best, *([rare] if rare else [])]

    @property
    def averaged_folds(self) -> list[tuple[float, float | None]]:
        """Those whose mean is its value. The program's own summary of them takes their place."""
        if self.fold == SUMMARY:
            return [self.folds[str(SUMMARY)]]
        folds = [values for fold, values in self.folds.items() if fold != str(SUMMARY)]
        return folds if len(folds) > 1 else []

    @property
    def has_one_point_a_fold(self) -> bool:
        return self.points > 1 and self.points == len(self.averaged_folds)

    def value(self, objective: Objective | None) -> float | None:
        def chosen(last: float | None, *others: float | None) -> float | None:
            best = objective.best_of(last, *others) if objective and objective.use_best else None
            return last if best is None else best

        if self.stated is not None:
            return chosen(self.stated, self.last, self.earlier_best)
        if folds := self.averaged_folds:
            return sum((chosen(*values) or 0) / len(folds) for values in folds)
        return None if self.last is None else chosen(self.last, self.earlier_best)


_RARE_FIELDS = [(each.name, getattr(Series(), each.name)) for each in dataclasses.fields(Series)[4:]]


def series_of(trial: TrialRecord, metric: str) -> Series:
    return Series.load(trial.series.get(metric, ()))


class Curves:
    """Takes a batch of reports into a trial. Its record has them only after `save`."""

    def __init__(self, trial: TrialRecord, objectives: Sequence[Objective], wanted: Iterable[str]) -> None:
        self._trial = trial
        self._objectives = {objective.metric: objective for objective in objectives}
        self._wanted = {metric: series_of(trial, metric) for metric in wanted}
        self._stored = dict(trial.series)
        self.reported: set[str] = set()
        self.points: dict[PointKey, PointValue] = {}
        """Those that are new, for the caller to store and clear."""

    def __getitem__(self, wanted: str) -> Series:
        return self._wanted[wanted]

    def __contains__(self, metric: str) -> bool:
        return metric in self._stored

    def discard(self, metric: str) -> None:
        self.points = {key: value for key, value in self.points.items() if key[0] != metric}
        self._stored.pop(metric, None)
        if old := self._wanted.get(metric):
            self._wanted[metric] = Series(earlier_best=old.inherited_best, inherited_best=old.inherited_best)

    def rewind(self, metric: str, count: int, tail: Tail | None) -> None:
        """After the curve's last `count` points were removed, which has left this."""
        if tail is None:
            self.discard(metric)
        elif (series := self._wanted.get(metric)) is None:
            self._stored[metric] = [self._stored[metric][0] - count, tail.step, tail.value]
        else:
            objective = self._objectives.get(metric)
            best = objective.best_of(tail.lowest, tail.highest, series.inherited_best) if objective else None
            if best != series.earlier_best:
                series.earlier_best, series.earlier_best_line = best, ""
            series.points -= count
            series.step, series.last, series.restart, series.position = tail[:4]
            series.line, series.settled, series.unjudged_since = "", None, None
            series.before_restart = min(series.before_restart, series.points)
            series.before_training = min(series.before_training, series.points)

    def step_for(self, report: Report, metric: str) -> float:
        """The step at which `add` would put the report's value."""
        if report.step is not None:
            return report.step
        if self._trial.gave_step and self._trial.step is not None:
            return self._trial.step
        series = self._wanted.get(metric)
        return float((series.points if series else self._stored.get(metric, (0,))[0]) + 1)

    def add(self, report: Report) -> None:
        """Names past the limit are dropped."""
        trial, stored = self._trial, self._stored
        if report.step is not None:
            trial.step, trial.gave_step = report.step, True
        restart, position = report.place or (0, None)
        for metric, value in report.metrics.items():
            series = self._wanted.get(metric)
            if not series and metric not in stored and len(stored) >= MAX_METRICS:
                continue
            count, last_step = (series.points, series.step) if series else stored.get(metric, (0, None))[:2]
            trial.step = step = self.step_for(report, metric)
            if series:
                self._extend(series, metric, step, report)
                stored.setdefault(metric, [])
            else:
                stored[metric] = [count + (step != last_step), step, value]
            self.points[metric, step] = (value, restart, series.position if series else position)
            self.reported.add(metric)

    def save(self) -> None:
        trial = self._trial
        for metric, series in self._wanted.items():
            if metric in self._stored:
                self._stored[metric] = series.dump()
        trial.series = self._stored
        if not trial.ended or trial.state == TrialState.STOPPED:
            values = {metric: self._value(metric) for metric in self._stored if metric in self.reported}
            trial.metrics = {**trial.metrics, **{name: value for name, value in values.items() if value is not None}}

    def _value(self, metric: str) -> float | None:
        if series := self._wanted.get(metric):
            return series.value(self._objectives.get(metric))
        return float(self._stored[metric][2])

    def _extend(self, series: Series, metric: str, step: float, report: Report) -> None:
        objective, value, place = self._objectives.get(metric), report.metrics[metric], report.place
        if report.fold is not None and not series.folds and series.last is not None:
            series.folds = {"0": (series.last, series.earlier_best)}  # It was not yet known to be one of several.
        _, fold_best = earlier = series.folds.get(str(report.fold), (None, None))
        if step == series.step:
            series.is_replaced |= bool(report.line) and value != series.last
        else:
            fold_best = objective.best_of(*earlier) if objective else None
            series.settled = None if series.last is None else (series.last, series.line)
            _settle_last(series, objective)
            if (restart := place.restart if place else 0) != series.restart:
                # A metric with one point to a restart is measured once an epoch, and its training goes on.
                if report.fold != series.fold or series.points - series.before_restart > 1:
                    series.before_training, series.training_best = series.points, None
                series.restart, series.before_restart = restart, series.points
            series.points += 1
        if report.finality != Finality.RUNNING or report.step is None:
            series.settled = None
        series.step, series.last, series.stated, series.fold = step, value, None, report.fold
        series.position = place and (series.points - series.before_restart if report.step is None else place.position)
        series.unit = report.units.get(metric, "")
        series.line = report.line and quoted(report.line, metric)
        if report.fold is not None:
            series.folds = {**series.folds, str(report.fold): (value, fold_best)}


def _settle_last(series: Series, objective: Objective | None) -> None:
    if (last := series.last) is None:
        return
    if series.line and abs(last) > abs(series.earlier_units.get(series.unit, 0)):
        series.earlier_units = {**series.earlier_units, series.unit: last}
    if objective and math.isfinite(last):
        if series.earlier_best is None or objective.loss(last) < objective.loss(series.earlier_best):
            series.earlier_best, series.earlier_best_line = last, series.line
        if series.before_training:
            series.training_best = objective.best_of(series.training_best, last)


def set_values(trial: TrialRecord, objectives: Sequence[Objective], values: Mapping[str, float]) -> None:
    """Takes a result that is stated, and is no point; under `use: best`, only where there is no better one."""
    trial.metrics = {**trial.metrics, **values}
    for objective in objectives:
        if objective.metric in values and objective.metric in trial.series:
            series = series_of(trial, objective.metric)
            series.stated = values[objective.metric]
            _update(trial, objective, series)


def drop_running_values(trial: TrialRecord, objectives: Sequence[Objective]) -> None:
    """For a trial that was cut off. One batch's value says little, so the last whole step's counts."""
    for objective in objectives:
        if (series := series_of(trial, objective.metric)).settled:
            (series.last, series.line), series.settled = series.settled, None
            _update(trial, objective, series)


def change_use(trial: TrialRecord, old: Sequence[Objective], new: Sequence[Objective]) -> None:
    """For the same objectives, of which another point is now the result."""
    for before, objective in zip(old, new, strict=True):
        metric = objective.metric
        if metric in trial.series and metric in trial.metrics:
            series = series_of(trial, metric)
            if repr(series.value(before)) != repr(trial.metrics[metric]):
                series.stated = trial.metrics[metric]
            _update(trial, objective, series)


def retarget(
    trial: TrialRecord, objectives: Sequence[Objective], logs: Mapping[str, Sequence[tuple[float, float]]]
) -> None:
    """Sums a trial's points up again for other objectives, whose steps and values `logs` holds."""
    summary = {metric: series_of(trial, metric) for metric in trial.series}
    trial.series = {metric: [each.points, each.step, each.last] for metric, each in summary.items()}
    trial.metrics = {**trial.metrics, **{name: each.last for name, each in summary.items() if each.last is not None}}
    for objective in objectives:
        series = series_of(trial, objective.metric)
        if values := [value for step, value in logs[objective.metric] if step != series.step]:
            series.earlier_best = objective.best_of(*values)
            _update(trial, objective, series)


def _update(trial: TrialRecord, objective: Objective, series: Series) -> None:
    trial.series = {**trial.series, objective.metric: series.dump()}
    if (value := series.value(objective)) is not None:
        trial.metrics = {**trial.metrics, objective.metric: value}


def carry_over(trial: TrialRecord, cost_metric: str) -> None:
    """Before a new run. The trial keeps its curve and its values, until that run is seen to have started over."""
    state = Resumption.of(trial)
    trial.timed_out, trial.resumed_seconds = False, 0
    if trial.step is None:
        forget(trial)
        state = Resumption(losses=state.losses)
    else:
        trial.curve_run, state = trial.curve_key, state.for_next_run()
        trial.metrics = {name: value for name, value in trial.metrics.items() if name != cost_metric}
    state.save(trial)


def forget(trial: TrialRecord) -> None:
    """Its points stay in its log, but its next run has no curve to carry on."""
    trial.series, trial.metrics, trial.step, trial.gave_step = {}, {}, None, False
    trial.curve_run, trial.resumption = None, {}


def inherit_best(trial: TrialRecord, earlier: TrialRecord, objectives: Sequence[Objective]) -> None:
    """For a run that may have resumed from a checkpoint, and then does not repeat the best value.

    What a failed run left is no result, and is no longer among the `metrics`.
    """
    for objective in (each for each in objectives if each.metric in earlier.metrics):
        old, series = series_of(earlier, objective.metric), series_of(trial, objective.metric)
        if (best := objective.best_of(old.earlier_best, old.last)) is not None:
            series.earlier_best, series.inherited_best = objective.best_of(series.earlier_best, best), best
            _update(trial, objective, series)


def furthest_step(trial: TrialRecord) -> float:
    """Of any metric, since one may be counted by the epoch and another by the batch. One point may be a setting."""
    every = (series_of(trial, metric) for metric in trial.series)
    steps = (trial.step, *(series.step for series in every if series.points > 1))
    return max((step for step in steps if step is not None), default=0)


def leading_metric(trial: TrialRecord, objectives: Sequence[Objective]) -> str:
    """The one that best shows its progress: an objective that has a curve, or else the one with the most points."""
    with_curve = (each.metric for each in objectives if series_of(trial, each.metric).points > 1)
    return next(with_curve, None) or max(trial.series, key=lambda metric: trial.series[metric][0], default="")


def disown_points(trial: TrialRecord) -> None:
    """Its points stay in its log, but give it no result, and set no bar for stopping others early."""
    trial.series, trial.step = {}, None


def result_lines(trial: TrialRecord, objectives: Sequence[Objective]) -> dict[str, str]:
    """By objective, the line that its value was read from; of a mean, the last fold's."""
    lines = {}
    for objective in objectives:
        series = series_of(trial, objective.metric)
        is_earlier = objective.use_best and not series.averaged_folds and series.value(objective) != series.last
        if series.stated is None and (line := series.earlier_best_line if is_earlier else series.line):
            lines[objective.metric] = line
    return lines


def about_folds(trial: TrialRecord, objectives: Sequence[Objective]) -> str:
    """For a trial's message."""
    counts = {objective.metric: len(series_of(trial, objective.metric).averaged_folds) for objective in objectives}
    return "; ".join(f"`{metric}` is the mean of {count} folds" for metric, count in counts.items() if count > 1)
