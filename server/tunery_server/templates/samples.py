"""Points of a search space on which to try a command before any trial does."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any

from tunery.analysis.domains import usual_range
from tunery.v1 import spec_pb2
from tunery.v1.value_pb2 import ValueList
from tunery.values import canonical, decode

MAX_SAMPLES = 256


def sample_values(parameters: Mapping[str, spec_pb2.Parameter]) -> dict[str, list[Any]]:
    """Every listed value; of a range, both ends, a point between them, and those that a `when` names."""
    space = {name: _own_values(parameters[name]) for name in sorted(parameters)}
    for name in space:
        for when in _alternatives(parameters[name]):
            for parent, listed in when.items():
                if parent in space and not parameters[parent].values:
                    space[parent] += map(decode, listed.values)
    return {name: list({canonical(value): value for value in values}.values()) for name, values in space.items()}


def with_ancestors(names: Set[str], parameters: Mapping[str, spec_pb2.Parameter]) -> dict[str, spec_pb2.Parameter]:
    """These parameters, and those that decide whether they are active."""
    found: dict[str, spec_pb2.Parameter] = {}
    while names:
        found |= {name: parameters[name] for name in names}
        names = {parent for name in names for when in _alternatives(parameters[name]) for parent in when} - found.keys()
    return found


def samples(
    parameters: Mapping[str, spec_pb2.Parameter], space: Mapping[str, list[Any]], deciding: Set[str]
) -> Iterator[dict[str, Any]]:
    """Every combination of the `deciding` parameters and all parents or, of too many, a fixed and even selection."""
    conditions = {
        name: [
            {parent: {canonical(decode(value)) for value in listed.values} for parent, listed in when.items()}
            for when in _alternatives(parameter)
        ]
        for name, parameter in parameters.items()
    }
    parents = {parent for alternatives in conditions.values() for when in alternatives for parent in when}
    first = {name: values[0] for name, values in space.items() if name in parameters}
    varied = [name for name in first if name in deciding or name in parents]
    columns = [space[name] for name in varied]
    rows: Iterator[tuple[Any, ...]] = itertools.product(*columns)
    if math.prod(map(len, columns)) > MAX_SAMPLES:
        shuffler = random.Random(0)
        repeated = [column * math.ceil(MAX_SAMPLES / len(column)) for column in columns]
        rows = zip(*(shuffler.sample(column, MAX_SAMPLES) for column in repeated), strict=True)
    for row in rows:
        yield _active(first | dict(zip(varied, row, strict=True)), conditions)


def _alternatives(parameter: spec_pb2.Parameter) -> list[Mapping[str, ValueList]]:
    """The parameter is active while any of them holds. An empty one always does."""
    return [each.when for each in parameter.when_any] or [parameter.when]


def _own_values(parameter: spec_pb2.Parameter) -> list[Any]:
    if parameter.values:
        return [decode(value) for value in parameter.values]
    (low, high), step = usual_range(parameter), decode(parameter.step)
    if parameter.type == spec_pb2.PARAMETER_TYPE_INT:
        low, high = int(low), int(high)
        step = step or 1
    if quantum := decode(parameter.quantum):
        return [low, min(max(round((low / 2 + high / 2) / quantum) * quantum, low), high), high]
    if not step:
        return [float(low), low / 2 + high / 2, float(high)]
    last = (high - low) // step
    return [low + step * index for index in (0, min(1, last), last // 2, last)]


def _active(point: Mapping[str, Any], conditions: Mapping[str, Sequence[Mapping[str, Set[str]]]]) -> dict[str, Any]:
    def holds(when: Mapping[str, Set[str]]) -> bool:
        return all(parent in active and canonical(active[parent]) in listed for parent, listed in when.items())

    active: dict[str, Any] = {}
    while ready := {
        name: value for name, value in point.items() if name not in active and any(map(holds, conditions[name]))
    }:
        active |= ready
    return active
