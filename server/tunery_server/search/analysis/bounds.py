"""Finds the ranges at whose end the results were still improving.

That trials sit on a bound shows little: a search that explores goes there for a parameter that does nothing.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tunery_server.search.analysis.results import PointResult
from tunery_server.search.analysis.surface import Surface
from tunery_server.search.space.dimensions import Dimension, Range, ends, is_category
from tunery_server.search.space.points import Point
from tunery_server.search.space.unit_cube import Array

Side = Literal["min", "max"]

_STEPS = 9
_LEAST_VALUES = 3
"""Of two values, the better is always at an end."""
_NEAR = 0.2
_ON_BOUND = 0.02
"""How far from the bound the winner may lie, and a point that counts as on it; as shares of the range."""
_CROWD = 0.5
"""The share of the points that must lie on a bound for that to count."""
_SURE = 0.95


class AtBound(NamedTuple):
    parameter: str
    side: Side
    is_too_narrow: bool
    """Otherwise it is only crowded."""


def at_bounds(
    surface: Surface, results: Sequence[PointResult], winner: PointResult, margin: float
) -> Iterator[AtBound]:
    """The bounds near the winner that are too narrow, or on which most points lie."""
    cube = surface.cube
    for name in winner.point:
        dimension, column = cube.space.dimensions[name], cube.columns[name]
        if is_category(dimension) or dimension.count < _LEAST_VALUES:
            continue
        line = surface.along(name, spread_over(dimension))
        side: Side = "max" if surface.winner[column] > line[:, column].mean() else "min"
        line = line[::-1] if side == "max" else line
        distance = abs(surface.winner[column] - line[0, column])
        if distance > _NEAR or not _is_open(surface, winner, name, side):
            continue
        tried = [each.point for each in results if name in each.point]
        is_crowded = distance <= _ON_BOUND and count_on_bound(dimension, name, side, tried) >= _CROWD * len(tried)
        is_too_narrow = _improves_to_end(surface.excesses(cube.snap(line)), margin) and surface.needs(name)
        if is_too_narrow or (is_crowded and surface.has_explored(name)):
            yield AtBound(name, side, is_too_narrow)


def _is_open(surface: Surface, winner: PointResult, name: str, side: Side) -> bool:
    """Whether the bound is all that holds the winner back, and not a rule, a constraint or failures."""
    space, sign = surface.cube.space, 1 if side == "max" else -1
    end, before = spread_over(space.dimensions[name])[::-sign][:2]
    past = end + (end - before) / 10 if isinstance(end, float) else end + sign
    return space.allows({**winner.point, name: past}) and not surface.is_barred_beyond(name, sign)


def count_on_bound(dimension: Dimension, name: str, side: Side, points: Sequence[Point]) -> int:
    values, end = [point[name] for point in points if name in point], ends(dimension)[side == "max"]
    if not isinstance(dimension, Range):
        return values.count(end)
    return sum(abs(dimension.to_unit(value) - dimension.to_unit(end)) <= _ON_BOUND for value in values)


def _improves_to_end(draws: Array, margin: float) -> bool:
    """Whether the end is likely the best, surely beats the next step, and surely beats the middle by the margin.

    The draws' columns run from that end to the other.
    """
    end, following, middle = draws[:, 0], draws[:, 1], draws[:, draws.shape[1] // 2]
    return bool(
        np.mean(draws.argmin(1) == 0) >= 0.5
        and np.mean(end < following) >= _SURE
        and np.mean(middle - end > margin) >= _SURE
    )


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
