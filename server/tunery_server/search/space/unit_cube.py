"""Encodes points as rows of a NumPy matrix, on which the models work. Importing this module loads NumPy."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery_server.search.space.dimensions import Dimension, Listed, Range, is_category
from tunery_server.search.space.points import Point
from tunery_server.search.space.space import Space

Array = NDArray[Any]

# A range with more steps than this is searched as if it had none, and rounded at the end.
_MAX_LEVELS = 2048
_NO_CATEGORY = -1.0


def _coordinate(dimension: Dimension, value: Any) -> float:
    if isinstance(dimension, Range):
        return dimension.to_unit(value)
    assert isinstance(dimension, Listed)
    index = dimension.index_of(value)
    return (index + 0.5) / dimension.count if dimension.ordered else index


class UnitCube:
    """One column for each parameter: a number's coordinate from 0 to 1 on its own scale, or a category's index.

    An inactive number stands at 0.5, and an inactive category at -1.
    """

    def __init__(self, space: Space) -> None:
        self.space = space
        self.columns = {name: column for column, name in enumerate(space.dimensions)}
        dimensions = list(space.dimensions.values())
        self.width = len(dimensions)
        self.categorical = np.array([is_category(each) for each in dimensions])
        self._counts = np.array([each.count if is_category(each) else 1 for each in dimensions])
        self._inactive = np.where(self.categorical, _NO_CATEGORY, 0.5)
        self._levels = {
            column: np.array([_coordinate(each, each.at(index)) for index in range(each.count)])
            for column, each in enumerate(dimensions)
            if each.count <= _MAX_LEVELS and not is_category(each)
        }
        self.smooth = np.array([not is_category(each) and each.count > 20 for each in dimensions])
        """The columns along which a gradient can be followed."""
        self.resolution = np.array([1 / min(each.count, 10**9) for each in dimensions])
        """About how far apart each column's values lie."""
        self._conditions = {
            column: [[self._clause(*clause) for clause in each] for each in space.conditions[name].alternatives]
            for name, column in self.columns.items()
            if space.conditions[name]
        }

    def _clause(self, parent: str, indices: Iterable[int]) -> tuple[int, list[float]]:
        """The parent's column, and the coordinates of these of its values."""
        dimension = self.space.dimensions[parent]
        return self.columns[parent], [_coordinate(dimension, dimension.at(index)) for index in indices]

    def encode(self, points: Sequence[Point]) -> Array:
        rows = np.tile(self._inactive, (len(points), 1))
        for row, point in zip(rows, points, strict=True):
            for name, value in point.items():
                row[self.columns[name]] = _coordinate(self.space.dimensions[name], value)
        return rows

    def decode(self, row: Array) -> Point:
        def choose(name: str, dimension: Dimension) -> Any:
            coordinate = float(row[self.columns[name]])
            if isinstance(dimension, Range):
                return dimension.from_unit(coordinate)
            index = int(coordinate if is_category(dimension) else coordinate * dimension.count)
            return dimension.at(min(max(index, 0), dimension.count - 1))

        return self.space.build(choose)

    def from_uniform(self, units: Array) -> Array:
        """Rows, from a matrix in which categories too run from 0 to 1."""
        return np.where(self.categorical, np.minimum(units * self._counts, self._counts - 1) // 1, units)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        return self.snap(self.from_uniform(rng.random((count, self.width))))

    def perturb(self, rows: Array, stds: Array, rng: np.random.Generator, mutation_rates: Array) -> Array:
        """Mutates some of each row's columns: a number gets Gaussian noise, and a category is now and then redrawn."""
        is_mutated = rng.random(rows.shape) < mutation_rates
        is_mutated[np.arange(len(rows)), rng.integers(self.width, size=len(rows))] = True
        # Small noise would never take a discrete number to its next value, so a few columns get more.
        is_widened = rng.random(rows.shape) < 1 / self.width
        noise = rng.standard_normal(rows.shape) * np.where(is_widened, np.maximum(stds, self.resolution), stds)
        numbers = np.where(is_mutated, rows + noise, rows)
        redrawn = rng.random(rows.shape) * self._counts // 1
        mutations = np.maximum(is_mutated.sum(1, keepdims=True), 1)
        is_redrawn = is_mutated & (rng.random(rows.shape) * mutations < 1)
        # An inactive category needs a value, in case a mutation activates it.
        categories = np.where(is_redrawn | (rows < 0), redrawn, rows)
        return self.snap(np.where(self.categorical, categories, numbers))

    def snap(self, rows: Array) -> Array:
        """The nearest rows that stand for points of the space."""
        rows = np.where(self.categorical, rows, np.clip(rows, 0, 1))
        for column, levels in self._levels.items():
            rows[:, column] = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, rows[:, column])]
        return np.where(self.active(rows), rows, self._inactive) if self._conditions else rows

    def active(self, rows: Array) -> Array:
        active = np.ones(rows.shape, dtype=bool)
        for column, alternatives in self._conditions.items():
            holding = [
                np.all([active[:, parent] & np.isin(rows[:, parent], allowed) for parent, allowed in clauses], axis=0)
                for clauses in alternatives
            ]
            active[:, column] = np.any(holding, axis=0)
        return active
