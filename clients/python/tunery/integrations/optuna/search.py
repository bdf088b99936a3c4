"""Runs the manager's search on Optuna's trials, in this process. No other module here imports the server."""

import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

# Loaded now, so that a study's `timeout` is not spent on loading it.
import scipy.stats  # noqa: F401
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState

from tunery.errors import InvalidArgumentError
from tunery.integrations.optuna.conditions import Point
from tunery.integrations.optuna.constraints import constraints_of
from tunery.integrations.optuna.search_space import Plan, SearchSpace
from tunery.studyfile.reader import SpecReader
from tunery.v1.spec_pb2 import Algorithm, StudySpec
from tunery_server.search import Observation, Space, Suggester, Task, make_algorithm, point_key
from tunery_server.search.forecast import MOST_POINTS, Curve
from tunery_server.search.space.space import MAX_PARAMETERS

__all__ = ["MAX_PARAMETERS", "Problem", "Search"]

_OFFERS = 8
_NO_POINT = point_key({})


class Problem(NamedTuple):
    """All that a suggestion depends on, but for the trials."""

    space: SearchSpace
    fixed: Point
    directions: Sequence[StudyDirection]
    constraints: Sequence[str]
    seed: int


class Search:
    """A cache: a new instance suggests what a used one does, only more slowly. Not thread-safe."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._space = problem, problem.space
        try:
            space = _read(self._space)
        except InvalidArgumentError:
            # Nothing else can be refused but conditions that are too entangled, and the search can do without them.
            self._space = self._space.without_conditions()
            space = _read(self._space)
        self._size = space.size or math.inf
        task = Task(space.fixing(problem.fixed), len(problem.directions), problem.seed)
        self._suggester = Suggester(make_algorithm(Algorithm(), task))
        self._finished: dict[int, FrozenTrial] = {}
        self._keys: dict[int, bytes] = {}
        self._seen = 0

    def serves(self, problem: Problem, trials: Sequence[FrozenTrial]) -> bool:
        """Whether these trials carry on from those that it has seen. One sampler may be given to several studies."""
        if problem != self._problem or len(trials) < self._seen:
            return False
        return all(trials[number] is trial or trials[number] == trial for number, trial in self._finished.items())

    def suggest(self, number: int, trials: Sequence[FrozenTrial], skip: int) -> Plan:
        """For the trial of this number, among all of the study's. Empty if no new point is found.

        The first `skip` points are left to other processes.
        """
        new = [trial for trial in trials if trial.number not in self._finished]
        changed = [_ignored(number) if trial.number == number else self._observation(trial) for trial in new]
        self._seen = len(trials)
        self._finished |= {trial.number: trial for trial in new if trial.state.is_finished()}
        for each in changed:
            self._keys[each.number] = point_key(each.point)
        taken = set(self._keys.values())
        if len(taken - {_NO_POINT}) >= self._size:
            return {}
        self._suggester.observe(changed)
        self._suggester.restart_sweep()
        suggestions = self._suggester.suggest(number, skip + _OFFERS, taken.intersection)
        plans = (self._space.plan_of(suggestion.point) for suggestion in islice(suggestions, skip, None))
        return next(filter(self._is_new, plans), {})

    def _is_new(self, plan: Plan) -> bool:
        return not any(self._space.repeats(plan, trial) for trial in self._finished.values())

    def _observation(self, trial: FrozenTrial) -> Observation:
        if (point := self._space.point_of(trial)) is None:
            return _ignored(trial.number)
        if not trial.state.is_finished():
            return Observation(trial.number, point, None, pending=True)
        signs = [-1 if direction == StudyDirection.MAXIMIZE else 1 for direction in self._problem.directions]
        is_pruned = trial.state == TrialState.PRUNED
        values = trial.values
        if is_pruned and trial.last_step is not None and len(signs) == 1:
            values = [trial.intermediate_values[trial.last_step]]
        # To prune a trial before its first report is Optuna's way to refuse a point.
        if trial.state == TrialState.FAIL or not values or not all(map(math.isfinite, values)):
            return Observation(trial.number, point, None, pending=False, failed=True, state="failed")
        return Observation(
            trial.number,
            point,
            tuple(sign * value for sign, value in zip(signs, values, strict=True)),
            pending=False,
            excesses=self._excesses(trial),
            state="stopped" if is_pruned else "succeeded",
            curves=(_curve(trial, signs[0]),) if trial.intermediate_values and len(signs) == 1 else (),
            cut_short=is_pruned,
        )

    def _excesses(self, trial: FrozenTrial) -> tuple[float, ...]:
        """In Optuna a complete trial meets a constraint that it never set. Of a pruned one, nothing is known."""
        missing = 0.0 if trial.state == TrialState.COMPLETE else math.inf
        excesses = (constraints_of(trial).get(name, missing) for name in self._problem.constraints)
        return tuple(0.0 if excess == -math.inf else excess for excess in excesses)


def _read(space: SearchSpace) -> Space:
    return Space(SpecReader().message(StudySpec.DESCRIPTOR, {"parameters": space.parameters}).parameters)


def _ignored(number: int) -> Observation:
    return Observation(number, {}, None, pending=False, abandoned=True)


def _curve(trial: FrozenTrial, sign: int) -> Curve:
    """A long one is averaged down."""
    points = sorted((step, sign * value) for step, value in trial.intermediate_values.items() if math.isfinite(value))
    width = len(points) // MOST_POINTS + 1
    stretches = [points[start : start + width] for start in range(0, len(points), width)]
    steps = tuple(stretch[-1][0] for stretch in stretches)
    return Curve(steps, tuple(sum(loss / len(stretch) for _, loss in stretch) for stretch in stretches))
