"""Decides which acquisition function `gp` maximises next, and in which region.

- While no result is feasible: the probability of feasibility, over the whole space.
- With several objectives: the hypervolume improvement, over the whole space.
- Otherwise the expected improvement, by turns: over the whole space, in the trust region, and, while the model predicts
  poorly, among a few random points. See `_Move`.
- In a conditional space, up to two of those three turns go to a rival branch. See `branches`.

Each is weighted by the user's prior, and under a cost budget by the predicted cost. Trials without a result, whether
pending or failed, are fantasized, so that the search does not return to them.
"""

import enum
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from tunery_server.search.algorithms.gp.acquisition import (
    Acquisition,
    constrained,
    log_ei,
    log_probability_of_feasibility,
)
from tunery_server.search.algorithms.gp.branches import Branch, rival_branch
from tunery_server.search.algorithms.gp.hypervolume import log_hypervolume_improvement, non_dominated
from tunery_server.search.algorithms.gp.models import FittedModels
from tunery_server.search.algorithms.gp.optimizer import SearchRegion, optimize_acquisition, rank_sample
from tunery_server.search.algorithms.gp.trust_region import trust_region
from tunery_server.search.algorithms.gp.user_prior import UserPrior
from tunery_server.search.history import Observation
from tunery_server.search.space.points import Point
from tunery_server.search.space.space import Space
from tunery_server.search.space.unit_cube import Array, UnitCube
from tunery_server.search.surrogate.failure_classifier import FailureClassifier
from tunery_server.search.surrogate.gaussian_process import GaussianProcess

_MOST_FANTASIES = 128
_STARTS = 5
_SPACING = 0.1
"""The least distance to a pending trial, as a share of the search region's radii."""
_LEAST_STEP = 1e-3
"""The least distance to a trial that has ended. No training is worth so small a change."""
_POOR_MODEL = 0.5
"""A model that explains less than this share of the variance."""
_STALL = 2
"""After so many results with no gain, a poor model is trusted less."""
_RANDOM_POINTS = 8
_OWN_MODEL = 4
"""With so many results, a branch is modelled by itself."""

_Step = tuple[Acquisition, SearchRegion | None]
"""With no region, the acquisition function only picks among a few random points."""


class _Move(enum.Enum):
    GLOBAL = enum.auto()
    LOCAL = enum.auto()
    """Only where some parameter is continuous. Among a few levels, a trust region holds next to nothing."""
    RANDOM = enum.auto()
    """On a plateau the best of a model's guesses lies in a corner, or beside the best point, and teaches little."""


class Policy:
    """Keeps its models until the results change, so a batch takes one fit. Not thread-safe."""

    def __init__(self, space: Space, earlier: Sequence[Sequence[Observation]]) -> None:
        self._cube, self.earlier = UnitCube(space), earlier
        self._transfer = [FittedModels(self._cube, study).transfer_features() for study in earlier if len(study) > 1]
        self._prior = UserPrior(self._cube)
        self._results: Sequence[Observation] = ()
        self._failure_training_set: Sequence[Observation] = ()
        self._classifier: FailureClassifier | None = None

    def update(self, results: Sequence[Observation], failure_training_set: Sequence[Observation]) -> None:
        if results != self._results:
            self._results, self._models = results, FittedModels(self._cube, results, self._transfer)
        if failure_training_set != self._failure_training_set:
            self._classifier = FailureClassifier(self._cube, failure_training_set) if failure_training_set else None
            self._failure_training_set = failure_training_set
        failures = self._cube.encode([trial.point for trial in failure_training_set if trial.failed])
        self._tried = np.vstack([self._models.rows, failures])

    def candidates(
        self, trials: Sequence[Observation], number: int, seed: int, cost_power: float = 0
    ) -> Iterator[Point]:
        """For trial `number`, the most promising first. They may be taken already.

        The acquisition function is divided by the predicted cost to the power `cost_power`.
        """
        cube, rng = self._cube, np.random.default_rng(seed)
        pending = cube.encode([trial.point for trial in trials if trial.pending][-_MOST_FANTASIES:])
        fantasies = cube.encode([trial.point for trial in trials if trial.losses is None][-_MOST_FANTASIES:])
        steps: Iterable[_Step]
        if not self._models.feasible.any():
            steps = [self._feasibility_step(fantasies)]
        elif len(self._models.objectives) > 1:
            steps = [self._hypervolume_step(pending, fantasies, rng)]
        else:
            if number % 3 < 2 and (rival := rival_branch(cube.space, self._results, trials)):
                yield from self._within(rival).candidates(trials, number, seed, cost_power)
            steps = self._expected_improvement_steps(pending, fantasies, number)
        prior_power = self._prior.weight(trials)
        for plain, region in steps:
            acquisition = partial(self._weighted, plain, prior_power, cost_power)
            penalty = partial(self._penalty, pending, region or self._whole_space(pending))
            if region:
                allowed, penalised = optimize_acquisition(cube, acquisition, penalty, region, rng)
            else:
                allowed, penalised = rank_sample(cube, acquisition, penalty, _RANDOM_POINTS, rng)
            yield from map(cube.decode, allowed)
        yield from map(cube.decode, penalised)

    def _within(self, branch: Branch) -> "Policy":
        space = self._cube.space
        policy = Policy(space.fixing({**space.fixed, **branch.parents}), self.earlier)
        has_own_model = len(branch.results) >= _OWN_MODEL and len({trial.losses for trial in branch.results}) > 1
        policy.update(branch.results if has_own_model else self._results, self._failure_training_set)
        return policy

    def _weighted(self, acquisition: Acquisition, prior_power: float, cost_power: float, rows: Array) -> Array:
        values = acquisition(rows)
        if prior_power:
            values = values + prior_power * self._prior.log_density(rows)
        if cost_power and self._models.log_cost:
            values = values - cost_power * self._models.log_cost.mean(rows)
        return values

    def _feasibility_step(self, fantasies: Array) -> _Step:
        models = self._models
        region = self._whole_space(models.rows[models.ranked[:_STARTS]])
        if not models.constraints:
            # No trial has reported a constrained metric, so only the objective can lead.
            return log_ei(models.objectives[0].fantasize(fantasies), 0), region
        constraints = [model.fantasize(fantasies) for model in models.constraints]
        return partial(log_probability_of_feasibility, constraints), region

    def _hypervolume_step(self, pending: Array, fantasies: Array, rng: np.random.Generator) -> _Step:
        models = self._models
        rows = np.vstack([models.rows[models.feasible], pending])
        known = np.column_stack([model.mean(rows) for model in models.objectives])
        fantasized = [model.fantasize(fantasies) for model in models.objectives]
        acquisition = constrained(log_hypervolume_improvement(fantasized, known, rng), models.constraints)
        return acquisition, self._whole_space(rng.permutation(rows[non_dominated(known)]))

    def _expected_improvement_steps(self, pending: Array, fantasies: Array, number: int) -> Iterator[_Step]:
        """A global step comes last, for when no point of another will do."""
        models, global_model = self._models, self._models.objectives[0]
        if len(pending) and models.constraints:
            pending = pending[log_probability_of_feasibility(models.constraints, pending) > np.log(0.5)]

        def improvement_over(incumbent: Array, model: GaussianProcess) -> Acquisition:
            best_mean = model.mean(np.vstack([incumbent, pending])).min()
            return constrained(log_ei(model.fantasize(fantasies), best_mean), models.constraints)

        # The incumbent has the lowest posterior mean, since the lowest result may be luck.
        feasible = models.ranked[models.feasible[models.ranked]][:100]
        # Measured against one that fixed values put out of reach, only the most uncertain point would promise a gain.
        reachable = self._cube.with_fixed(models.rows)
        order = feasible[np.argsort(global_model.mean(reachable[feasible]))]
        incumbent = reachable[order[0]]
        move = self._move(number)
        if move is _Move.RANDOM:
            yield improvement_over(incumbent, global_model), None
        elif move is _Move.LOCAL:
            model, centre = global_model, incumbent
            if models.has_local_models():
                model = models.local_model(order[0])
                # The local model also holds infeasible rows, so under constraints it cannot choose the centre.
                nearby = self._cube.with_fixed(model.rows)
                centre = incumbent if models.constraints else nearby[model.mean(nearby).argmin()]
            region = trust_region(self._cube, centre, models.rows, models.lengthscales, 2 * models.flat_radius)
            yield improvement_over(centre, model), region
        yield improvement_over(incumbent, global_model), self._whole_space(reachable[order[:_STARTS]])

    def _move(self, number: int) -> _Move:
        models, turn = self._models, number % 3
        if turn == 1 and models.stall >= _STALL and models.objectives[0].explained_share < _POOR_MODEL:
            return _Move.RANDOM
        return _Move.LOCAL if turn and self._cube.smooth.any() else _Move.GLOBAL

    def _whole_space(self, starts: Array) -> SearchRegion:
        return SearchRegion(starts, np.minimum(self._models.lengthscales, 0.5))

    def _penalty(self, pending: Array, region: SearchRegion, rows: Array) -> Array:
        """Above 0 for a row that is likely to fail, lies next to another trial, or breaks a rule."""
        cube, penalties = self._cube, np.zeros(len(rows))
        if self._classifier is not None:
            penalties += np.maximum(self._classifier.excess_risk(rows), 0)
        if len(pending):
            # A model that is sure of itself would put a whole batch on one spot.
            scale = np.where(cube.categorical, 1, 1 / (_SPACING * region.radii))
            penalties += 1e-3 * np.maximum(1 - cdist(rows * scale, pending * scale).min(1), 0)
        if cube.smooth.any():
            radius = max(self._models.flat_radius * np.sqrt(cube.smooth.sum()), _LEAST_STEP)
            scale = np.where(cube.smooth, 1 / radius, 1 / _LEAST_STEP)
            penalties += 1e-3 * np.maximum(1 - cdist(rows * scale, self._tried * scale).min(1), 0)
        if cube.space.rules:
            penalties += cube.breaks_rules(rows)
        return penalties
