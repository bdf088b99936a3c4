"""How likely a point is to crash."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from tunery_server.search.history import Observation
from tunery_server.search.points import Point
from tunery_server.search.surrogate.cube import Array, Cube
from tunery_server.search.surrogate.kernel import Layout
from tunery_server.search.surrogate.process import Process

_TOLERANCE = 0.2


class Risk:
    """A Gaussian process of 1 for a failure and 0 for a result.

    Failures that have nothing to do with the parameters make every point as risky as any other. So a point is judged
    against the risk that the trials with a result ran.
    """

    def __init__(self, cube: Cube, trials: Sequence[Observation]) -> None:
        self._cube = cube
        self._rows = cube.encode([trial.point for trial in trials])
        failed = np.array([trial.failed for trial in trials])
        self._process = None
        if not failed.all():
            self._process = Process(Layout(cube.categorical), self._rows, failed.astype(float), warps=False)
            surprises, deviations = self._process.left_out()
            usual = np.median(ndtr((-surprises - 0.5) / deviations)[~failed])
            self._limit = usual + _TOLERANCE * (1 - usual)

    def excess(self, rows: Array) -> Array:
        """Above 0 for a row that is too risky. While all trials have failed, that is every row, the nearer the more."""
        if self._process is None:
            offsets = np.abs(rows[:, None] - self._rows)
            return np.asarray(1 / (1 + (np.minimum(offsets, 1) ** 2).sum(2).min(1)))
        mean, deviation = self._process.predict(rows)
        fit = self._process.fit
        return np.asarray(ndtr((mean - 0.5) / np.sqrt(deviation**2 + fit.noise * fit.variance)) - self._limit)

    def excess_at(self, point: Point) -> float:
        return float(self.excess(self._cube.encode([point]))[0])
