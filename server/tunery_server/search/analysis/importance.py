"""How much each parameter matters: its total-effect Sobol index, on the mean of a Gaussian process.

The estimator is that of Jansen (1999), "Analysis of variance designs for model output", on a Latin hypercube. It covers
the whole space, each parameter on its own scale, and not only where the trials are. We scale the indices to sum to 1.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tunery_server.search.analysis.cross_validation import cross_validate
from tunery_server.search.analysis.relevance import is_relevant
from tunery_server.search.analysis.subsample import farthest_points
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
_LEAST_SHARE = 0.1
_TYPICAL_ROWS = 12


class Shares(NamedTuple):
    by_parameter: dict[str, float]
    """Empty unless the model predicts held-out results."""
    r_squared: float | None
    certain: list[str]
    """Those that surely matter, the largest share first."""


@single_blas_thread()
def shares(space: Space, points: Sequence[Point], values: Sequence[float]) -> Shares:
    """For points of the space, and finite values."""
    cube = UnitCube(space)
    rows = cube.encode(points)
    subset = farthest_points(rows, cube.categorical, MOST_ROWS)
    typical = np.array(values)[farthest_points(rows, cube.categorical, max(_TYPICAL_ROWS, len(subset) // 4))]
    columns = _screen_columns(rows, _winsorise(np.array(values), typical)[0], cube.categorical)
    results, is_clipped = _winsorise(np.array(values)[subset], typical)
    if not (len(columns) and results.any()):
        return Shares({}, None, [])
    transform, rows = InputTransform(cube.categorical[columns]), rows[np.ix_(subset, columns)]
    model = GaussianProcess(transform, rows, results, warps=False)
    # An extreme result that the others do not predict is bad luck, which the model would blame on any parameter.
    residuals, _ = model.leave_one_out()
    is_outlier = is_clipped & (np.abs(residuals) > np.abs(results) * _MOST_UNEXPLAINED)
    if is_outlier.any():
        rows, results = rows[~is_outlier], results[~is_outlier]
        model = GaussianProcess(transform, rows, results, warps=False)
    validation = cross_validate(transform, rows, results)
    if not (validation.is_predictive and (effects := _total_effects(cube, model, columns)).any()):
        return Shares({}, validation.r_squared, [])
    effects /= effects.sum()
    names = list(cube.columns)
    leading = [place for place in np.argsort(-effects[columns]) if effects[columns[place]] >= _LEAST_SHARE]
    certain = [names[columns[place]] for place in leading if is_relevant(model, transform.categorical, place)]
    return Shares(dict(zip(names, effects.tolist(), strict=True)), validation.r_squared, certain)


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


def _winsorise(values: Array, typical: Array) -> tuple[Array, Array]:
    """The values, clipped and standardised, and which were clipped. One run that diverged would outweigh the rest.

    The `typical` values are from all over the space. Beside a cluster at the optimum, every other value is extreme.
    """
    scale = np.abs(values).max() or 1
    values, typical = values / scale, typical / scale
    low, high = np.quantile(typical, 0.1, method="higher"), np.quantile(typical, 0.9, method="lower")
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
