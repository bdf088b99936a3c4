"""From the trials of one point to its samples, and from those to its estimate. Pure."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tunery_server.search.estimates import LEADERS, Estimate, NoiseModel
from tunery_server.store.records import PooledResult, Tier, TrialRecord, TrialState
from tunery_server.studies.results import constraints, ranking
from tunery_server.studies.results.constraints import Bound
from tunery_server.studies.results.curves import Objective
from tunery_server.studies.results.ranking import Result


def pool(
    trials: Sequence[TrialRecord],
    objectives: Sequence[Objective],
    bounds: Sequence[Bound],
    is_comparable: Callable[[int, int], bool] = lambda *_: True,
) -> PooledResult | None:
    """Of one point's trials, in order. None while it has no result.

    Only those count whose revision `is_comparable` with the newest one's, or a change of code would pass for noise.
    """
    results = {each.number: result for each in trials if (result := ranking.result_of(each, objectives))}
    if not results:
        return None
    full = [each for each in trials if each.number in results and _is_full(each, results[each.number])]
    counted = full or [next(each for each in trials if each.number in results)]
    newest = max(each.revision for each in counted)
    comparable = {revision for revision in {each.revision for each in trials} if is_comparable(revision, newest)}
    counted = [each for each in counted if each.revision in comparable]
    infeasible = [each for each in trials if each.state == TrialState.INFEASIBLE]
    diverged = next((each for each in infeasible if each.revision in comparable or each.revision > newest), None)
    tier = Tier.FULL if full else Tier.PROVISIONAL
    if violation := _violation(counted, bounds):
        tier = Tier.VIOLATING
    elif diverged:
        tier, violation = Tier.DIVERGED, f"its point was infeasible on another seed, in trial {diverged.number}"
    return PooledResult(
        first_trial=trials[0].first_trial,
        trial=counted[0].number,
        tier=tier,
        samples=[
            {each.seed_index: results[each.number].losses[index] for each in counted}
            for index in range(len(objectives))
        ],
        is_provisional=not full,
        violation=violation,
    )


def _is_full(trial: TrialRecord, result: Result) -> bool:
    """A repeat that was cut short would pass for an unlucky seed, even where its best value counts."""
    return not (result.provisional or (trial.repeat_of is not None and trial.is_cut_short))


def _violation(trials: Sequence[TrialRecord], bounds: Sequence[Bound]) -> str:
    metrics = dict(trials[0].metrics)
    for bound in bounds:
        if values := [each.metrics[bound.metric] for each in trials if bound.metric in each.metrics]:
            metrics[bound.metric] = _mean(values)
    broken = constraints.violation(metrics, bounds, stopped=trials[0].state == TrialState.STOPPED)
    return f"over {len(trials)} seeds, {broken}" if broken and len(trials) > 1 else broken


def _mean(values: Sequence[float]) -> float:
    """Exact for equal values, so that a metric which lies on its bound stays there."""
    return values[0] if len(set(values)) == 1 else sum(value / len(values) for value in values)


@dataclass(frozen=True)
class Estimator:
    """A study's noise models, one for each objective."""

    models: Sequence[NoiseModel]

    @classmethod
    def load(cls, stored: Mapping[str, Any], objectives: Sequence[Objective]) -> Self:
        return cls([NoiseModel(**stored.get(objective.metric, {})) for objective in objectives])

    def dump(self, objectives: Sequence[Objective]) -> dict[str, Any]:
        return {each.metric: dataclasses.asdict(model) for each, model in zip(objectives, self.models, strict=True)}

    @classmethod
    def fit(cls, points: Sequence[PooledResult], objectives: int) -> Self:
        """To the best points, and to the best of the repeated ones, which lucky single results may have crowded out."""
        models = []
        for index in range(objectives):
            ranked = sorted((each.samples[index] for each in points), key=lambda losses: _mean([*losses.values()]))
            repeated = [place for place, losses in enumerate(ranked) if len(losses) > 1][:LEADERS]
            leaders = ranked[:LEADERS] + [ranked[place] for place in repeated if place >= LEADERS]
            models.append(_fitted(leaders))
        return cls(models)

    def estimates(self, point: PooledResult) -> list[Estimate]:
        """Of the losses. Empty for a provisional result, which is no sample."""
        return [] if point.is_provisional else list(map(_estimate, self.models, point.samples))

    def result(self, point: PooledResult) -> Result:
        """What the point is ranked by."""
        means = [each.mean for each in self.estimates(point)] or [_mean([*each.values()]) for each in point.samples]
        return Result(point.tier != Tier.FULL, means, point.trial)


def _fitted(leaders: Sequence[Mapping[int, float]]) -> NoiseModel:
    """Losses near the largest float have no variance that a float can hold."""
    try:
        return NoiseModel.fit(leaders)
    except OverflowError:
        return NoiseModel()


def _estimate(model: NoiseModel, samples: Mapping[int, float]) -> Estimate:
    try:
        if math.isfinite((estimate := model.estimate(samples)).mean):
            return estimate
    except OverflowError:
        pass
    return Estimate(_mean([*samples.values()]), None, len(samples))
