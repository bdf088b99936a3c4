"""Finds the parameters that need no tuning: beside the winner's other values, their defaults do as well.

A low importance does not show that. Where some trials diverge, the parameter that causes it explains nearly all of the
variance, and the others may still decide among the good trials.
"""

from collections.abc import Sequence

import numpy as np

from tunery_server.search.analysis.bounds import spread_over
from tunery_server.search.analysis.results import PointResult
from tunery_server.search.analysis.surface import Surface
from tunery_server.search.space.unit_cube import Array

_SURE = 0.9
_MOST_CATEGORIES = 20


def can_stay_at_defaults(surface: Surface, winner: PointResult, margin: float) -> list[str]:
    """Putting all of these back at once costs less than the `margin`."""
    cube, defaults = surface.cube, surface.cube.space.defaults

    def cost(names: Sequence[str]) -> float:
        row = surface.winner.copy()
        for name in names:
            row[cube.columns[name]] = surface.along(name, [defaults[name]])[0, cube.columns[name]]
        return _most_lost(surface, row[None])

    kept: list[str] = []
    for name in sorted(winner.point.keys() & defaults.keys(), key=lambda name: (cost([name]), name)):
        if cost([*kept, name]) <= margin:
            kept.append(name)
    return sorted(kept)


def can_take_any_value(surface: Surface, winner: PointResult, margin: float) -> list[str]:
    """Of those with no default, the ones of which no value costs the `margin`."""
    space = surface.cube.space
    return [
        name
        for name in winner.point
        if name not in space.defaults
        and 1 < len(values := spread_over(space.dimensions[name])) <= _MOST_CATEGORIES
        and _most_lost(surface, surface.along(name, values)) <= margin
    ]


def _most_lost(surface: Surface, rows: Array) -> float:
    cube = surface.cube
    # The winner has no value for a parameter that the change would make active.
    activates = (cube.active(rows) & ~cube.active(surface.winner[None])).any()
    if activates or cube.breaks_rules(rows).any() or not surface.looks_feasible(rows).all():
        return np.inf
    return float(np.quantile(surface.excesses(cube.snap(rows)).max(1), _SURE))
