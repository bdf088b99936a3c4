"""Works out `when` from the parameters that a define-by-run objective asked for in each trial. Pure."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tunery.integrations.optuna.caveats import Caveats, named
from tunery.integrations.optuna.parameters import Parameter, holds, middle, snapped, values_of
from tunery.values import canonical

Point = dict[str, Any]
Clauses = dict[str, list[Any]]
When = Clauses | list[Clauses]
"""As a study file has it: in a list, any one is enough."""

MAX_PARENT_STEPS = 64
"""A wider range has another value in nearly every trial, and so would seem to explain anything."""
MAX_PARENTS = 3
LEAST_EVIDENCE = 3
"""With fewer trials than this on either side, some alternatives would explain them by chance."""


def with_conditions(
    space: Mapping[str, Parameter],
    known: Mapping[str, When],
    points: Sequence[Point],
    witnesses: Sequence[Sequence[Point]],
    caveats: Caveats,
) -> dict[str, Parameter]:
    """The space with each `when` that can be shown, parents first. A `known` one stays unless a trial breaks it.

    `witnesses` are the points that can be trusted to lack only what was inactive: first many, and last the surest.
    """
    counts = Counter(name for point in points for name in point)
    result: dict[str, Parameter] = {}
    parents: dict[str, list[Any]] = {}
    for name in sorted(space, key=lambda name: (-counts[name], _depth(name, known), name)):
        having = [point for point in points if name in point]
        groups = [[point for point in group if name not in point] for group in witnesses]
        when: When | None = known.get(name, {})
        if not (when and _parents(when) <= result.keys() and _explains(when, having, groups[-1])):
            candidates = {parent: values for parent, values in parents.items() if counts[parent] > counts[name]}
            guesses = (
                infer(space, candidates, having, lacking) for infer in (_infer, _infer_any) for lacking in groups
            )
            when = next(filter(None, guesses), None)
            if when and when != known.get(name):
                caveats.add(f"`{name}` is taken to be active when {_describe(when)}")
        result[name] = space[name] | ({"when": when} if when else {})
        if groups[-1] and not when:
            caveats.add(f"`{name}` is missing from some trials, and no `when` explains that; it is always active here")
        elif values := values_of(space[name], MAX_PARENT_STEPS):
            parents[name] = values
    return result


def fitted(space: Mapping[str, Parameter], values: Point) -> tuple[Point, str]:
    """The active parameters, with a value for each that is missing; and the names of those, for a message."""
    point: Point = {}
    for name, parameter in space.items():
        if _is_active(parameter.get("when", {}), point):
            value = values[name] if name in values else middle(parameter)
            point[name] = snapped(parameter, value) if "step" in parameter and holds(parameter, value) else value
    return point, named(point.keys() - values.keys())


def _infer(
    space: Mapping[str, Parameter], parents: Mapping[str, list[Any]], having: Sequence[Point], lacking: Sequence[Point]
) -> When | None:
    """Takes the parent that rules out most of the points in `lacking`, and so on, until none is left."""
    if not having:
        return None
    when: Clauses = {}
    while lacking and len(when) < MAX_PARENTS:
        options = []
        for parent, values in parents.items():
            if parent not in when and all(parent in point for point in having):
                is_range = "values" not in space[parent]
                allowed = _allowed(parent, values, is_range, having, lacking)
                left = [point for point in lacking if _is_active({parent: allowed}, point)]
                options.append(((len(left), len(values), is_range, parent), allowed, left))
        if not options:
            return None
        (*_, parent), allowed, left = min(options, key=lambda option: option[0])
        if len(left) == len(lacking):
            return None
        when[parent], lacking = allowed, left
    return None if lacking else when


def _infer_any(
    space: Mapping[str, Parameter], parents: Mapping[str, list[Any]], having: Sequence[Point], lacking: Sequence[Point]
) -> When | None:
    """Takes the listed parent that accounts for most of the points in `having`, and so on, until none is left."""
    options: list[Clauses] = []
    for parent, values in parents.items():
        against = {canonical(point[parent]) for point in lacking if parent in point}
        if "values" in space[parent] and against:
            options.append({parent: [value for value in values if canonical(value) not in against]})
    alternatives: list[Clauses] = []
    while having and options and len(alternatives) < MAX_PARENTS and len(lacking) >= LEAST_EVIDENCE:
        left, index = min((sum(not _is_active(each, point) for point in having), at) for at, each in enumerate(options))
        if len(having) - left < LEAST_EVIDENCE:
            return None
        alternatives.append(options.pop(index))
        having = [point for point in having if not _is_active(alternatives[-1], point)]
    return sorted(alternatives, key=list) if len(alternatives) > 1 and not having else None


def _allowed(
    parent: str, values: list[Any], is_range: bool, having: Sequence[Point], lacking: Sequence[Point]
) -> list[Any]:
    """A value that no trial speaks against is allowed: a spare parameter does less harm than a missing one."""
    seen = {canonical(point[parent]) for point in having}
    against = {canonical(point[parent]) for point in lacking if parent in point} - seen
    if not is_range:
        return [value for value in values if canonical(value) not in against]
    # In a range, one stretch, as in `for layer in range(layers)`.
    low, high = min(point[parent] for point in having), max(point[parent] for point in having)
    barred = [value for value in values if canonical(value) in against]
    return [value for value in values if not any(value <= bar < low or high < bar <= value for bar in barred)]


def _is_active(when: When, point: Point) -> bool:
    return any(
        all(name in point and canonical(point[name]) in map(canonical, values) for name, values in clauses.items())
        for clauses in _alternatives(when)
    )


def _alternatives(when: When) -> list[Clauses]:
    return when if isinstance(when, list) else [when]


def _parents(when: When) -> set[str]:
    return {parent for clauses in _alternatives(when) for parent in clauses}


def _explains(when: When, having: Sequence[Point], lacking: Sequence[Point]) -> bool:
    return all(_is_active(when, point) for point in having) and not any(_is_active(when, point) for point in lacking)


def _depth(name: str, known: Mapping[str, When]) -> int:
    level, depth = {name}, 0
    while depth <= len(known) and (level := {parent for child in level for parent in _parents(known.get(child, {}))}):
        depth += 1
    return depth


def _describe(when: When) -> str:
    return ", or when ".join(
        " and ".join(f"`{parent}` is in {canonical(values)}" for parent, values in clauses.items())
        for clauses in _alternatives(when)
    )
