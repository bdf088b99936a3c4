"""Tells from a Gaussian process whether results that were never repeated are noisy. Importing this loads SciPy."""

import math
from collections.abc import Sequence

import numpy as np

from tunery_server.search.estimates import Estimate
from tunery_server.search.history import History, Observation
from tunery_server.search.space.space import Space
from tunery_server.search.space.unit_cube import UnitCube
from tunery_server.search.surrogate.blas import single_blas_thread
from tunery_server.search.surrogate.gaussian_process import GaussianProcess
from tunery_server.search.surrogate.kernel import InputTransform

_LEAST_RESULTS = 15
_MOST_RESULTS = 120
_MOST_PARAMETERS = 64
_LEAST_NOISE = 0.05
"""As a share of the gap between the best result and the median one."""
_LEAST_AGREEMENT = 0.25
_OVERCONFIDENCE = 1.5
"""The posterior takes hyperparameters for known that were fitted to the same few results."""


@single_blas_thread()
def predict(space: Space, trials: Sequence[Observation], number: int) -> list[Estimate | None]:
    """For each objective, the loss to expect of trial `number` on a new seed; None where the model sees no noise.

    What a smooth model cannot explain counts as noise, so a rugged function that is exact may seem noisy too.
    """
    history = History(space, len(trials), len(trials), forecasts=False)
    history.add(trials)
    full = (trial for trial in history.results() if not trial.cut_short)
    results = sorted(full, key=lambda trial: (trial.number != number, trial.rank))[:_MOST_RESULTS]
    if len(results) < _LEAST_RESULTS or results[0].number != number or len(space.dimensions) > _MOST_PARAMETERS:
        return []
    cube = UnitCube(space)
    rows = cube.encode([trial.point for trial in results])
    return [_first_row(cube, rows, losses) for losses in np.array([trial.losses for trial in results]).T]


def _first_row(cube: UnitCube, rows: np.ndarray, losses: np.ndarray) -> Estimate | None:
    if not (gap := np.median(losses / 2) - losses.min() / 2):
        return None
    # The usual warp has a cusp at the lowest value, which would hide how lucky that was.
    model = GaussianProcess(InputTransform(cube.categorical), rows, _compressed(losses, gap), warps=False)
    noise = math.sqrt(model.fit.noise * model.fit.signal_variance)
    mean, std = (float(each[0]) for each in model.predict(rows[:1]))
    if noise < _LEAST_NOISE or _noise_on_a_wide_scale(cube, rows, losses) < _LEAST_AGREEMENT * noise * gap:
        return None
    error = 2 * gap * _OVERCONFIDENCE * max(std, noise / 2)
    return Estimate(float(max(losses.min() + 2 * gap * mean, losses[0])), float(error), 1)


def _noise_on_a_wide_scale(cube: UnitCube, rows: np.ndarray, losses: np.ndarray) -> float:
    """Halved, as the gap is. Where exact results crowd at the optimum, compressing the others makes a funnel that the
    model cannot follow, and takes for noise. Real noise shows on both scales.
    """
    gap = np.quantile(losses / 2, 0.95, method="higher") - losses.min() / 2
    fit = GaussianProcess(InputTransform(cube.categorical), rows, _compressed(losses, gap), warps=False).fit
    return float(gap * math.sqrt(fit.noise * fit.signal_variance))


def _compressed(losses: np.ndarray, half_gap: float) -> np.ndarray:
    """From 0 for the lowest to 1 for the median, and logarithmic above that."""
    gaps = np.minimum(losses / 2 - losses.min() / 2, 1e12 * half_gap) / half_gap
    return np.asarray(np.minimum(gaps, 1) + np.log(np.maximum(gaps, 1)))
