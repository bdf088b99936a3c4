"""Finds a branch of a conditional space that deserves more trials. Pure.

A branch is a set of parameters that are active together. The global model judges a branch by its first few results,
which are untuned, and so settles on the one that began best. A rival is therefore tuned too, once the leader has next
to nothing left to gain.
"""

from collections.abc import Sequence
from typing import NamedTuple

from tunery_server.search.history import Observation
from tunery_server.search.space.points import Point
from tunery_server.search.space.space import Space

_SMALL_GAIN = 0.02
"""The leader's gain in its recent results, as a share of its lead over a rival."""
_TRIALS_A_PARAMETER = 4
"""A rival gets so many at most for each parameter that the leader lacks, and as many for those that they share."""


class Branch(NamedTuple):
    parents: Point
    """The values that lead into it."""
    results: list[Observation]


def rival_branch(space: Space, results: Sequence[Observation], trials: Sequence[Observation]) -> Branch | None:
    """For one objective. `trials` has the pending and the failed ones too.

    The leader keeps a third of all trials, and twice as many as any rival.
    """
    parents = {parent for condition in space.conditions.values() for parent in condition}
    if not parents or not parents.isdisjoint(space.fixed):
        return None
    feasible, tried = _by_branch([trial for trial in results if trial.feasible]), _by_branch(trials)
    leader = min(feasible, key=lambda branch: _best_loss(feasible[branch]))
    own, recent = feasible.pop(leader), 2 * len(leader)
    if len(own) < recent + len(leader) or 3 * len(tried[leader]) < len(trials):
        return None
    recent_gain = _best_loss(own[:-recent]) - _best_loss(own)
    gaps = {branch: _best_loss(others) - _best_loss(own) for branch, others in feasible.items()}
    most = {branch: min(len(own) / 2, _TRIALS_A_PARAMETER * (len(branch - leader) + 1)) for branch in gaps}
    rivals = [each for each in gaps if recent_gain < _SMALL_GAIN * gaps[each] and len(tried[each]) < most[each]]
    if not rivals:
        return None
    rival = min(rivals, key=lambda branch: gaps[branch] * len(tried[branch]))
    best = min(feasible[rival], key=lambda trial: trial.rank)
    return Branch({name: best.point[name] for name in sorted(parents & rival)}, _by_branch(results)[rival])


def _by_branch(trials: Sequence[Observation]) -> dict[frozenset[str], list[Observation]]:
    branches: dict[frozenset[str], list[Observation]] = {}
    for trial in trials:
        branches.setdefault(frozenset(trial.point), []).append(trial)
    return branches


def _best_loss(results: Sequence[Observation]) -> float:
    return min(trial.losses[0] for trial in results if trial.losses)
