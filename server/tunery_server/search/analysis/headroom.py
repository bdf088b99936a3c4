"""Whether the ranges hold a point that is clearly better than the winner."""

import numpy as np

from tunery_server.search.analysis.surface import Surface
from tunery_server.search.space.unit_cube import Array

_DRAWN = 1000
_CANDIDATES = 40
_SURE_OF_ONE = 0.97
_LEAST_R_SQUARED = 0.6
"""To promise a gain, a model has to be right about points that it has not seen."""
_MOST_CHANCE_OF_ANY = 0.5
"""A search would not find every point that is better, so this need not be small."""


def more_trials_help(surface: Surface, margin: float) -> bool | None:
    """True if the model is sure of a point that gains the `margin`, False if it doubts that any does, else None."""
    rows = _promising(surface)
    is_better = surface.excesses(rows) < -margin
    if is_better.any(1).mean() <= _MOST_CHANCE_OF_ANY:
        return False if all(map(surface.has_explored, surface.cube.columns)) else None
    is_sure = is_better[:, surface.looks_feasible(rows)].mean(0).max(initial=0) >= _SURE_OF_ONE
    return True if is_sure and surface.validation.r_squared >= _LEAST_R_SQUARED else None


def _promising(surface: Surface) -> Array:
    """Of rows near the winner and all over the space, those with the best means and the best confidence bounds."""
    cube, rng = surface.cube, np.random.default_rng(0)
    steps = 10 ** rng.uniform(-1.5, -0.3, (_DRAWN, 1))
    near = cube.perturb(np.tile(surface.winner, (_DRAWN, 1)), steps, rng, np.full((_DRAWN, 1), 0.7))
    rows = np.unique(np.vstack([cube.sample(_DRAWN, rng), near]), axis=0)
    means, stds = surface.predict(rows)
    rows = rows[np.union1d(np.argsort(means)[:_CANDIDATES], np.argsort(means - 2 * stds)[:_CANDIDATES])]
    return np.asarray(rows[~cube.breaks_rules(rows)])
