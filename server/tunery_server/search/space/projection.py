"""Linear inequalities over the rows of a unit cube, many rows at a time. Importing this module loads NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunery_server.search.space.dimensions import Continuous, Listed, Range, is_category
from tunery_server.search.space.inequality import ROUNDING
from tunery_server.search.space.space import Space

Array = NDArray[Any]

_NEWTON_STEPS = 20
_MARGIN = 1e-9
"""A projection aims this far inside, as a share of the terms' sizes, so that no rounding takes it outside."""
_DIFFERENCE = 1e-4


class Projection:
    """Each method takes the cube's rows, and which of their cells are active."""

    def __init__(self, space: Space, levels: Mapping[int, Array]) -> None:
        """`levels` has, by column, the coordinates of a parameter that has few values."""
        inequalities = space.polytope.inequalities
        named = {name for each in inequalities for name in each.coefficients}
        columns = {name: column for column, name in enumerate(space.dimensions) if name in named}
        self._columns = np.array(list(columns.values()))
        self._dimensions = [space.dimensions[name] for name in columns]
        self._coefficients = np.array([[each.coefficients.get(name, 0.0) for name in columns] for each in inequalities])
        self._if_inactive = np.array([[each.if_inactive.get(name, 0.0) for name in columns] for each in inequalities])
        self._needs = np.array([[name in each.needs for name in columns] for each in inequalities])
        self._bounds = np.array([each.bound for each in inequalities])
        self._rounding = np.array([ROUNDING if each.is_strict else -ROUNDING for each in inequalities])
        self._movable = np.array([name in space.polytope.movable for name in columns])

        self._tables: dict[int, tuple[Array, Array]] = {}
        """By place among the columns: coordinates, and the values that they stand for."""
        self._one_by_one: dict[int, Range] = {}
        self._log = np.zeros(len(columns), dtype=bool)
        self._start, self._width = np.zeros((2, len(columns)))
        for place, (column, dimension) in enumerate(zip(columns.values(), self._dimensions, strict=True)):
            if column in levels or isinstance(dimension, Listed):
                indices = np.arange(dimension.count)
                spread = indices if is_category(dimension) else (indices + 0.5) / dimension.count
                values = np.array([dimension.at(index) for index in range(dimension.count)], dtype=float)
                self._tables[place] = levels.get(column, spread), values
            elif type(dimension) is Continuous:
                start, end = (
                    np.log([dimension.low, dimension.high]) if dimension.log else (dimension.low, dimension.high)
                )
                self._log[place], self._start[place], self._width[place] = dimension.log, start, end - start
            else:
                assert isinstance(dimension, Range)
                self._one_by_one[place] = dimension
        self._is_stepped = self._movable & np.isin(self._columns, list(levels))
        is_smooth = self._movable & ~self._is_stepped
        self._margins = np.where((self._coefficients != 0) @ is_smooth, _MARGIN, 0) + self._rounding

    def breaks(self, rows: Array, active: Array) -> Array:
        values = self._values(rows[:, self._columns])
        return np.asarray((self._excess(values, active[:, self._columns], self._rounding) > 0).any(1))

    def project(self, rows: Array, active: Array) -> Array:
        """About the nearest rows inside, as if no parameter had steps. A row that it gives up on is still outside.

        Each Newton step goes along the normals of all the broken inequalities at once, and is extrapolated as in
        Pierra (1984), "Decomposition through formalization in a product space".
        """
        units, active = rows[:, self._columns], active[:, self._columns]
        rising, falling = np.maximum(self._coefficients, 0), np.minimum(self._coefficients, 0)
        for _ in range(_NEWTON_STEPS):
            values = self._values(units)
            if not (self._excess(values, active, (self._margins + self._rounding) / 2) > 0).any():
                break
            excess = np.maximum(self._excess(values, active, self._margins), 0)
            slopes = self._slopes(units) * (active & self._movable)
            down, up = slopes * (units > 0), slopes * (units < 1)
            weights = _divided(excess, down**2 @ rising.T**2 + up**2 @ falling.T**2)
            direction = weights @ rising * down + weights @ falling * up
            length = _divided((weights * excess).sum(1), (direction**2).sum(1))
            units = np.where(self._movable, np.clip(units - length[:, None] * direction, 0, 1), units)
        projected = rows.copy()
        projected[:, self._columns] = units
        return projected

    def round_inward(self, rounded: Array, exact: Array, active: Array) -> Array:
        """Where rounding to steps took a row outside, rounds the other way those cells that it moved the most."""
        units, active = rounded[:, self._columns], active[:, self._columns]
        wanted = self._values(exact[:, self._columns])
        for _ in range(self._is_stepped.sum()):
            values = self._values(units)
            excess = self._excess(values, active, self._rounding)
            harm = self._coefficients[excess.argmax(1)] * (values - wanted) * (active & self._is_stepped)
            if not len(broken := np.flatnonzero((excess.max(1) > 0) & (harm.max(1) > 0))):
                break
            for row, place in zip(broken, harm[broken].argmax(1), strict=True):
                coordinates = self._tables[place][0]
                index = coordinates.searchsorted(units[row, place]) + (
                    -1 if values[row, place] > wanted[row, place] else 1
                )
                units[row, place] = coordinates[min(max(index, 0), len(coordinates) - 1)]
        inward = rounded.copy()
        inward[:, self._columns] = units
        return inward

    def _excess(self, values: Array, active: Array, margins: Array) -> Array:
        """For each row and inequality, by how much the sum is too large; 0 where the inequality does not apply."""
        values = values * active
        sums = values @ self._coefficients.T + ~active @ self._if_inactive.T
        sizes = np.abs(values) @ np.abs(self._coefficients.T) + np.abs(self._bounds) + 1e-100
        return np.where(~active @ self._needs.T, 0, sums - self._bounds + margins * sizes)

    def _values(self, units: Array) -> Array:
        values: Array = self._start + units * self._width
        np.exp(values, out=values, where=self._log)
        for place, table in self._tables.items():
            values[:, place] = np.interp(units[:, place], *table)
        for place, dimension in self._one_by_one.items():
            values[:, place] = [dimension.from_unit(unit) for unit in units[:, place].tolist()]
        return values

    def _slopes(self, units: Array) -> Array:
        below, above = np.maximum(units - _DIFFERENCE, 0), np.minimum(units + _DIFFERENCE, 1)
        return _divided(self._values(above) - self._values(below), above - below)


def _divided(numerators: Array, denominators: Array) -> Array:
    """0 where the denominator is."""
    quotients: Array = np.divide(numerators, denominators, out=np.zeros_like(numerators), where=denominators > 0)
    return quotients
