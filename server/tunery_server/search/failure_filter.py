"""Turns down points that are likely to fail, whichever algorithm proposed them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tunery_server.search.history import History, Observation
from tunery_server.search.space.points import Point
from tunery_server.search.space.space import Space
from tunery_server.search.surrogate.blas import single_blas_thread

if TYPE_CHECKING:
    from tunery_server.search.surrogate.failure_classifier import FailureClassifier

LEAST_FAILURES = 2
_LEAST_FAILURE_RATE = 0.02
_LATEST = 40
_MOST_OLDER_PER_CLASS = 50


def failure_training_set(history: History) -> list[Observation]:
    """The latest trials and a subsample of the older ones; none while failures are too few to matter."""
    trials = [trial for trial in history.trials.values() if trial.has_outcome]
    if sum(trial.failed for trial in trials) < max(LEAST_FAILURES, _LEAST_FAILURE_RATE * len(trials)):
        return []
    older = trials[:-_LATEST]
    failures, results = [trial for trial in older if trial.failed], [trial for trial in older if not trial.failed]
    return [*_subsample(failures), *_subsample(results), *trials[-_LATEST:]]


def _subsample(trials: Sequence[Observation]) -> Sequence[Observation]:
    return trials[:: 1 + len(trials) // _MOST_OLDER_PER_CLASS]


class FailureFilter:
    """Keeps its classifier until the training set changes. Not thread-safe."""

    memory = 900

    def __init__(self, space: Space) -> None:
        self._space = space
        self.history = History(space, 0, self.memory, forecasts=False)
        self._version = 0
        self._training_set: list[Observation] = []
        self._classifier: FailureClassifier | None = None

    def excess_risk(self, point: Point) -> float:
        """The point's risk of failure, less what is tolerated: above 0, it should be turned down."""
        if self._version != self.history.version:
            self._version, training_set = self.history.version, failure_training_set(self.history)
            if training_set != self._training_set:
                self._training_set, self._classifier = training_set, None
        if not self._training_set:
            return 0
        with single_blas_thread():
            if self._classifier is None:
                from tunery_server.search.space.unit_cube import UnitCube
                from tunery_server.search.surrogate.failure_classifier import FailureClassifier

                self._classifier = FailureClassifier(UnitCube(self._space), self._training_set)
            return self._classifier.excess_risk_at(point)
