"""Runs the manager's search in this process. No other module of this package imports the server."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from tunery.v1.spec_pb2 import Algorithm, Budget, Parameter, StudySpec
from tunery_server.search import Observation, Space, Suggester, Task, make_algorithm, point_key


class Outcome(NamedTuple):
    """What is known of a point so far."""

    scores: tuple[float, ...] | None
    """Finite, and higher is better. None if the point has failed."""
    error: float = 0
    """How far they may be off, while some folds are missing."""


class Proposer:
    def __init__(self, parameters: Mapping[str, Parameter], seed: int, least_points: int) -> None:
        """Raises `InvalidArgumentError` for parameters that make no space."""
        self._space, self._seed = Space(parameters), seed
        self._spec = StudySpec(budget=Budget(max_trials=least_points))
        self._suggesters: dict[int, Suggester] = {}
        self.size = self._space.size
        """How many points there are; None if infinitely many."""
        self.points: list[dict[str, Any]] = []

    def propose(self, count: int, outcomes: Sequence[Outcome]) -> None:
        """Adds up to `count` new `points`, given an outcome for each of the earlier ones."""
        before = len(self.points)
        observations = [_observation(index + 1, self.points[index], each) for index, each in enumerate(outcomes)]
        if not before and (default := self._space.default_point()):
            self.points.append(default)
            observations.append(Observation(1, default, None, pending=True))
        # A scorer that is a function tells how many metrics it has only with its first result.
        suggester = self._suggester(max((len(each.scores) for each in outcomes if each.scores), default=1))
        taken = {point_key(point) for point in self.points}
        suggester.observe(observations)
        wanted = before + count - len(self.points)
        self.points += [each.point for each in suggester.suggest(len(self.points) + 1, wanted, taken.intersection)]

    def _suggester(self, objectives: int) -> Suggester:
        if objectives not in self._suggesters:
            task = Task(self._space, objectives, self._seed, self._spec)
            self._suggesters[objectives] = Suggester(make_algorithm(Algorithm(), task))
        return self._suggesters[objectives]


def _observation(number: int, point: dict[str, Any], outcome: Outcome) -> Observation:
    if outcome.scores is None:
        return Observation(number, point, None, pending=False, failed=True, state="failed")
    losses = tuple(-score for score in outcome.scores)
    return Observation(number, point, losses, pending=False, state="succeeded", errors=(outcome.error,) * len(losses))
