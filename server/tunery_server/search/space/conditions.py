"""Checks each `when`, and puts the parameters in an order in which their conditions can be decided."""

import graphlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tunery.errors import InvalidArgumentError, hint
from tunery.v1 import spec_pb2
from tunery.v1.value_pb2 import ValueList
from tunery.values import decode, encode
from tunery_server.search.space.dimensions import Dimension, Finite
from tunery_server.search.space.numeric import quote
from tunery_server.search.space.parameters import MAX_VALUES, parameter_field

MAX_ALTERNATIVES = 100

Alternative = tuple[tuple[str, frozenset[int]], ...]
"""Parents, each with indices of its values. It holds while every one of them is active and has such a value."""


@dataclass(frozen=True)
class Condition:
    """A parameter is active while any alternative holds, and always if there is none. Iterating gives its parents."""

    alternatives: tuple[Alternative, ...] = ()

    def __iter__(self) -> Iterator[str]:
        return iter(sorted({parent for alternative in self.alternatives for parent, _ in alternative}))

    def __bool__(self) -> bool:
        return bool(self.alternatives)

    def holds(self, indices: Mapping[str, int]) -> bool:
        """`indices` are those of the active parents' values."""
        return not self.alternatives or any(
            all(indices.get(parent) in allowed for parent, allowed in alternative) for alternative in self.alternatives
        )


def read_condition(name: str, spec: spec_pb2.Parameter, dimensions: Mapping[str, Dimension]) -> Condition:
    if not spec.when_any:
        return Condition((_read_alternative(name, spec.when, dimensions, "when"),) if spec.when else ())
    field = parameter_field(name, "when_any")
    if spec.when:
        raise InvalidArgumentError("give `when` or `when_any`, not both", field)
    if len(spec.when_any) > MAX_ALTERNATIVES:
        raise InvalidArgumentError(f"list {MAX_ALTERNATIVES} alternatives at most, not {len(spec.when_any):,}", field)
    alternatives = set()
    for index, each in enumerate(spec.when_any):
        if not each.when:
            problem = "this alternative names no parameter; write one such as {optimizer: [sgd]}, or remove it"
            raise InvalidArgumentError(problem, parameter_field(name, "when_any", index))
        alternatives.add(_read_alternative(name, each.when, dimensions, "when_any", index, "when"))
    return Condition(tuple(sorted(alternatives, key=lambda each: [(parent, sorted(some)) for parent, some in each])))


def write_condition(condition: Condition, dimensions: Mapping[str, Dimension]) -> spec_pb2.Parameter:
    """Its normal form, in which a single alternative is a `when`."""
    forms = [
        {parent: ValueList(values=[encode(dimensions[parent].at(i)) for i in sorted(some)]) for parent, some in each}
        for each in condition.alternatives
    ]
    if len(forms) == 1:
        return spec_pb2.Parameter(when=forms[0])
    return spec_pb2.Parameter(when_any=[spec_pb2.Condition(when=form) for form in forms])


def describe_condition(condition: Condition, dimensions: Mapping[str, Dimension]) -> str:
    """Words to follow "active when"."""

    def describe(alternative: Alternative) -> str:
        clauses = [
            f"`{parent}` is in {quote([dimensions[parent].at(index) for index in sorted(indices)])}"
            for parent, indices in alternative
        ]
        return " and ".join(_first_few(clauses))

    return ", or when ".join(_first_few(list(map(describe, condition.alternatives))))


def _first_few(texts: list[str]) -> list[str]:
    return texts if len(texts) <= 5 else [*texts[:5], "..."]


def _read_alternative(
    name: str, when: Mapping[str, ValueList], dimensions: Mapping[str, Dimension], *path: str | int
) -> Alternative:
    clauses = []
    for parent in sorted(when):
        field = parameter_field(name, *path, parent)
        dimension, values = dimensions.get(parent), when[parent].values
        if dimension is None:
            raise InvalidArgumentError(f"there is no such parameter; {hint(parent, set(dimensions) - {name})}", field)
        if not isinstance(dimension, Finite):
            raise InvalidArgumentError(
                f"`{parent}` is continuous, so it would never have exactly these values; give it a `step`", field
            )
        if not 1 <= len(values) <= MAX_VALUES:
            raise InvalidArgumentError(
                f"list 1 to {MAX_VALUES:,} values of `{parent}` under which `{name}` is active, not {len(values):,}",
                field,
            )
        for value in values:
            encode(decode(value), field)
        indices = frozenset(dimension.index_of(dimension.admit(decode(value), field)) for value in values)
        clauses.append((parent, indices))
    return tuple(clauses)


def parents_first(conditions: Mapping[str, Condition]) -> list[str]:
    """By the length of the longest chain of parents, then by name."""
    sorter = graphlib.TopologicalSorter({name: conditions[name] for name in sorted(conditions)})
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        shown = cycle if len(cycle) <= 12 else [*cycle[:10], "...", cycle[-1]]
        raise InvalidArgumentError(
            f"`when` goes round in a cycle ({' -> '.join(shown)}); remove one of these conditions",
            parameter_field(cycle[0], "when"),
        ) from None
    order: list[str] = []
    while ready := sorted(sorter.get_ready()):
        order += ready
        sorter.done(*ready)
    return order
