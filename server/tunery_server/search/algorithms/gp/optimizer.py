"""Maximises an acquisition function: random candidates, a few rounds of stochastic local search, and then L-BFGS-B."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from tunery_server.search.algorithms.gp.acquisition import Acquisition
from tunery_server.search.space.unit_cube import Array, UnitCube

_PENALTY = -1e15
_LOCAL_CANDIDATES = 200
_UNIFORM_CANDIDATES = 100
_ELITES = 6
_OFFSPRING = 60
_LINE_SEARCH_POINTS = 16
_FINITE_DIFFERENCE = 1e-5


@dataclass(frozen=True)
class SearchRegion:
    """A box in the unit cube; by default, all of it."""

    starts: Array
    """Good rows, the best first."""
    radii: Array
    """For each column, the size of the largest random step."""
    low: Array | float = 0.0
    high: Array | float = 1.0

    @property
    def is_global(self) -> bool:
        return isinstance(self.low, float)


def optimize_acquisition(
    cube: UnitCube,
    acquisition: Acquisition,
    penalty: Callable[[Array], Array],
    region: SearchRegion,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """Every row that it evaluated: those with no `penalty`, the best first; and the rest, the least penalised first."""
    rows, scores = np.empty((0, cube.width)), np.empty(0)

    def evaluate(candidates: Array) -> None:
        nonlocal rows, scores
        candidates = cube.project(np.where(cube.categorical, candidates, np.clip(candidates, region.low, region.high)))
        penalties = penalty(candidates)
        new_scores = np.where(penalties > 0, _PENALTY * (1 + penalties), acquisition(candidates))
        rows, scores = np.vstack([rows, candidates]), np.append(scores, new_scores)

    def perturb(centres: Array, least_step: float, most_step: float, mutation_rates: Array) -> Array:
        log_uniform = np.exp(rng.uniform(np.log(least_step), np.log(most_step), (len(centres), 1)))
        return cube.perturb(centres, region.radii * log_uniform, rng, mutation_rates)

    starts = region.starts[(rng.geometric(0.5, _LOCAL_CANDIDATES) - 1) % len(region.starts)]
    local = perturb(starts, 0.01, 1, rng.random((_LOCAL_CANDIDATES, 1)))
    evaluate(np.vstack([local, cube.sample(_UNIFORM_CANDIDATES, rng)]) if region.is_global else local)

    for _ in range(2 if cube.smooth.all() else 4):
        elites = rows[np.argsort(-scores)[:_ELITES]]
        parents = elites[rng.integers(_ELITES, size=_OFFSPRING)]
        evaluate(perturb(parents, 0.02, 0.5, rng.random((_OFFSPRING, 1)) ** 2))

    start = rows[scores.argmax()]
    end = _gradient_ascent(cube, acquisition, start, region)
    # The gradient knows of no penalty. If it leads into one, the best row without lies on the way there.
    count = _LINE_SEARCH_POINTS if penalty(end[None])[0] > 0 else 1
    evaluate(start + np.linspace(1, 0, count, endpoint=False)[:, None] * (end - start))

    order = np.argsort(-scores, kind="stable")
    is_allowed = scores[order] > _PENALTY
    return rows[order[is_allowed]], rows[order[~is_allowed]]


def rank_sample(
    cube: UnitCube, acquisition: Acquisition, penalty: Callable[[Array], Array], count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """As `optimize_acquisition`, but of `count` random rows alone."""
    rows = cube.sample(count, rng)
    rows = rows[np.argsort(-acquisition(rows))]
    is_allowed = penalty(rows) <= 0
    return rows[is_allowed], rows[~is_allowed]


def _gradient_ascent(cube: UnitCube, acquisition: Acquisition, start: Array, region: SearchRegion) -> Array:
    """L-BFGS-B on the smooth, active columns."""
    free = np.flatnonzero(cube.smooth & cube.active(start[None])[0])
    if not len(free):
        return start
    steps = 0.3 * region.radii[free]

    def loss(scaled: Array) -> tuple[float, Array]:
        # A few more rows cost next to nothing, so the gradient is taken by finite differences.
        probes = np.tile(start, (len(free) + 1, 1))
        probes[:, free] = scaled * steps
        probes[np.arange(1, len(probes)), free] += _FINITE_DIFFERENCE * steps
        losses = -acquisition(probes)
        return losses[0], (losses[1:] - losses[0]) / _FINITE_DIFFERENCE

    bounds = np.column_stack([np.minimum(region.low, start), np.maximum(region.high, start)])[free] / steps[:, None]
    options = {"maxfun": 20, "ftol": 1e-4, "maxls": 6}
    found = minimize(loss, start[free] / steps, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    end = start.copy()
    end[free] = found.x * steps
    return end
