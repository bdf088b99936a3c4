"""`repeats: auto`: decides when a point runs again on another seed, and which.

Half way through the budget, one repeat of a leader shows whether results are noisy. If they are, the end of the
budget goes to the contenders: the points that noise may have kept from being first. The more of them there are, the
sooner the race starts. Each repeat goes to the one with the lowest confidence bound, so those that fall behind get no
more. Maron and Moore (1997), "The Racing Algorithm: Model Selection for Lazy Learners".
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from tunery.studyfile.durations import to_seconds
from tunery.v1 import spec_pb2
from tunery_server.search.algorithm import Spent, Suggestion, Task
from tunery_server.search.estimates import FAILED_REPEATS, LEADERS, TARGET_RUNS, Estimate, NoiseModel
from tunery_server.search.history import History, Observation

_PROBE_AT = 0.5
_MEASURE_AT = 0.65
"""The shares of the budget at which the first repeat runs, and those that measure the noise."""
_MEASURING_REPEATS = 3
_LEADING = 10
_TELLING_VALUES = 3
"""Two equal curves with so many different values are not equal by chance."""
_CONFIDENCE_ERRORS = 1.5
_RUNS = 5
"""How many a contender is expected to need. Once the space has no new point, it may have twice as many."""
_WINNER_RUNS = 2
# A short search still gains more from new points than from a surer choice.
_SEARCH_TRIALS = 25
_MOST_SHARE = 0.3
_LEAST_RACE = 3
_LEAST_LAST_RACE = 30
"""How many repeats a race may have at least: beside a search, and once the space has no new point."""
_OPEN_ENDED_START = 10
_OPEN_ENDED_SHARE = 0.15


@dataclass(frozen=True)
class _Entrant:
    point: Observation
    estimates: Sequence[Estimate]
    optimistic: Sequence[float]
    runs: int
    """Also those that are pending, or gave no result."""


class Race:
    """Like an algorithm, it holds nothing that cannot be rebuilt from the stored trials. Not thread-safe."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self.history = History(task.space, LEADERS, 900, forecasts=False)
        self._version = -1
        self._points: list[Observation] = []
        self._models: list[NoiseModel] = []
        self._model_sees_noise: bool | None = None

    def repeat(self, spent: Spent, chosen: Sequence[Observation], *, has_new: bool = True) -> Suggestion | None:
        """The repeat that should run next, if any. `has_new` says whether a new point could run in its place."""
        self._update()
        entrants = self._entrants(chosen)
        if not entrants or self._cannot_repeat:
            return None
        picked = self._meeting_target(entrants) or self._scheduled(entrants, spent, chosen, has_new)
        if picked is None:
            return None
        return Suggestion(picked.point.point, repeat_of=picked.point.number)

    def _update(self) -> None:
        if self._version == self.history.version:
            return
        self._version, self._model_sees_noise = self.history.version, None
        self._points = [point for point in self.history.trials.values() if point.full_results]
        try:
            self._models = [
                NoiseModel.fit([_samples(point, index) for point in self._points])
                for index in range(self._task.objectives)
            ]
        except OverflowError:
            self._points = []

    def _entrants(self, chosen: Sequence[Observation]) -> list[_Entrant]:
        """The best on the first objective first."""
        entrants = []
        for point in self._points:
            has_diverged = any(run.state == "infeasible" for run in point.runs)
            if has_diverged or not point.feasible or not self._task.space.allows(point.point):
                continue
            runs = (len(point.runs) or 1) + sum(each.repeat_of == point.number for each in chosen)
            samples = [(model, _samples(point, index)) for index, model in enumerate(self._models)]
            bounds = [
                model.mean(each) - _CONFIDENCE_ERRORS * model.own_std / math.sqrt(runs) for model, each in samples
            ]
            entrants.append(_Entrant(point, [model.estimate(each) for model, each in samples], bounds, runs))
        return sorted(entrants, key=lambda each: [estimate.mean for estimate in each.estimates])

    def _meeting_target(self, entrants: Sequence[_Entrant]) -> _Entrant | None:
        """A point that seems to meet the target, and has yet to show that it does."""
        targets = [
            (index, -each.target if each.goal == spec_pb2.GOAL_MAXIMIZE else each.target)
            for index, each in enumerate(self._task.spec.objectives)
            if each.HasField("target")
        ]
        for entrant in entrants if targets else ():
            if all(entrant.estimates[index].mean <= target for index, target in targets):
                needed = TARGET_RUNS if self._is_noisy else 2
                failed = sum(not run.pending and not run.full_results for run in entrant.point.runs)
                if failed < TARGET_RUNS:
                    return entrant if entrant.runs - failed < needed else None
        return None

    def _scheduled(
        self, entrants: Sequence[_Entrant], spent: Spent, chosen: Sequence[Observation], has_new: bool
    ) -> _Entrant | None:
        repeats = self._repeats + [each for each in chosen if each.repeat_of]
        done = spent.trials + len(chosen)
        left = self._trials_left(entrants, spent, len(chosen)) if has_new else 0
        is_open_ended = left == math.inf
        used = min(done / (2 * _OPEN_ENDED_START), 1) if is_open_ended else done / (done + left)
        if not self._is_noisy:
            return self._probe(entrants, repeats) if used >= _PROBE_AT else None
        most = max(_MOST_SHARE * (done + left - _SEARCH_TRIALS), _LEAST_RACE if has_new else _LEAST_LAST_RACE)
        unmeasured = _MEASURING_REPEATS - len(repeats)
        # A short race is not planned ahead. Its few repeats wait for the end, when the likely winner is known.
        is_time_to_measure = used >= _MEASURE_AT if most >= 2 * _MEASURING_REPEATS else left <= unmeasured
        if unmeasured > 0 and is_time_to_measure:
            return min(entrants[:2], key=lambda each: each.runs)
        contenders = _contenders(entrants)
        wanted = _WINNER_RUNS if len(contenders) == 1 else _RUNS if has_new else 2 * _RUNS
        needed = sum(max(wanted - each.runs, 0) for each in contenders)
        if is_open_ended:
            is_due = len(repeats) < _OPEN_ENDED_SHARE * (done - _OPEN_ENDED_START)
        else:
            allowed = round(most) - len(repeats)
            is_due = allowed > 0 and left <= min(needed, allowed)
        if not (needed and is_due):
            return None
        if self._task.objectives > 1:
            return min(contenders, key=lambda each: each.runs)
        return min(contenders, key=lambda each: (each.runs >= 2 * wanted, each.optimistic))

    @property
    def _repeats(self) -> list[Observation]:
        return [run for point in self.history.trials.values() for run in point.runs if run.repeat_of]

    @property
    def _cannot_repeat(self) -> bool:
        failed = sum(run.state == "failed" for run in self._repeats)
        return failed >= FAILED_REPEATS and all(model.std is None for model in self._models)

    @property
    def _is_noisy(self) -> bool:
        return any(model.std for model in self._models)

    def _probe(self, entrants: Sequence[_Entrant], repeats: Sequence[Observation]) -> _Entrant | None:
        """While no repeat has shown noise."""
        results = sum(bool(run.full_results) for run in repeats)
        if any(run.pending for run in repeats) or results > 1 or len(repeats) >= TARGET_RUNS:
            return None
        if results and not self._tie_may_be_chance(entrants):
            return None
        unrepeated = [each for each in entrants if each.runs == 1]
        return min(unrepeated[:_LEADING], key=_randomness_turned_off, default=None)

    def _tie_may_be_chance(self, entrants: Sequence[_Entrant]) -> bool:
        """Two runs can end alike where results are coarse, as an accuracy on a few hundred cases is. Curves cannot."""
        runs = next((point.full_results for point in self._points if len(point.full_results) > 1), [])
        if len({run.curves for run in runs}) > 1:
            return True
        if any(len(set(curve.losses)) >= _TELLING_VALUES for run in runs for curve in run.curves):
            return False
        leading = [each.point.losses for each in entrants[:_LEADING]]
        if not 1 < len(set(leading)) < len(leading):
            return False
        if self._model_sees_noise is None:
            from tunery_server.search.model_noise import predict  # SciPy is slow to load.

            self._model_sees_noise = any(predict(self._task.space, self._points, entrants[0].point.number))
        return self._model_sees_noise

    def _trials_left(self, entrants: Sequence[_Entrant], spent: Spent, chosen: int) -> float:
        """How many runs of a leader the budget still covers, by its tightest limit."""
        budget, left = self._task.spec.budget, [math.inf]
        if budget.max_trials:
            left.append(budget.max_trials - spent.trials)
        if budget.patience:
            # Repeats use up no patience, so they can all wait until the last new points are due.
            left.append(chosen if spent.gainless + spent.unfinished + chosen + 1 >= budget.patience else math.inf)
        costs = [run.cost for each in entrants[:_RUNS] for run in each.point.full_results]
        if (cost := fmean(costs)) and budget.max_cost:
            left.append((budget.max_cost - spent.cost) / cost - spent.unfinished / 2)
        if budget.HasField("max_duration") and cost and spent.cost and spent.seconds:
            # Trials that are running at the deadline are stopped.
            seconds = to_seconds(budget.max_duration) - spent.seconds
            left.append(seconds * spent.cost / spent.seconds / cost - budget.parallel)
        return max(min(left) - chosen, 0)


def _samples(point: Observation, objective: int) -> dict[int, float]:
    return {run.seed_index: run.losses[objective] for run in point.full_results if run.losses}


def _randomness_turned_off(entrant: _Entrant) -> int:
    """By how many parameters it may be. With a dropout of 0 or a subsample of 1, a noisy program may seem exact."""
    return sum(isinstance(value, float) and value in (0, 1) for value in entrant.point.point.values())


def _contenders(entrants: Sequence[_Entrant]) -> list[_Entrant]:
    """Those that no point's estimate dominates, if they are as good as they may be."""

    def dominates(one: _Entrant, losses: Sequence[float]) -> bool:
        return all(estimate.mean <= loss for estimate, loss in zip(one.estimates, losses, strict=True))

    front: list[_Entrant] = []
    for entrant in entrants:
        if not any(dominates(member, [each.mean for each in entrant.estimates]) for member in front):
            front.append(entrant)
    on_front = {member.point.number for member in front}
    return [
        each
        for each in entrants
        if each.point.number in on_front or not any(dominates(member, each.optimistic) for member in front)
    ]
