"""Works out why an objective asked for one name with several ranges, and which of them hold now. Pure.

A range may differ by branch, follow from other parameters' values, or have been edited between two trials.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile

from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial

_MOST_RANGES = 6
"""With more, each would have too few trials to learn from."""
_TRIALS_PER_RANGE = 3
"""With fewer on average, any parameter would explain the ranges by chance."""


@dataclass(frozen=True)
class Ranges:
    parent: str | None
    """The parameter whose value decides the range."""
    latest: Mapping[str, BaseDistribution]
    """By `branch_of`."""

    @property
    def distinct(self) -> list[BaseDistribution]:
        return [each for index, each in enumerate(self.latest.values()) if each not in [*self.latest.values()][:index]]

    def present(self, trial: FrozenTrial) -> BaseDistribution | None:
        """The range that the objective would now ask with, in this trial's branch."""
        return self.latest.get(branch_of(trial, self.parent))


def branch_of(trial: FrozenTrial, parent: str | None) -> str:
    return repr(trial.params.get(parent)) if parent is not None else ""


def infer_ranges(name: str, trials: Sequence[FrozenTrial]) -> Ranges | None:
    """From trials that have the name, oldest first. None where no few ranges account for them.

    It takes the explanation that needs the fewest branches and edits.
    """
    first = trials[0].distributions[name]
    if all(trial.distributions[name] == first for trial in trials):
        return Ranges(None, {"": first})
    asked_before = takewhile(lambda other: other != name, trials[-1].params)
    costs = {parent: cost for parent in (*asked_before, None) if (cost := _cost(name, parent, trials))}
    if not costs or min(costs.values()) * _TRIALS_PER_RANGE > len(trials):
        return None
    parent = min(costs, key=costs.__getitem__)
    ranges = Ranges(parent, {branch_of(trial, parent): trial.distributions[name] for trial in trials})
    return ranges if len(ranges.distinct) <= _MOST_RANGES else None


def _cost(name: str, parent: str | None, trials: Sequence[FrozenTrial]) -> int | None:
    """The number of branches, plus that of edits. None if a branch went back to a range, which is seldom an edit."""
    branches: dict[str, list[BaseDistribution]] = {}
    for trial in trials:
        branches.setdefault(branch_of(trial, parent), []).append(trial.distributions[name])
    histories = [[distribution for distribution, _ in groupby(branch)] for branch in branches.values()]
    return sum(map(len, histories)) if all(len(set(each)) == len(each) for each in histories) else None
