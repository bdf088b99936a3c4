"""A model of the loss that is finest near the winner, and says how sure it is."""

from collections.abc import Sequence

import numpy as np

from tunery_server.search.analysis.cross_validation import cross_validate
from tunery_server.search.analysis.relevance import is_relevant
from tunery_server.search.analysis.results import PointResult
from tunery_server.search.analysis.subsample import farthest_points
from tunery_server.search.space.dimensions import is_category
from tunery_server.search.space.points import Point
from tunery_server.search.space.space import Space
from tunery_server.search.space.unit_cube import Array, UnitCube
from tunery_server.search.surrogate.gaussian_process import GaussianProcess
from tunery_server.search.surrogate.kernel import InputTransform

_BEST = 50
_SPREAD_OUT = 100
_MOST_RUNS = 5
_DRAWS = 1000
_DEGREES = 6
"""Of the Student's t from which draws are taken, since the hyperparameters are uncertain too."""
_MOST_GAPS = 1e12
REACH = 0.15
"""How far past the values that were tried a model is believed, as a share of a range."""
_EXPLORED = 0.4


class Surface:
    """It is fitted on a scale that is linear up to `gap` above the lowest loss, and logarithmic beyond."""

    def __init__(
        self, space: Space, results: Sequence[PointResult], failures: Sequence[Point], winner: PointResult, gap: float
    ) -> None:
        self.cube = cube = UnitCube(space)
        self.winner = cube.encode([winner.point])[0]
        self._feasible = cube.encode([each.point for each in results if each.is_feasible])
        self._barred = cube.encode([*failures, *(each.point for each in results if not each.is_feasible)])
        ranked = sorted(results, key=lambda each: (each is not winner, each.loss))
        rows = cube.encode([each.point for each in ranked])
        kept = sorted({*range(min(_BEST, len(rows))), *farthest_points(rows, cube.categorical, _SPREAD_OUT).tolist()})
        # Each run is a row of its own, from which the model learns the noise.
        runs = [(index, loss) for index in kept for loss in ranked[index].losses[:_MOST_RUNS]]
        rows, losses = rows[[index for index, _ in runs]], np.array([loss for _, loss in runs])
        self._gap = gap
        gaps = np.minimum(losses - losses.min(), _MOST_GAPS * gap) / gap
        values = np.minimum(gaps, 1) + np.log(np.maximum(gaps, 1))
        transform = InputTransform(cube.categorical)
        self.validation = cross_validate(transform, rows, values)
        self._model = GaussianProcess(transform, rows, values, warps=False)

    @property
    def noise(self) -> float:
        """The standard deviation of what it cannot explain in a good point's result."""
        return float(self._gap * np.sqrt(self._model.fit.noise * self._model.fit.signal_variance))

    def looks_feasible(self, rows: Array) -> Array:
        """For each row, whether the nearest trial neither failed nor broke a constraint."""

        def nearest(tried: Array) -> Array:
            offsets = rows[:, None] - tried
            return np.asarray(np.where(self.cube.categorical, offsets != 0, offsets**2).sum(2).min(1, initial=np.inf))

        return nearest(self._feasible) <= nearest(self._barred)

    def covers(self, rows: Array) -> Array:
        """For each row, whether each of its values is among those tried, or nearly.

        Its certainty about anything else rests on lengthscales that it has learnt in another part of the space.
        """
        tried = self._model.rows
        is_near = (rows >= tried.min(0) - REACH) & (rows <= tried.max(0) + REACH)
        is_tried = (rows[:, None] == tried).any(1)
        return np.asarray(np.where(self.cube.categorical, is_tried, is_near).all(1))

    def has_explored(self, name: str) -> bool:
        """Whether trials have tried each of its categories, or a good part of its range."""
        dimension, column = self.cube.space.dimensions[name], self.cube.columns[name]
        rows = np.vstack([self._feasible, self._barred])
        tried = np.unique(rows[self.cube.active(rows)[:, column], column])
        if is_category(dimension) or dimension.count == 1:
            return len(tried) == dimension.count
        return len(tried) > 1 and np.ptp(tried) >= _EXPLORED

    def is_barred_beyond(self, name: str, sign: int) -> bool:
        """Whether the trials that went past the winner, up or down, mostly failed or broke a constraint."""
        column = self.cube.columns[name]
        feasible, barred = (
            np.sum(sign * (rows[:, column] - self.winner[column]) > 0) for rows in (self._feasible, self._barred)
        )
        return bool(barred and barred >= feasible)

    def needs(self, name: str) -> bool:
        return is_relevant(self._model, self.cube.categorical, self.cube.columns[name])

    def predict(self, rows: Array) -> tuple[Array, Array]:
        """Means and standard deviations, for ranking alone: they are on the model's own scale."""
        return self._model.predict(rows)

    def excesses(self, rows: Array) -> Array:
        """Joint draws from the posterior of how much worse each row is than the winner. A column for each row."""
        rows, rng = np.vstack([self.winner, rows]), np.random.default_rng(0)
        eigenvalues, eigenvectors = np.linalg.eigh(self._model.covariance(rows))
        factor = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)) * max(self.validation.overconfidence, 1)
        scales = np.sqrt(_DEGREES / rng.chisquare(_DEGREES, (_DRAWS, 1)))
        values = self._model.mean(rows) + scales * (rng.standard_normal((_DRAWS, len(rows))) @ factor.T)
        gaps = np.where(values > 1, np.exp(np.minimum(values - 1, np.log(_MOST_GAPS))), values)
        return np.asarray(self._gap * (gaps[:, 1:] - gaps[:, :1]))

    def along(self, name: str, values: Sequence[object]) -> Array:
        """The winner's row with each of these values of one parameter."""
        rows = np.tile(self.winner, (len(values), 1))
        column = self.cube.columns[name]
        rows[:, column] = self.cube.encode([{name: value} for value in values])[:, column]
        return rows
