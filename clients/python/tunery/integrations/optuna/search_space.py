"""The search space that a define-by-run objective has shown so far, and its trials as points of it. Pure."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from tunery.integrations.optuna import positions
from tunery.integrations.optuna.caveats import Caveats
from tunery.integrations.optuna.conditions import Point, fitted, with_conditions
from tunery.integrations.optuna.parameters import Parameter, beside_values, from_distribution, is_number
from tunery.integrations.optuna.ranges import Ranges, infer_ranges

Plan = dict[str, float]
"""By Optuna's name, the position of each value that a trial is to get if it asks."""

PLAN_ATTRIBUTE = "tunery:plan"
"""The system attribute of a trial that holds its `Plan`."""

_EVIDENCE = 32
_SHORT_RANGE = 16
_MOST_LISTED = 10_000
_LARGEST_NUMBER = 2**40
_POSITION: Parameter = {"type": "float", "min": 0.0, "max": 1.0}


def agrees_with(plan: Plan, trial: FrozenTrial) -> bool:
    """Whether the plan leads to every value that the trial has."""
    return all(
        distribution.single() or (name in plan and positions.stands_for(distribution, plan[name], trial.params[name]))
        for name, distribution in trial.distributions.items()
    )


@dataclass(frozen=True)
class _Axis:
    """One parameter of the search. With no `distribution`, it is the position in whatever range a trial asks with."""

    key: str
    distribution: BaseDistribution | None

    @cached_property
    def parameter(self) -> Parameter:
        distribution = self.distribution
        if isinstance(distribution, IntDistribution) and _are_plain([distribution.low, distribution.high]):
            return from_distribution(distribution)
        if not (distribution and (count := positions.count(distribution))) or count > _MOST_LISTED:
            return _POSITION
        if not isinstance(distribution, CategoricalDistribution):
            return {"type": "int", "min": 0, "max": count - 1}
        # Optuna has no list with an order, so batch sizes and the like are written as categories.
        choices: Sequence[Any] = distribution.choices
        if count > 2 and _are_plain(choices) and len(set(choices)) == count:
            return {"type": "discrete", "values": sorted(choices)}
        return {"type": "categorical", "values": list(range(count))}

    @cached_property
    def _keeps_values(self) -> bool:
        is_whole = isinstance(self.distribution, IntDistribution) and self.parameter is not _POSITION
        return is_whole or self.parameter["type"] == "discrete"

    def value_at(self, position: float) -> Any:
        if self.distribution is None or self.parameter is _POSITION:
            return position
        if self._keeps_values:
            return positions.value_at(self.distribution, position)
        count = positions.count(self.distribution) or 1
        return min(int(position * count), count - 1)

    def position_of(self, value: Any) -> float:
        if self.distribution is None or self.parameter is _POSITION:
            return float(value)
        if self._keeps_values:
            return positions.position_of(self.distribution, value)
        return float(value + 0.5) / (positions.count(self.distribution) or 1)


class SearchSpace:
    """Two are equal if they turn any trial into the same point.

    A name has one axis for each of its ranges. A parameter that no `when` explains, such as one under `if x > 0.5`, is
    always active. A trial that did not ask for it has the planned value, so the search learns where it matters.
    """

    def __init__(self, trials: Sequence[FrozenTrial], most_parameters: int) -> None:
        evidence = _evidence(trials)
        having: dict[str, list[FrozenTrial]] = {}
        for trial in evidence:
            for name in _tuned(trial):
                having.setdefault(name, []).append(trial)
        self._ranges: dict[str, Ranges | None] = {}
        self._axes: dict[str, list[_Axis]] = {}
        made = 0
        for name, own in having.items():
            ranges = infer_ranges(name, own)
            distributions = ranges.distinct if ranges else [None]
            if made + len(distributions) <= most_parameters:
                self._ranges[name] = ranges
                self._axes[name] = [_Axis(_key(name, at), each) for at, each in enumerate(distributions, made)]
                made += len(distributions)

        self._unconditional = {axis.key: axis.parameter for axes in self._axes.values() for axis in axes}
        self.parameters = self._with_conditions(evidence)
        """As a study file has them."""

    def _with_conditions(self, evidence: Sequence[FrozenTrial]) -> dict[str, Parameter]:
        given = [(trial, values) for trial in evidence if (values := self._given(trial)) is not None]
        # A trial that broke off may not have asked for all its parameters yet, unless it had begun to report.
        complete = [values for trial, values in given if trial.state == TrialState.COMPLETE]
        begun = [values for trial, values in given if trial.state != TrialState.COMPLETE and trial.intermediate_values]
        # A continuous parameter is never taken for a parent.
        shown = {key: each if _may_be_parent(each) else _POSITION for key, each in self._unconditional.items()}
        points = [values for _, values in given]
        inferred = with_conditions(shown, {}, points, [complete + begun, complete], Caveats("trial"))
        return {key: self._unconditional[key] | beside_values(each) for key, each in inferred.items()}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SearchSpace):
            return NotImplemented
        return (self._ranges, self._axes, self.parameters) == (other._ranges, other._axes, other.parameters)

    def without_conditions(self) -> "SearchSpace":
        space = copy.copy(self)
        space.parameters = self._unconditional
        return space

    def point_of(self, trial: FrozenTrial) -> Point | None:
        """None for a trial that has no value yet, or one outside the present ranges."""
        plan, given = trial.system_attrs.get(PLAN_ATTRIBUTE, {}), self._given(trial)
        if given is None or not (given or plan):
            return None
        planned = {axis.key: axis.value_at(plan[name]) for name in plan for axis in self._axes.get(name, ())}
        return fitted(self.parameters, planned | given)[0]

    def plan_of(self, point: Point) -> Plan:
        active = ((name, axis) for name, axes in self._axes.items() for axis in axes if axis.key in point)
        return {name: axis.position_of(point[axis.key]) for name, axis in active}

    def repeats(self, plan: Plan, trial: FrozenTrial) -> bool:
        """Two points can be one trial: positions may round to one value, or differ in a value that is not asked for.

        A trial from before the objective gained a parameter, or had a range edited, is never repeated.
        """
        if trial.state != TrialState.COMPLETE or not plan.keys() <= trial.system_attrs.get(PLAN_ATTRIBUTE, {}).keys():
            return False
        explained = ((name, ranges) for name in _tuned(trial) if (ranges := self._ranges.get(name)))
        return agrees_with(plan, trial) and all(
            ranges.present(trial) == trial.distributions[name] for name, ranges in explained
        )

    def fixed(self, trial: FrozenTrial, coming: Mapping[str, Any]) -> Point:
        """The values that the trial has, and those that it is sure to get, as far as they lie in the space."""
        values = {
            axis.key: axis.value_at(positions.position_of(axis.distribution, value))
            for name, value in coming.items()
            for axis in self._axes.get(name, ())
            if axis.distribution and positions.contains(axis.distribution, value)
        }
        return values | {key: value for key, value in self._values(trial) if value is not None}

    def _given(self, trial: FrozenTrial) -> Point | None:
        values = dict(self._values(trial))
        return None if None in values.values() else values

    def _values(self, trial: FrozenTrial) -> Iterator[tuple[str, Any]]:
        """What the trial asked for, by axis. None stands for a value outside the present range."""
        plan = trial.system_attrs.get(PLAN_ATTRIBUTE, {})
        for name in filter(self._axes.__contains__, _tuned(trial)):
            ranges, asked, value = self._ranges[name], trial.distributions[name], trial.params[name]
            if ranges is None:
                # Many positions round to one whole number. Told the middle one, the search would try the others again.
                is_as_planned = name in plan and positions.stands_for(asked, plan[name], value)
                yield self._axes[name][0].key, plan[name] if is_as_planned else positions.position_of(asked, value)
                continue
            present = ranges.present(trial) or asked
            axis = next((axis for axis in self._axes[name] if axis.distribution == present), None)
            if axis and positions.contains(present, value):
                yield axis.key, axis.value_at(positions.position_of(present, value))
            else:
                yield (axis or self._axes[name][0]).key, None


def _evidence(trials: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    """The latest trials, and for each name the first that have it and that lack it. So a long study costs no more."""
    trials = [trial for trial in trials if trial.params]
    chosen = {trial.number: trial for trial in trials[-_EVIDENCE:]}
    complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    for name in set().union(*(trial.params for trial in trials)):
        having = (trial for trial in trials if name in trial.params)
        lacking = (trial for trial in complete if name not in trial.params)
        chosen |= {trial.number: trial for each in (having, lacking) for trial in islice(each, _EVIDENCE)}
    return [chosen[number] for number in sorted(chosen)]


def _may_be_parent(parameter: Parameter) -> bool:
    """A list, a short range, or a count of layers or the like. Any other range would explain trials only by chance."""
    return "values" in parameter or parameter["max"] - parameter["min"] < _SHORT_RANGE or parameter["min"] <= 2


def _tuned(trial: FrozenTrial) -> list[str]:
    """In the order in which it asked for them."""
    return [name for name, distribution in trial.distributions.items() if not distribution.single()]


def _key(name: str, index: int) -> str:
    """Optuna takes any name. Its letters stay, since the search tells by them what sets the length of a training."""
    return f"{index:04}_{''.join(filter(str.isalpha, name))[:64]}"


def _are_plain(values: Sequence[Any]) -> bool:
    return all(is_number(value) and abs(value) < _LARGEST_NUMBER for value in values)
