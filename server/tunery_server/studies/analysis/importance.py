"""A study's importance for one metric, or why there is none."""

import math
from contextlib import suppress
from dataclasses import dataclass, field

from tunery.errors import InvalidArgumentError
from tunery_server.search import Point
from tunery_server.store.records import TrialState
from tunery_server.studies.analysis.sample import LEAST_RESULTS, Sample
from tunery_server.studies.repository import Repository
from tunery_server.studies.results import deviations, ranking

_WITH_VALUES = (TrialState.SUCCEEDED, TrialState.STOPPED)


@dataclass(frozen=True)
class Importance:
    trials: int
    message: str = ""
    shares: dict[str, float] = field(default_factory=dict)
    r_squared: float | None = None
    certain: list[str] = field(default_factory=list)


def importance(repository: Repository, sample: Sample, metric: str) -> Importance:
    valued = [trial for trial in sample.comparable if trial.state in _WITH_VALUES]
    reported = {name: 0.0 for trial in valued for name in trial.metrics}
    if reported and metric not in reported:
        return Importance(0, f"no trial has a result for `{metric}`; {ranking.seen(reported, metric)}")
    if sample.definition.algorithm.has_parents:
        return Importance(0, "each trial continues another, so its result is not that of its parameters alone")
    finite = [trial for trial in valued if math.isfinite(trial.metrics.get(metric, math.nan))]
    runs: dict[int, tuple[Point, list[float]]] = {}
    for trial in finite:
        with suppress(InvalidArgumentError):
            point = sample.definition.space.admit(deviations.searched(sample.definition.space, trial))
            runs.setdefault(trial.first_trial, (point, []))[1].append(trial.metrics[metric])
    count = sum(len(own) for _, own in runs.values())
    if len(runs) < LEAST_RESULTS:
        inside = " inside the search space as it is now" if count < len(finite) else ""
        need = f"an estimate needs {LEAST_RESULTS} trials with a result for `{metric}`{inside}"
        return Importance(count, f"{need}; the study has {len(runs)}{', besides repeats' * (count > len(runs))}")
    if len({value for _, own in runs.values() for value in own}) == 1:
        return Importance(count, f"every trial has the same `{metric}`")
    results = {number: (point, sum(value / len(own) for value in own)) for number, (point, own) in runs.items()}
    return _fitted(sample, metric, count, results | _of_objective(repository, sample, metric))


def _of_objective(repository: Repository, sample: Sample, metric: str) -> dict[int, tuple[Point, float]]:
    """By its value so far, a trial would seem the worse the sooner it was stopped. An objective has forecasts."""
    for index, objective in enumerate(sample.definition.objectives):
        if objective.metric == metric:
            results = sample.results(sample.observations(repository), index)
            return {each.number: (each.point, objective.loss(each.loss)) for each in results}
    return {}


def _fitted(sample: Sample, metric: str, count: int, results: dict[int, tuple[Point, float]]) -> Importance:
    # SciPy takes a while to load, and most managers are never asked.
    from tunery_server.search.analysis.importance import shares

    found = shares(sample.definition.space, *zip(*results.values(), strict=True))
    if found.by_parameter:
        return Importance(count, "", found.by_parameter, found.r_squared, found.certain)
    fit = "" if found.r_squared is None else f": the model does not predict held-out trials (R² {found.r_squared:z.2f})"
    return Importance(count, f"no parameter accounts for the differences in `{metric}`{fit}", {}, found.r_squared)
