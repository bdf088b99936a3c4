"""Makes points of a space from values written for another space (warm start), or for a part of it (`initial`)."""

import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from tunery.errors import InvalidArgumentError
from tunery_server.search.history import Observation
from tunery_server.search.space.dimensions import Dimension, Range, is_category, nearest
from tunery_server.search.space.parameters import parameter_field
from tunery_server.search.space.points import Point
from tunery_server.search.space.space import Space

_COMPLETIONS = 1000


def carried_over(space: Space, values: Mapping[str, Any], rng: random.Random) -> Point:
    """A number becomes the nearest that the space has. What is missing, or has no match, is random."""

    def choose(name: str, dimension: Dimension) -> Any:
        if name in values:
            with suppress(InvalidArgumentError):
                return dimension.admit(values[name], name)
            if type(values[name]) in (int, float) and not is_category(dimension):
                return nearest(dimension, values[name])
        return dimension.sample(rng)

    return space.build(choose)


def completed(space: Space, values: Mapping[str, Any], rng: random.Random) -> Point:
    """A point that has all these values and keeps the rules. Raises `InvalidArgumentError` if it finds none."""

    def choose(name: str, dimension: Dimension) -> Any:
        return dimension.admit(values[name], parameter_field(name)) if name in values else dimension.sample(rng)

    for _ in range(space.affordable(_COMPLETIONS)):
        point = space.polytope.redraw(space.build(choose), rng, fixed=values)
        is_found = values.keys() <= point.keys() and space.allows(point)
        is_hopeless = point.keys() <= values.keys() or bool(values.keys() - space.dimensions.keys())
        if is_found or is_hopeless:
            break
    space.check_rules(point := space.admit({**point, **values}))
    return point


def varied(space: Space, trials: Iterable[Observation]) -> Iterator[Observation]:
    """A diverse subset: the trials that keep the rules, and differ clearly from each one kept before."""

    def differ(name: str, one: Any, other: Any) -> bool:
        if isinstance(dimension := space.dimensions[name], Range):
            return abs(dimension.to_unit(one) - dimension.to_unit(other)) > 0.1
        return bool(one != other)

    kept: list[Point] = []
    for trial in trials:
        point = trial.point
        differences = (
            any(differ(name, point[name], each[name]) for name in point.keys() & each.keys()) for each in kept
        )
        if all(differences) and space.allows(point):
            kept.append(point)
            yield trial
