"""What every problem offers, and the scale on which results are scored."""

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

Parameters = dict[str, dict[str, Any]]
Point = dict[str, Any]

MAX_REGRET = 2.0
"""The regret of a point that diverges. Without a cap, one huge loss would decide a mean."""


class Training(NamedTuple):
    curve: list[float]
    """The validation loss after each epoch. An accuracy is given as its error rate."""
    seconds: float
    """Where no times were recorded, an epoch takes one second."""


class Problem(ABC):
    """A search space in which every point's training can be looked up.

    The scale comes from reference points: all rows of a table, or a random sample of a surrogate.
    """

    parameters: Parameters
    """As in a study file."""
    epochs = 1
    """The length of a typical full training, which is the unit of a budget on curves."""
    max_epochs = 1
    replays_seeds = False
    """Whether a run is one of several that were recorded. Otherwise results are exact."""

    def __init__(self, family: str, task: str, position: int) -> None:
        self.family = family
        self.name = f"{family} {task}"
        self.held_out = position % 2 == 1

    def __repr__(self) -> str:
        return f"<{self.name}>"

    @abstractmethod
    def train(self, point: Point, seed: int) -> Training:
        """The same point and seed always give the same run."""

    @abstractmethod
    def true_loss(self, point: Point) -> float:
        """The mean over the recorded seeds, at the last epoch."""

    @abstractmethod
    def _reference(self) -> tuple[np.ndarray, np.ndarray]:
        """The true loss and the seconds of each reference point."""

    @abstractmethod
    def _reference_point(self, row: int) -> Point: ...

    @cached_property
    def _losses(self) -> np.ndarray:
        return np.nan_to_num(self._reference()[0], nan=math.inf, posinf=math.inf)

    @cached_property
    def best_loss(self) -> float:
        return float(self._losses.min())

    @cached_property
    def median_loss(self) -> float:
        return float(np.median(self._losses))

    @cached_property
    def median_seconds(self) -> float:
        return float(np.median(self._reference()[1]))

    def scaled(self, loss: float) -> float:
        """The best point's true loss is 0, and the median point's is 1. A lucky run can be below 0."""
        return (loss - self.best_loss) / (self.median_loss - self.best_loss)

    def regret(self, point: Point) -> float:
        regret = self.scaled(self.true_loss(point))
        return MAX_REGRET if math.isnan(regret) else min(max(regret, 0.0), MAX_REGRET)

    def point_at(self, quantile: float) -> Point:
        """The reference point that this share of the others beat."""
        ranked = np.argsort(self._losses, kind="stable")
        return self._reference_point(int(ranked[round(quantile * (len(ranked) - 1))]))
