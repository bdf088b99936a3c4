"""A study's search space."""

import copy
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from types import MappingProxyType
from typing import Any

from tunery.errors import InvalidArgumentError, field_path, hint
from tunery.v1 import spec_pb2
from tunery.values import canonical, decode, encode
from tunery_server.search.space.conditions import describe_condition, parents_first, read_condition, write_condition
from tunery_server.search.space.dimensions import Continuous, Dimension, middle
from tunery_server.search.space.lattice import Lattice
from tunery_server.search.space.numeric import quote
from tunery_server.search.space.parameters import parameter_field, read_parameter
from tunery_server.search.space.points import Point
from tunery_server.search.space.polytope import Polytope
from tunery_server.search.space.rule import Rule

MAX_PARAMETERS = 1_000
MOST_DRAWS = 10_000
_DRAWS = 200
_MOST_RULE_WORK = 10_000_000
"""Some seconds' worth, for finding a first point that keeps the rules."""
_WORK_OF_A_VALUE = 5
_REDRAWS_IN_A_FAILED_ONE = 10
"""Looking in vain for a way inside the linear rules takes this many times the work of a draw there."""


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

        self.defaults: Mapping[str, Any] = MappingProxyType(
            {name: decode(form.default) for name, form in self._normal_form.items() if form.HasField("default")}
        )
        """The `default` of each parameter that has one, whether or not the others' make it active."""

        self._named_values: dict[str, dict[str, int]] = {}
        """For each parent, the index of each value that a condition names, by its canonical text."""
        for name, condition in conditions.items():
            self._normal_form[name].MergeFrom(write_condition(condition, dimensions))
            for parent, indices in chain.from_iterable(condition.alternatives):
                named = self._named_values.setdefault(parent, {})
                named |= {canonical(dimensions[parent].at(index)): index for index in indices}

        self.rules: Sequence[Rule] = ()
        """`size`, `point_at` and `admit` do not know of them, and `sample` only of their linear parts."""
        self.polytope = Polytope((), self.dimensions, self._named_values)
        self.fixed: Mapping[str, Any] = {}
        """Values that `build`, and so `sample`, always give. `size`, `point_at` and `admit` do not know of them."""

    def normal_form(self) -> dict[str, spec_pb2.Parameter]:
        """The parameters with numbers in their own types, defaults filled in, and sets of values sorted."""
        return copy.deepcopy(self._normal_form)

    def under(self, rules: Sequence[Rule], *, checked: bool = False) -> "Space":
        """This space with `require` rules. Unless they were `checked`, refuses those that leave next to nothing."""
        space = copy.copy(self)
        space.rules, space.polytope = rules, Polytope(rules, self.dimensions, self._named_values)
        if rules and not checked:
            space.polytope.check_equalities()
            space._check_any_allowed()
            space._check_defaults()
        return space

    def fixing(self, values: Mapping[str, Any]) -> "Space":
        """This space, in which only the other parameters are left to choose. Trials with other values still count."""
        space = copy.copy(self)
        space.fixed = values
        return space

    def _check_any_allowed(self) -> None:
        is_small = self.size is not None and self.size <= MOST_DRAWS
        rng, work, rule_work, count = random.Random(0), 0, 0, 0
        for count in range(1, 1 + (self.lattice_size if is_small else MOST_DRAWS)):
            point = self.point_at(count - 1) if is_small else self.sample(rng)
            is_inside = self.polytope.contains(point, leniently=True)
            redraws = 0 if is_small else 1 if is_inside else _REDRAWS_IN_A_FAILED_ONE
            work += _WORK_OF_A_VALUE * len(point) + redraws * self.polytope.cost
            if is_inside:
                for rule in self.rules:
                    rule_work += rule.cost
                    if not rule(point):
                        break
                else:
                    return
            if work + rule_work > _MOST_RULE_WORK:
                if self.polytope and rule_work < work:
                    break
                problem = f"none of {count:,} points keeps the rules, and they take too much work to try more"
                raise InvalidArgumentError(f"{problem}; loosen or shorten them, or narrow the ranges", "require")
        which = "no point of the space" if count == self.size and is_small else f"none of {count:,} random points"
        raise InvalidArgumentError(
            f"{which} keeps {'the rule' if len(self.rules) == 1 else 'all the rules'}; "
            "loosen them or narrow the ranges, and let the program work out a parameter that others fix",
            "require",
        )

    def default_point(self) -> Point | None:
        """The point of the user's defaults; None if there are none, or if the rules bar them.

        An active parameter without one takes the middle of its range or its first category, unless that breaks a rule.
        """
        return next(filter(self.allows, self._with_defaults()), None) if self.defaults else None

    def _with_defaults(self) -> Iterator[Point]:
        """Points that have the defaults, and in which ever more of the other parameters leave their middles."""

        def choose(share_drawn: float, name: str, dimension: Dimension) -> Any:
            if name in self.defaults:
                return copy.deepcopy(self.defaults[name])
            return dimension.sample(rng) if rng.random() < share_drawn else middle(dimension)

        rng = random.Random(0)
        yield (first := self.build(partial(choose, 0)))
        if not self.polytope.contains(first):
            yield self.polytope.centre(first, fixed=self.defaults)
        draws = self.affordable(MOST_DRAWS) // (_REDRAWS_IN_A_FAILED_ONE if self.polytope else 1) + 1
        for draw in range(draws):
            point = self.build(partial(choose, 2 * (draw + 1) / min(draws, _DRAWS)))
            yield self.polytope.redraw(point, rng, fixed=self.defaults)

    def _check_defaults(self) -> None:
        first = next(self._with_defaults())
        broken = {index: rule for index, rule in enumerate(self.rules) if self.defaults and not rule(first)}
        for index, rule in broken.items():
            if (named := rule.parameters & first.keys()) and named <= self.defaults.keys():
                shown = ", ".join(f"{name}={quote(first[name])}" for name in sorted(named)[:8])
                problem = f"the defaults break this rule ({shown}); change a `default`, or the rule"
                raise InvalidArgumentError(problem, field_path("require", index))
        if broken and self.default_point() is None:
            raise InvalidArgumentError(
                "with the defaults, no values were found for the other parameters that keep the rules; "
                "change a `default`, or give one to each parameter of this rule",
                field_path("require", min(broken)),
            )

    def affordable(self, draws: int) -> int:
        """As many of these draws as can be made and put to the rules in some seconds."""
        each = _WORK_OF_A_VALUE * len(self.dimensions) + self.polytope.cost + sum(rule.cost for rule in self.rules)
        return min(draws, _MOST_RULE_WORK // each + 1)

    def allows(self, point: Mapping[str, Any]) -> bool:
        # The inequalities are many times faster than the rules that they come from.
        return self.polytope.contains(point, leniently=True) and all(rule(point) for rule in self.rules)

    def check_rules(self, point: Mapping[str, Any]) -> None:
        if broken := next((rule for rule in self.rules if not rule(point)), None):
            raise InvalidArgumentError(f"this point breaks the rule `{broken.source}`", "parameters")

    def draw(self, rng: random.Random) -> Point:
        """As `sample`, but tries for a while to keep the other rules too, by rejection."""
        points = map(self.sample, [rng] * _DRAWS)
        return next(filter(self.allows, points), None) or self.sample(rng)

    def build(self, choose: Callable[[str, Dimension], Any]) -> Point:
        """Asks `choose` for a value of each parameter that is active and not fixed, parents first."""
        return self._build(choose, self.fixed)

    def _build(self, choose: Callable[[str, Dimension], Any], fixed: Mapping[str, Any]) -> Point:
        point: Point = {}
        indices: dict[str, int] = {}
        for name, dimension in self.dimensions.items():
            if self.conditions[name].holds(indices):
                point[name] = fixed[name] if name in fixed else choose(name, dimension)
                if name in self._named_values:
                    indices[name] = self._named_values[name].get(canonical(point[name]), -1)
        return {name: point[name] for name in sorted(point)}

    def sample(self, rng: random.Random) -> Point:
        """Draws each active parameter from its own distribution, within what the linear rules allow.

        The point breaks one only where its parents and categories leave no way to keep it, or next to none.
        """
        point = self.build(lambda _, dimension: dimension.sample(rng))
        return self.polytope.redraw(point, rng) if self.polytope else point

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

        admitted = self._build(choose, {})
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
