"""Encodes points as rows of a NumPy matrix, on which the models work. Importing this module loads NumPy."""

import random
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery_server.search.space.dimensions import Dimension, Listed, Range, is_category
from tunery_server.search.space.points import Point
from tunery_server.search.space.projection import Projection
from tunery_server.search.space.space import Space

Array = NDArray[Any]

# A range with more steps than this is searched as if it had none, and rounded at the end.
_MAX_LEVELS = 2048
_NO_CATEGORY = -1.0
_POOL_SIZE = 64
_METROPOLIS_STEPS = 6
_BISECTIONS = 10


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
        self._fixed = {
            self.columns[name]: _coordinate(space.dimensions[name], value) for name, value in space.fixed.items()
        }
        self.smooth[list(self._fixed)] = False
        self.resolution = np.array([1 / min(each.count, 10**9) for each in dimensions])
        """About how far apart each column's values lie."""
        self._conditions = {
            column: [[self._clause(*clause) for clause in each] for each in space.conditions[name].alternatives]
            for name, column in self.columns.items()
            if space.conditions[name]
        }
        self._projection = Projection(space, self._levels) if space.polytope else None
        self.bound = np.array([name in space.polytope.movable for name in self.columns])
        """The columns that are changed to keep the linear rules."""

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
        """Random rows that keep the linear rules."""
        units = self.from_uniform(rng.random((count, self.width)))
        rows = self.snap(units)
        if (outside := self.breaks_linear_rules(rows)).any() and len(self.pool):
            rows[outside] = self._sample_near_pool(units[outside], rng)
        return rows

    @cached_property
    def pool(self) -> Array:
        """Some random rows that keep the linear rules, the same in every process. It may be empty."""
        rng = random.Random(0)
        rows = self.encode([self.space.sample(rng) for _ in range(_POOL_SIZE)])
        inside: Array = rows[~self.breaks_linear_rules(rows)]
        return inside

    @cached_property
    def centre(self) -> Array:
        """A row in the middle of what the linear rules allow."""
        row = self.from_uniform(np.full((1, self.width), 0.5))
        if self._projection is None or not len(self.pool):
            return self.snap(row)[0]  # type: ignore[no-any-return]
        active = self.active(self.pool)
        means = (self.pool * active).sum(0) / np.maximum(active.sum(0), 1)
        return self.project(np.where(self.bound, means, row), self.pool[:1])[0]  # type: ignore[no-any-return]

    @cached_property
    def spreads(self) -> Array:
        """For each column, about the share of its range over which the linear rules let it spread."""
        if self._projection is None or not len(self.pool):
            return np.ones(self.width)
        return np.where(self.bound, np.clip(self.pool.std(0) * 12**0.5, 1e-6, 1), 1)

    def _sample_near_pool(self, units: Array, rng: np.random.Generator) -> Array:
        """Drawing each row afresh is slow, so rows of the pool take a few Metropolis steps.

        A step is a share of the difference between two others, which suits a region of any shape (ter Braak, 2006).
        """

        def pick() -> Array:
            return self.pool[rng.integers(len(self.pool), size=len(units))]

        rows = pick()
        for step in range(_METROPOLIS_STEPS):
            shares = 10 ** rng.uniform(-1.5, 0, (len(rows), 1))
            moved = np.where(self.bound, rows + shares * (pick() - pick()) * bool(step), units)
            proposed = self.snap(moved)
            is_kept = ((moved >= 0) & (moved <= 1) | ~self.bound).all(1) & ~self.breaks_linear_rules(proposed)
            rows[is_kept] = proposed[is_kept]
        return rows

    def perturb(self, rows: Array, stds: Array, rng: np.random.Generator, mutation_rates: Array) -> Array:
        """Mutates some of each row's columns: a number gets Gaussian noise, and a category is now and then redrawn.

        The new rows keep the linear rules.
        """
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
        return self.project(np.where(self.categorical, categories, numbers), rows)

    def project(self, rows: Array, anchors: Array | None = None) -> Array:
        """As `snap`, but a row that breaks a linear rule becomes about the nearest that does not.

        Where that is not found, the row is pulled back to its anchor, by default the `centre`.
        """
        snapped = self.snap(rows)
        if self._projection is None or not (outside := self.breaks_linear_rules(snapped)).any():
            return snapped
        active = self.active(snapped[outside])
        exact = self._projection.project(snapped[outside], active)
        snapped[outside] = self._projection.round_inward(self.snap(exact), exact, active)
        return self.pull_back(snapped, anchors)

    def pull_back(self, rows: Array, anchors: Array | None = None) -> Array:
        """Moves each row that breaks a linear rule along the line to its anchor, until it does not."""
        if not (outside := self.breaks_linear_rules(rows)).any():
            return rows
        ends = rows[outside]
        starts = np.broadcast_to(self.centre if anchors is None else anchors, rows.shape)[outside]
        if (is_unfit := self.breaks_linear_rules(starts)).any() and len(self.pool):
            starts[is_unfit] = self.pool[0]
        found, shares = starts.copy(), np.full((len(ends), 1), 0.5)
        for halving in range(2, 2 + _BISECTIONS):
            categories = np.where((shares > 0.5) & (ends >= 0) | (starts < 0), ends, starts)
            tried = self.snap(np.where(self.categorical, categories, starts + shares * (ends - starts)))
            is_inside = ~self.breaks_linear_rules(tried)
            found[is_inside] = tried[is_inside]
            shares += np.where(is_inside, 1, -1)[:, None] / 2**halving
        pulled = rows.copy()
        pulled[outside] = found
        return pulled

    def breaks_linear_rules(self, rows: Array) -> Array:
        """For rows as `snap` gives them."""
        if self._projection is None:
            return np.zeros(len(rows), dtype=bool)
        return self._projection.breaks(rows, self.active(rows))

    def breaks_rules(self, rows: Array) -> Array:
        """For each row, whether its point breaks a rule. Only rules that are not linear take a call for each row."""
        broken = self.breaks_linear_rules(self.snap(rows)) if self._projection else np.zeros(len(rows), dtype=bool)
        if others := self.space.polytope.other_rules:
            for index in np.flatnonzero(~broken):
                point = self.decode(rows[index])
                broken[index] = not all(rule(point) for rule in others)
        return broken

    def snap(self, rows: Array) -> Array:
        """The nearest rows that stand for points of the space."""
        rows = np.where(self.categorical, rows, np.clip(rows, 0, 1))
        for column, levels in self._levels.items():
            rows[:, column] = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, rows[:, column])]
        for column, coordinate in self._fixed.items():
            rows[:, column] = coordinate
        return np.where(self.active(rows), rows, self._inactive) if self._conditions else rows

    def with_fixed(self, rows: Array) -> Array:
        """Rows of trials, moved to the values that the space has fixed."""
        return self.snap(rows) if self._fixed else rows

    def active(self, rows: Array) -> Array:
        active = np.ones(rows.shape, dtype=bool)
        for column, alternatives in self._conditions.items():
            holding = [
                np.all([active[:, parent] & np.isin(rows[:, parent], allowed) for parent, allowed in clauses], axis=0)
                for clauses in alternatives
            ]
            active[:, column] = np.any(holding, axis=0)
        return active
