"""Ranks the points of a study that has repeats by their estimates.

Each point's samples are stored as one row. An estimate is not, since it changes with the noise model: after a change
to any result, the model is fitted again to the leaders' rows, and the Pareto front is rebuilt from them.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from tunery_server.search.estimates import FAILED_REPEATS, LEADERS, TARGET_RUNS
from tunery_server.store import pooled_results
from tunery_server.store import trials as stored_trials
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import PooledResult, StudyRecord, Tier, TrialRecord, TrialState
from tunery_server.studies.results.pooling import Estimator, pool
from tunery_server.studies.results.ranking import Result, non_dominated
from tunery_server.studies.spec import diff
from tunery_server.studies.spec.definition import Definition


class PooledRanking:
    """For one transaction."""

    def __init__(self, tx: Transaction, study: StudyRecord, definitions: Callable[[int], Definition]) -> None:
        self._tx = tx
        self._study = study
        self._definitions = definitions
        self.is_stale = False
        """Whether `refit` is due."""

    @property
    def _definition(self) -> Definition:
        return self._definitions(self._study.revision)

    @property
    def _estimator(self) -> Estimator:
        return Estimator.load(self._study.noise, self._definition.objectives)

    def update(self, trials: Sequence[TrialRecord]) -> Result | None:
        """Takes in all the trials of one point. Returns its result by the present model, if that may be the best."""
        self.is_stale = True
        if (point := self._pool(trials)) is None:
            pooled_results.remove(self._tx, self._study.id, trials[0].first_trial)
            return None
        pooled_results.put(self._tx, self._study.id, [point])
        return None if point.violation else self._estimator.result(point)

    def rebuild(self, trials: Iterable[TrialRecord]) -> None:
        """From all of the study's trials."""
        self.is_stale = True
        ordered = sorted(trials, key=lambda trial: (trial.first_trial, trial.number))
        points = (self._pool(list(own)) for _, own in groupby(ordered, key=lambda trial: trial.first_trial))
        pooled_results.clear(self._tx, self._study.id)
        pooled_results.put(self._tx, self._study.id, filter(None, points))

    def refit(self) -> list[Result]:
        """Sets the study's `noise` and `target_trial`. Returns the results that may be on the Pareto front."""
        objectives, points = self._definition.objectives, self._contenders()
        sampled = points
        if not any(point.count > 1 for point in points):
            # The only repeated points may be some that have dropped out.
            sampled = points + [
                point
                for tier in (Tier.DIVERGED, Tier.VIOLATING)
                for point in pooled_results.in_tier(self._tx, self._study.id, tier, LEADERS)
                if point.count > 1
            ]
        estimator = Estimator.fit([point for point in sampled if not point.is_provisional], len(objectives))
        results = list(map(estimator.result, points))
        winners = (each for each, point in zip(results, points, strict=True) if self._wins(each, point, estimator))
        self._study.noise = estimator.dump(objectives)
        self._study.target_trial = winner.number if (winner := min(winners, default=None)) else 0
        self.is_stale = False
        return results

    def leaders(self) -> list[int]:
        """The trials that stand for the best points: the Pareto set, and then the others by the first objective."""
        results = sorted(map(self._estimator.result, self._contenders()))
        return list(dict.fromkeys(each.number for each in (*non_dominated(results), *results)))

    def _contenders(self) -> list[PooledResult]:
        """Those of the lowest tier that has any. With one objective, only the best of them."""
        limit = LEADERS if len(self._definition.objectives) == 1 else None
        tiers = (Tier.FULL, Tier.PROVISIONAL, Tier.DIVERGED)
        return next(filter(None, (pooled_results.in_tier(self._tx, self._study.id, tier, limit) for tier in tiers)), [])

    def _wins(self, result: Result, point: PooledResult, estimator: Estimator) -> bool:
        """Whether it meets every target, on enough seeds."""
        definition = self._definition
        targets = [
            (loss <= objective.loss(objective.target), model.std == 0)
            for objective, loss, model in zip(definition.objectives, result.losses, estimator.models, strict=True)
            if objective.target is not None
        ]
        if result.provisional or not targets or not all(is_met for is_met, _ in targets):
            return False
        if definition.races:
            is_exact = all(is_exact for _, is_exact in targets)
            return point.count >= TARGET_RUNS or is_exact or self._cannot_repeat(estimator)
        return point.count >= definition.repeats

    def _cannot_repeat(self, estimator: Estimator) -> bool:
        """The race has given up then, so one result is all that a point can show."""
        if self._study.failed < FAILED_REPEATS or any(model.std is not None for model in estimator.models):
            return False
        failed = stored_trials.page(self._tx, self._study.id, [TrialState.FAILED])
        return sum(trial.repeat_of is not None for trial in failed) >= FAILED_REPEATS

    def _pool(self, trials: Sequence[TrialRecord]) -> PooledResult | None:
        return pool(trials, self._definition.objectives, self._definition.bounds, self._is_comparable)

    def _is_comparable(self, one: int, other: int) -> bool:
        return one == other or not diff.affects_results(self._definitions(one).spec, self._definitions(other).spec)
