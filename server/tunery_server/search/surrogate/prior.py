"""The prior on a Gaussian process's hyperparameters.

The typical lengthscale grows with the square root of the number of parameters, as in Hvarfner, Hellsten and Nardi
(2024), "Vanilla Bayesian Optimization Performs Great in High Dimensions". Ours is also hierarchical: the lengthscales
are drawn toward each other, and only their mean toward that value.
"""

import math
from typing import NamedTuple

import numpy as np

from tunery_server.search.space.unit_cube import Array

_LOG_LENGTHSCALE_STD = 0.8
_INITIAL_LOG_NOISE = -5


class _Marginal(NamedTuple):
    mean: float
    std: float
    low: float
    high: float
    step: float
    """A typical change, by which the optimiser scales it."""


class Prior:
    """A normal distribution over the vector `theta`, with bounds.

    `theta` holds the logarithms of the lengthscales, of the trends' variances, of the noise and of the warp's shift,
    in that order, and then the entries of the shear.
    """

    def __init__(self, numbers: int, categories: int, trends: int, shear_entries: int) -> None:
        self._width = width = numbers + categories
        # The trends of earlier studies come last, and are expected to explain more than the others.
        trend_means = [-1, -1, -1, -2]
        trend_means += [1] * (trends - len(trend_means))
        lengthscale = _Marginal(math.log(0.4 * math.sqrt(width)), 1, low=-5, high=4, step=1)
        variances = [_Marginal(mean, 3, low=-10, high=14, step=3) for mean in trend_means]
        noise = _Marginal(-7, 4, low=-18, high=3, step=3)
        shift = _Marginal(-0.5, 1.5, low=-9, high=9, step=2)
        shear = _Marginal(0, 0.7 / math.sqrt(max(numbers, 1)), low=-3, high=3, step=0.5)
        table = np.array([*[lengthscale] * width, *variances, noise, shift, *[shear] * shear_entries], dtype=float)
        self._means, self._stds, self.lows, self.highs, self.steps = table.T

        self.lengthscales, self.trend_variances = slice(width), slice(width, width + trends)
        self.noise, self.shift, self.shear = width + trends, width + trends + 1, slice(width + trends + 2, None)
        """Where each part lies in `theta`."""

    def initial_theta(self) -> Array:
        theta: Array = self._means.copy()
        theta[self.noise] = _INITIAL_LOG_NOISE
        return theta

    def negative_log_density(self, theta: Array) -> tuple[float, Array]:
        """Up to a constant, and its gradient."""
        width, variance = self._width, _LOG_LENGTHSCALE_STD**2
        z = (theta - self._means) / self._stds
        shared = z[:width].mean()
        individual = z[:width] - shared
        value = ((individual @ individual + shared**2) / variance + z[width:] @ z[width:]) / 2
        return value, np.concatenate([(individual + shared / width) / variance, (z / self._stds)[width:]])
