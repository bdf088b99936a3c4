"""How much each parameter matters: its total-effect Sobol index, on the mean of a Gaussian process.

The estimator is that of Jansen (1999), "Analysis of variance designs for model output", on a Latin hypercube. It
spreads evenly over each parameter's scale, and not as the trials do. We scale the indices to sum to 1.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tunery_server.search.analysis.cross_validation import cross_validate
from tunery_server.search.analysis.relevance import is_relevant
from tunery_server.search.analysis.subsample import farthest_points
from tunery_server.search.analysis.surface import REACH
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
_WELL_EXPLAINED = 0.9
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
    if not (len(columns) and _winsorise(np.array(values)[subset], typical)[0].any()):
        return Shares({}, None, [])
    transform, rows = InputTransform(cube.categorical[columns]), rows[np.ix_(subset, columns)]
    model = _fitted(transform, rows, np.array(values)[subset], typical)
    validation = cross_validate(transform, model.rows, model.values)
    if not (validation.is_predictive and (effects := _total_effects(cube, model, columns)).any()):
        return Shares({}, validation.r_squared, [])
    effects /= effects.sum()
    names = list(cube.columns)
    leading = [place for place in np.argsort(-effects[columns]) if effects[columns[place]] >= _LEAST_SHARE]
    certain = [names[columns[place]] for place in leading if is_relevant(model, transform.categorical, place)]
    return Shares(dict(zip(names, effects.tolist(), strict=True)), validation.r_squared, certain)


def _fitted(transform: InputTransform, rows: Array, values: Array, typical: Array) -> GaussianProcess:
    """Extreme results count in full if the others predict them. Otherwise they are clipped, or left out."""
    results, is_clipped = _winsorise(values, typical)
    if is_clipped.any():
        whole = GaussianProcess(transform, rows, _standardised(values / np.abs(values).max()), warps=False)
        if whole.explained_share >= _WELL_EXPLAINED:
            return whole
    model = GaussianProcess(transform, rows, results, warps=False)
    # An extreme result that the others do not predict is bad luck, which the model would blame on any parameter.
    residuals, _ = model.leave_one_out()
    is_kept = ~(is_clipped & (np.abs(residuals) > np.abs(results) * _MOST_UNEXPLAINED))
    return model if is_kept.all() else GaussianProcess(transform, rows[is_kept], results[is_kept], warps=False)


def _total_effects(cube: UnitCube, model: GaussianProcess, columns: Array) -> Array:
    """For each of the model's columns, the mean squared change in the prediction when it alone is drawn again."""

    def predict(rows: Array) -> Array:
        # Snapping comes last, so that a parent's new value turns its children on and off.
        return model.mean(cube.snap(rows)[:, columns])

    strata = np.tile((np.arange(_SAMPLES)[:, None] + 0.5) / _SAMPLES, 2 * cube.width)
    hypercube = np.random.default_rng(0).permuted(strata, axis=0)
    lows, highs = np.zeros(cube.width), np.ones(cube.width)
    lows[columns], highs[columns] = model.rows.min(0), model.rows.max(0)
    # Beyond the values that were tried, as in a range that has just been widened, the model can only guess.
    lows, highs = np.maximum(lows - REACH, 0), np.minimum(highs + REACH, 1)
    lows[cube.categorical], highs[cube.categorical] = 0, 1
    base, other = (cube.from_uniform(lows + half * (highs - lows)) for half in np.hsplit(hypercube, 2))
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
    return _standardised(clipped), clipped != values


def _standardised(values: Array) -> Array:
    units = (values - values.min()) / (np.ptp(values) or 1)
    return np.asarray((units - units.mean()) / (units.std() or 1))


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
