"""Finds the comparisons of a rule that are linear in its parameters, so that a search can sample inside them."""

import itertools
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Literal

from jinja2 import nodes

from tunery_server.templates.jinja.expressions import SampleValues, is_number

Operator = Literal["<", "<=", "=="]

_OPERATORS: dict[str, tuple[Operator, int]] = {
    "lt": ("<", 1),
    "lteq": ("<=", 1),
    "gt": ("<", -1),
    "gteq": ("<=", -1),
    "eq": ("==", 1),
}
_NEGATIONS = {"lt": "gteq", "lteq": "gt", "gt": "lteq", "gteq": "lt", "ne": "eq", "eq": "ne"}


@dataclass(frozen=True)
class LinearComparison:
    """The sum of each parameter times its coefficient, compared with the bound."""

    coefficients: Mapping[str, float]
    operator: Operator
    bound: float
    if_inactive: Mapping[str, float]
    """What a parameter adds to the sum while it is inactive, as with `x | default(0)`."""
    needs: Set[str]
    """The comparison holds while one of these is inactive."""


class _NotLinearError(Exception):
    pass


@dataclass(frozen=True)
class _Sum:
    constant: float = 0.0
    coefficients: Mapping[str, float] = field(default_factory=dict)
    if_inactive: Mapping[str, float] = field(default_factory=dict)
    needs: frozenset[str] = frozenset()

    def __add__(self, other: "_Sum") -> "_Sum":
        def added(one: Mapping[str, float], two: Mapping[str, float]) -> dict[str, float]:
            return {**one, **{name: one.get(name, 0) + two[name] for name in two}}

        return _Sum(
            self.constant + other.constant,
            added(self.coefficients, other.coefficients),
            added(self.if_inactive, other.if_inactive),
            self.needs | other.needs,
        )

    def __mul__(self, factor: float) -> "_Sum":
        return _Sum(
            self.constant * factor,
            {name: each * factor for name, each in self.coefficients.items()},
            {name: each * factor for name, each in self.if_inactive.items()},
            self.needs,
        )

    def as_constant(self) -> float:
        if self.coefficients:
            raise _NotLinearError
        return self.constant


def linear_comparisons(rule: nodes.Node, space: SampleValues) -> tuple[list[LinearComparison], bool]:
    """Those that every point of the rule keeps, and whether the rule says no more than they do."""
    found = list(_conjuncts(rule, space, negated=False))
    return [each for each in found if each], all(found)


def _conjuncts(node: nodes.Node, space: SampleValues, negated: bool) -> Iterator[LinearComparison | None]:
    """None stands for one that is not linear."""
    match node, negated:
        case nodes.Not(node=inner), _:
            yield from _conjuncts(inner, space, not negated)
        case (nodes.And(left=left, right=right), False) | (nodes.Or(left=left, right=right), True):
            yield from _conjuncts(left, space, negated)
            yield from _conjuncts(right, space, negated)
        case nodes.Compare(expr=first, ops=links), _ if not negated or len(links) == 1:
            needs: frozenset[str] = frozenset()
            for (left, right), link in zip(itertools.pairwise([first, *(x.expr for x in links)]), links, strict=True):
                try:
                    operator, sign = _OPERATORS[_NEGATIONS[link.op] if negated else link.op]
                    total = (_sum(left, space) + _sum(right, space) * -1) * sign
                except (_NotLinearError, KeyError, ArithmeticError):
                    yield None
                    return
                # A chain is worked out from the left, and holds as soon as it comes to an inactive parameter.
                needs |= total.needs
                comparison = LinearComparison(total.coefficients, operator, -total.constant, total.if_inactive, needs)
                yield comparison if total.coefficients else None
        case _:
            yield None


def _sum(node: nodes.Node, space: SampleValues) -> _Sum:
    match node:
        case nodes.Const(value=value) if is_number(value):
            return _Sum(float(value))
        case nodes.Pos(node=inner):
            return _sum(inner, space)
        case nodes.Neg(node=inner):
            return _sum(inner, space) * -1
        case nodes.Add(left=left, right=right):
            return _sum(left, space) + _sum(right, space)
        case nodes.Sub(left=left, right=right):
            return _sum(left, space) + _sum(right, space) * -1
        case nodes.Mul(left=left, right=right):
            one, other = _sum(left, space), _sum(right, space)
            return one * other.as_constant() if one.coefficients else other * one.constant
        case nodes.Div(left=left, right=right):
            return _sum(left, space) * (1 / _sum(right, space).as_constant())
        case nodes.Pow(left=left, right=right) if (base := _sum(left, space).as_constant()) > 0:
            return _Sum(base ** _sum(right, space).as_constant())
        case nodes.Filter(name="sum", node=nodes.List(items=items) | nodes.Tuple(items=items), args=[], kwargs=[]):
            return sum((_sum(item, space) for item in items), _Sum())
        case nodes.Filter(name="default" | "d", node=nodes.Node() as inner, args=[otherwise], kwargs=[]):
            name = _numeric_parameter(inner, space)
            return _Sum(0.0, {name: 1.0}, {name: _sum(otherwise, space).as_constant()})
    name = _numeric_parameter(node, space)
    return _Sum(0.0, {name: 1.0}, needs=frozenset([name]))


def _numeric_parameter(node: nodes.Node, space: SampleValues) -> str:
    path = _path(node)
    name = ".".join(map(str, path[2:] if path[:2] == ["trial", "parameters"] else path))
    if name not in space or not all(map(is_number, space[name])):
        raise _NotLinearError
    return name


def _path(node: nodes.Node) -> list[object]:
    match node:
        case nodes.Name(name=name):
            return [name]
        case nodes.Getattr(node=owner, attr=key) | nodes.Getitem(node=owner, arg=nodes.Const(value=key)):
            return [*_path(owner), key]
    raise _NotLinearError
