"""How much each parameter matters: its total-effect Sobol index, on the mean of a Gaussian process.

The estimator is that of Jansen (1999), "Analysis of variance designs for model output", on a Latin hypercube. It covers
the whole space, each parameter on its own scale, and not only where the trials are. We scale the indices to sum to 1.
"""

from collections.abc import Sequence

import numpy as np

from tunery_server.search.space.points import Point
from tunery_server.search.space.space import Space
from tunery_server.search.space.unit_cube import Array, UnitCube
from tunery_server.search.surrogate.blas import single_blas_thread
from tunery_server.search.surrogate.gaussian_process import GaussianProcess
from tunery_server.search.surrogate.kernel import InputTransform

MOST_ROWS = 200
MOST_COLUMNS = 32
_SAMPLES = 1024
_BINS = 4
_MOST_UNEXPLAINED = 0.6


@single_blas_thread()
def shares(space: Space, points: Sequence[Point], values: Sequence[float]) -> dict[str, float]:
    """For points of the space, and finite values. Empty where no parameter explains anything."""
    cube = UnitCube(space)
    rows = cube.encode(points)
    subset = _farthest_point_sample(rows, cube.categorical)
    columns = _screen_columns(rows, _winsorise(np.array(values))[0], cube.categorical)
    results, is_clipped = _winsorise(np.array(values)[subset])
    if not (len(columns) and results.any()):
        return {}
    transform, rows = InputTransform(cube.categorical[columns]), rows[np.ix_(subset, columns)]
    model = GaussianProcess(transform, rows, results, warps=False)
    # An extreme result that the others do not predict is bad luck, which the model would blame on any parameter.
    residuals, _ = model.leave_one_out()
    is_outlier = is_clipped & (np.abs(residuals) > np.abs(results) * _MOST_UNEXPLAINED)
    if is_outlier.any():
        model = GaussianProcess(transform, rows[~is_outlier], results[~is_outlier], warps=False)
    effects = _total_effects(cube, model, columns)
    return dict(zip(cube.columns, (effects / effects.sum()).tolist(), strict=True)) if effects.any() else {}


def _total_effects(cube: UnitCube, model: GaussianProcess, columns: Array) -> Array:
    """For each of the model's columns, the mean squared change in the prediction when it alone is drawn again."""

    def predict(rows: Array) -> Array:
        # Snapping comes last, so that a parent's new value turns its children on and off.
        return model.mean(cube.snap(rows)[:, columns])

    strata = np.tile((np.arange(_SAMPLES)[:, None] + 0.5) / _SAMPLES, 2 * cube.width)
    hypercube = np.random.default_rng(0).permuted(strata, axis=0)
    base, other = map(cube.from_uniform, np.hsplit(hypercube, 2))
    before, effects = predict(base), np.zeros(cube.width)
    for column in columns:
        redrawn = np.where(np.arange(cube.width) == column, other, base)
        effects[column] = np.mean((predict(redrawn) - before) ** 2)
    return effects


def _farthest_point_sample(rows: Array, categorical: Array) -> Array:
    """The indices of rows that lie far apart, so that a cluster around the optimum counts for little."""
    if len(rows) <= MOST_ROWS:
        return np.arange(len(rows))
    # Without random weights it would choose the corners of the space, and never its middle.
    chosen, nearest, weights = [0], np.full(len(rows), np.inf), np.random.default_rng(0).random(len(rows))
    while len(chosen) < MOST_ROWS:
        offsets = rows - rows[chosen[-1]]
        nearest = np.minimum(nearest, np.where(categorical, offsets != 0, offsets**2).sum(1))
        nearest[chosen[-1]] = -np.inf
        chosen.append(int(np.argmax(nearest * weights)))
    return np.array(chosen)


def _winsorise(values: Array) -> tuple[Array, Array]:
    """The values, clipped and standardised, and which were clipped. One run that diverged would outweigh the rest."""
    values = values / (np.abs(values).max() or 1)
    low, high = np.quantile(values, 0.1, method="higher"), np.quantile(values, 0.9, method="lower")
    clipped = np.clip(values, low - 2 * (high - low), high + 2 * (high - low)) if high > low else values
    units = (clipped - clipped.min()) / (np.ptp(clipped) or 1)
    return (units - units.mean()) / (units.std() or 1), clipped != values


def _screen_columns(rows: Array, results: Array, categorical: Array) -> Array:
    """The columns that vary. Of too many for the model, those with the largest main effects."""
    varying = np.flatnonzero(np.ptp(rows, axis=0))

    def main_effect(column: int) -> float:
        """The sum of squares between the column's bins, less what chance would give."""
        values = rows[:, column]
        bins = values if categorical[column] else np.searchsorted(np.sort(values), values) * _BINS // len(values)
        _, groups, sizes = np.unique(bins, return_inverse=True, return_counts=True)
        return float((np.bincount(groups, results) ** 2 / sizes).sum() - len(sizes))

    if len(varying) <= MOST_COLUMNS:
        return varying
    return np.sort(sorted(varying.tolist(), key=main_effect)[-MOST_COLUMNS:])
