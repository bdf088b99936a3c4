"""Turns `parameters` into a study's parameters, and a point of those back into an estimator's."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tunery.errors import InvalidArgumentError, field_path
from tunery.integrations.sklearn.distributions import Choices, Distribution, read_distribution
from tunery.studyfile.reader import SpecReader
from tunery.v1.spec_pb2 import Parameter

Point = Mapping[str, Any]

_BRANCH = "(branch)"
"""For a list of dicts, the parameter that says which one a point is from. No estimator has one of this name."""
_LONGEST_NAME = 120


class _Entry(NamedTuple):
    name: str
    """The estimator's name for it."""
    distribution: Distribution
    when: Any


class SearchSpace:
    def __init__(self, parameters: Mapping[str, Any] | Sequence[Any], random_state: np.random.RandomState) -> None:
        branches = [parameters] if isinstance(parameters, Mapping) else parameters
        for branch in branches:
            if not (isinstance(branch, Mapping) and all(isinstance(name, str) for name in branch)):
                raise InvalidArgumentError(f"expected a dict with names as keys, but found {branch!r}", "parameters")
        if not branches:
            raise InvalidArgumentError("this list is empty; give a dict, or a list of dicts", "parameters")
        self._entries: dict[str, _Entry] = {}
        # An empty dict is one point, the estimator as it is. A study needs a parameter even so.
        has_branches = len(branches) > 1 or not branches[0]
        if has_branches:
            self._entries[_BRANCH] = _Entry(_BRANCH, Choices(range(len(branches)), {"type": "categorical"}), None)
        for index, (branch, names) in enumerate(zip(branches, _study_names(branches), strict=True)):
            for name in sorted(branch):
                distribution = read_distribution(branch[name], field_path("parameters", name), random_state)
                when = _condition(distribution.section.get("when"), names, {_BRANCH: [index]} if has_branches else {})
                self._entries[names[name]] = _Entry(name, distribution, when)

    def searched_parameters(self) -> dict[str, Parameter]:
        return {name: _read(each, each.distribution.section) for name, each in self._entries.items()}

    def stored_parameters(self) -> dict[str, Parameter]:
        """For a study that is kept: with a distribution's values, where the search has its quantiles."""
        return {name: _read(each, each.distribution.stored_section) for name, each in self._entries.items()}

    def stored_point(self, point: Point) -> Point:
        return {name: self._entries[name].distribution.stored_value(value) for name, value in point.items()}

    def params(self, point: Point) -> dict[str, Any]:
        """For the estimator's `set_params`."""
        active = [(self._entries[name], value) for name, value in point.items() if name != _BRANCH]
        return {entry.name: entry.distribution.value(value) for entry, value in active}


def _study_names(branches: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    """For each branch, its parameters' names in the study, where none has a space and no two are alike."""
    legal = {name: re.sub(r"[\s=]", "_", name)[-_LONGEST_NAME:] for branch in branches for name in branch}
    totals = Counter(legal[name] for branch in branches for name in branch)
    seen: Counter[str] = Counter()

    def unique(name: str) -> str:
        seen[name] += 1
        return name if totals[name] == 1 else f"{name}.{seen[name]}"

    return [{name: unique(legal[name]) for name in sorted(branch)} for branch in branches]


def _condition(when: Any, names: Mapping[str, str], branch: Mapping[str, Any]) -> Any:
    """The user's `when` in the study's names, and within its branch. One of a wrong shape is left to the reader."""
    if when is None:
        return branch or None
    if isinstance(when, list | tuple):
        return [_condition(alternative, names, branch) for alternative in when]
    if isinstance(when, Mapping):
        return {**{names.get(parent, parent): values for parent, values in when.items()}, **branch}
    return when


def _read(entry: _Entry, section: Mapping[str, Any]) -> Parameter:
    keys = ("parameters", entry.name)
    parameter: Parameter = SpecReader().message(Parameter.DESCRIPTOR, {**section, "when": entry.when}, keys)
    return parameter
