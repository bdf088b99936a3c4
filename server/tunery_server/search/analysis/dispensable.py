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
    names = [name for name in _tuned(surface, winner) if name in defaults]
    for name in sorted(names, key=lambda name: (cost([name]), name)):
        if cost([*kept, name]) <= margin:
            kept.append(name)
    return sorted(kept)


def can_take_any_value(surface: Surface, winner: PointResult, margin: float) -> list[str]:
    """Of those with no default, the ones of which no value costs the `margin`."""
    space = surface.cube.space
    return [
        name
        for name in _tuned(surface, winner)
        if name not in space.defaults
        and len(values := spread_over(space.dimensions[name])) <= _MOST_CATEGORIES
        and _most_lost(surface, surface.along(name, values)) <= margin
    ]


def _tuned(surface: Surface, winner: PointResult) -> list[str]:
    dimensions = surface.cube.space.dimensions
    return [name for name in winner.point if dimensions[name].count > 1 and surface.has_explored(name)]


def _most_lost(surface: Surface, rows: Array) -> float:
    cube = surface.cube
    # The winner has no value for a parameter that the change would make active.
    if (cube.active(rows) & ~cube.active(surface.winner[None])).any():
        return np.inf
    rows = cube.snap(rows)
    if not (surface.covers(rows) & surface.looks_feasible(rows) & ~cube.breaks_rules(rows)).all():
        return np.inf
    return float(np.quantile(surface.excesses(rows).max(1), _SURE))
