"""Finds the ranges at whose end the results were still improving.

That trials sit on a bound shows little: a search that explores goes there for a parameter that does nothing.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tunery_server.search.analysis.results import PointResult
from tunery_server.search.analysis.surface import Surface
from tunery_server.search.space.dimensions import Dimension, Range, ends, is_category

Side = Literal["min", "max"]

_STEPS = 9
_LEAST_VALUES = 3
"""Of two values, the better is always at an end."""
_NEAR = 0.2
_ON_BOUND = 0.02
"""How far from the bound the winner may lie, and a point that counts as on it; as shares of the range."""
_SURE_OF_END = 0.98
_SURE_OF_SLOPE = 0.95


class AtBound(NamedTuple):
    parameter: str
    side: Side
    points: int
    """How many lie on the bound."""


def at_bounds(
    surface: Surface, results: Sequence[PointResult], winner: PointResult, margin: float
) -> Iterator[AtBound]:
    """The end must be the best along the winner's line, and better than the middle by more than the `margin`."""
    cube = surface.cube
    for name, own in winner.point.items():
        dimension = cube.space.dimensions[name]
        if is_category(dimension) or dimension.count < _LEAST_VALUES:
            continue
        values = spread_over(dimension)
        line = surface.along(name, values)
        places = line[:, cube.columns[name]]
        side: Side = "max" if surface.winner[cube.columns[name]] > places.mean() else "min"
        end = -1 if side == "max" else 0
        if abs(surface.winner[cube.columns[name]] - places[end]) > _NEAR and own != values[end]:
            continue
        if cube.breaks_rules(line[[end]]).any():
            continue
        excesses = surface.excesses(cube.snap(line))
        is_end_best = np.mean(excesses.argmin(1) == end % len(values)) >= _SURE_OF_END
        is_steep = np.mean(excesses[:, len(values) // 2] - excesses[:, end] > margin) >= _SURE_OF_SLOPE
        if is_end_best and is_steep and surface.needs(name):
            tried = cube.encode([{name: each.point[name]} for each in results if name in each.point])
            yield AtBound(name, side, int((abs(tried[:, cube.columns[name]] - places[end]) <= _ON_BOUND).sum()))


def spread_over(dimension: Dimension) -> list[Any]:
    """All its values, or some at even steps from one end to the other."""
    if dimension.count <= _STEPS or is_category(dimension):
        return [dimension.at(index) for index in range(dimension.count)]
    units = np.linspace(0, 1, _STEPS)[1:-1].tolist()
    if isinstance(dimension, Range):
        between = [dimension.from_unit(unit) for unit in units]
    else:
        between = [dimension.at(round(unit * (dimension.count - 1))) for unit in units]
    return sorted({*ends(dimension), *between})
