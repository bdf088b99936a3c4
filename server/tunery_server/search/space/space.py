"""A study's search space."""

import copy
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import Any, Protocol

from tunery.errors import InvalidArgumentError, hint
from tunery.v1 import spec_pb2
from tunery.values import decode, encode
from tunery_server.search.space.conditions import describe_condition, parents_first, read_condition, write_condition
from tunery_server.search.space.dimensions import Continuous, Dimension, Finite, middle
from tunery_server.search.space.lattice import Lattice
from tunery_server.search.space.parameters import parameter_field, read_parameter
from tunery_server.search.space.points import Point

MAX_PARAMETERS = 1_000
MOST_DRAWS = 10_000
_DRAWS = 200
_MOST_RULE_WORK = 10_000_000
"""Some seconds' worth, for finding a first point that keeps the rules."""
_WORK_OF_A_VALUE = 5


class Rule(Protocol):
    source: str
    cost: int

    def __call__(self, point: Mapping[str, Any]) -> bool: ...


class Space:
    """Immutable and thread-safe. Making one checks the parameters, and raises `InvalidArgumentError`."""

    def __init__(self, parameters: Mapping[str, spec_pb2.Parameter]) -> None:
        if not parameters:
            raise InvalidArgumentError(
                "there is nothing to tune; add a parameter, such as `x: {type: float, min: 0, max: 1}`", "parameters"
            )
        if len(parameters) > MAX_PARAMETERS:
            raise InvalidArgumentError(
                f"there are {len(parameters):,} parameters and the limit is {MAX_PARAMETERS:,}; tune fewer",
                "parameters",
            )
        dimensions: dict[str, Dimension] = {}
        self._normal_form: dict[str, spec_pb2.Parameter] = {}
        for name in sorted(parameters):
            dimensions[name], self._normal_form[name] = read_parameter(name, parameters[name])
        conditions = {name: read_condition(name, parameters[name], dimensions) for name in dimensions}

        self.dimensions = MappingProxyType({name: dimensions[name] for name in parents_first(conditions)})
        """Each parameter's values, parents first."""
        self.conditions = MappingProxyType(conditions)
        self._lattice = Lattice({name: each.count for name, each in self.dimensions.items()}, conditions)
        self.continuous = tuple(
            name for name in sorted(self._lattice.reachable) if isinstance(dimensions[name], Continuous)
        )
        """The parameters that make the space infinite."""
        self.lattice_size = self._lattice.size
        """How many points `point_at` offers: `size`, or in an infinite space those of a very fine lattice."""
        self.size = None if self.continuous else self.lattice_size
        """The number of distinct points, which may be far beyond 64 bits; None if infinite."""

        self.rules: Sequence[Rule] = ()
        """Neither `size` nor `sample`, `point_at` or `admit` knows of them."""

        self.defaults: Mapping[str, Any] = MappingProxyType(
            {name: decode(form.default) for name, form in self._normal_form.items() if form.HasField("default")}
        )
        """The `default` of each parameter that has one, whether or not the others' make it active."""

        parents = {parent for condition in conditions.values() for parent in condition}
        self._parents = {
            name: each for name, each in dimensions.items() if name in parents and isinstance(each, Finite)
        }
        for name, condition in conditions.items():
            self._normal_form[name].MergeFrom(write_condition(condition, dimensions))

    def normal_form(self) -> dict[str, spec_pb2.Parameter]:
        """The parameters with numbers in their own types, defaults filled in, and sets of values sorted."""
        return copy.deepcopy(self._normal_form)

    def under(self, rules: Sequence[Rule], *, checked: bool = False) -> "Space":
        """This space with `require` rules. Unless they were `checked`, refuses those that leave next to nothing."""
        space, rng = copy.copy(self), random.Random(0)
        space.rules = rules
        is_small = self.size is not None and self.size <= MOST_DRAWS
        points = map(self.point_at, range(self.lattice_size)) if is_small else map(self.sample, [rng] * MOST_DRAWS)
        if rules and not checked and not space._allows_any(points):
            which = "no point of the space" if is_small else f"none of {MOST_DRAWS:,} random points"
            raise InvalidArgumentError(
                f"{which} keeps {'the rule' if len(rules) == 1 else 'all the rules'}; "
                "loosen them or narrow the ranges, and let the program work out a parameter that others fix",
                "require",
            )
        if rules and not checked:
            space._check_defaults()
        return space

    def default_point(self) -> Point | None:
        """The point of the user's defaults, or None if there are none.

        An active parameter without one takes the middle of its range or its first category, unless that breaks a rule.
        """
        if not self.defaults:
            return None
        return next(filter(self.allows, self._around_defaults()), None)

    def _around_defaults(self) -> Iterator[Point]:
        def choose(redrawn: float, name: str, dimension: Dimension) -> Any:
            if name in self.defaults:
                return copy.deepcopy(self.defaults[name])
            return dimension.sample(rng) if rng.random() < redrawn else middle(dimension)

        rng = random.Random(0)
        for attempt in range(self.affordable(MOST_DRAWS)):
            yield self.build(partial(choose, attempt / _DRAWS))

    def _check_defaults(self) -> None:
        if self.defaults and self.default_point() is None:
            first = next(self._around_defaults())
            broken = next(rule for rule in self.rules if not rule(first))
            raise InvalidArgumentError(f"the defaults break the rule `{broken.source}`; change them or it", "require")

    def _allows_any(self, points: Iterable[Point]) -> bool:
        work = 0
        for count, point in enumerate(points, 1):
            work += _WORK_OF_A_VALUE * len(point)
            for rule in self.rules:
                work += rule.cost
                if not rule(point):
                    break
            else:
                return True
            if work > _MOST_RULE_WORK:
                problem = f"none of {count:,} points keeps the rules, and they take too much work to try more"
                raise InvalidArgumentError(f"{problem}; loosen or shorten them, or narrow the ranges", "require")
        return False

    def affordable(self, draws: int) -> int:
        """As many of these draws as can be put to the rules in some seconds."""
        each = _WORK_OF_A_VALUE * len(self.dimensions) + sum(rule.cost for rule in self.rules)
        return min(draws, _MOST_RULE_WORK // each + 1)

    def allows(self, point: Mapping[str, Any]) -> bool:
        return all(rule(point) for rule in self.rules)

    def check_rules(self, point: Mapping[str, Any]) -> None:
        if broken := next((rule for rule in self.rules if not rule(point)), None):
            raise InvalidArgumentError(f"this point breaks the rule `{broken.source}`", "parameters")

    def draw(self, rng: random.Random) -> Point:
        """Rejection sampling: as `sample`, but tries for a while to keep the rules."""
        points = map(self.sample, [rng] * _DRAWS)
        return next(filter(self.allows, points), None) or self.sample(rng)

    def build(self, choose: Callable[[str, Dimension], Any]) -> Point:
        """Asks `choose` for a value of each parameter that is active, parents first."""
        point: Point = {}
        indices: dict[str, int] = {}
        for name, dimension in self.dimensions.items():
            if self.conditions[name].holds(indices):
                point[name] = choose(name, dimension)
                if name in self._parents:
                    indices[name] = self._parents[name].index_of(point[name])
        return {name: point[name] for name in sorted(point)}

    def sample(self, rng: random.Random) -> Point:
        """Draws each active parameter from its own distribution."""
        return self.build(lambda _, dimension: dimension.sample(rng))

    def point_at(self, index: int) -> Point:
        """A bijection from `range(size)`, at a cost that does not grow with the index."""
        if not 0 <= index < self.lattice_size:
            raise IndexError("the space has no point of this index")
        indices = self._lattice.unrank(index)
        return {name: self.dimensions[name].at(indices[name]) for name in sorted(indices)}

    def admit(self, point: Mapping[str, Any]) -> Point:
        """A point given by hand, in the space's own types. Raises `InvalidArgumentError` if it lies outside."""
        for name in point:
            if name not in self.dimensions:
                raise InvalidArgumentError(
                    f"the study has no such parameter; {hint(name, self.dimensions)}", parameter_field(name)
                )

        def choose(name: str, dimension: Dimension) -> Any:
            field = parameter_field(name)
            if name not in point:
                reason = f", since it is active when {self._describe(name)}" if self.conditions[name] else ""
                raise InvalidArgumentError(f"this parameter is missing; give it a value{reason}", field)
            return dimension.admit(decode(encode(point[name], field)), field)

        admitted = self.build(choose)
        if inactive := min(point.keys() - admitted.keys(), default=None):
            raise InvalidArgumentError(
                f"this parameter is active only when {self._describe(inactive)}; leave it out",
                parameter_field(inactive),
            )
        return admitted

    def contains(self, point: Mapping[str, Any]) -> bool:
        """Whether `admit` takes the point, and it keeps the rules."""
        try:
            return self.allows(self.admit(point))
        except InvalidArgumentError:
            return False

    def _describe(self, name: str) -> str:
        return describe_condition(self.conditions[name], self.dimensions)
