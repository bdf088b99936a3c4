"""What the simulation asks of a tuner."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from benchmarks.training.problems import Parameters, Point


class Suggestion(NamedTuple):
    point: Point
    seed: int | None = None
    """For a tuner that chooses its trials' seeds. Otherwise each trial gets a new one."""


class Recommendation(NamedTuple):
    point: Point
    loss: float
    error: float | None = None


class Tuner(ABC):
    """Minimises a loss, which may be NaN. Trials are numbered from 0, and several may be running."""

    @abstractmethod
    def ask(self, number: int) -> Suggestion | None:
        """None if it has nothing to start now. It is asked again, with the same number, while any trial runs."""

    def report(self, number: int, epoch: int, loss: float) -> bool:
        """Returns whether to stop the trial. Epochs count from 1."""
        return False

    def report_seconds(self, number: int, seconds: float) -> None:
        """How long a trial has been running, which a real tuner reads from its clock."""
        return

    @abstractmethod
    def tell(self, number: int, loss: float, seconds: float, stopped: bool) -> None: ...

    @abstractmethod
    def recommend(self) -> Recommendation | None:
        """The best trial, by the library's own rule. It is called only once a trial has run to its end."""

    def close(self) -> None:
        return


def by_index(parameters: Parameters) -> Parameters:
    """Gives each `discrete` parameter as a range of indices, so that a peer knows the order of its values."""
    return {
        name: {"type": "int", "min": 0, "max": len(each["values"]) - 1} if each["type"] == "discrete" else each
        for name, each in parameters.items()
    }


def from_index(parameters: Parameters, config: Point) -> Point:
    """The point for a peer's configuration in the space of `by_index`."""
    return {
        name: each["values"][int(config[name])] if each["type"] == "discrete" else config[name]
        for name, each in parameters.items()
    }
