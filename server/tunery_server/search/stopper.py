"""What the manager asks of an early-stopping rule."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Standing:
    """How a trial stands among its peers on one objective."""

    metric: str
    maximize: bool
    latest: float
    best: float | None
    """The trial's best finite value so far."""
    peers: Sequence[float]
    """Each peer's value at or before the step. May hold NaN and infinities."""


class Stopper(ABC):
    """Decides on each report whether a trial stops. It keeps no state, so it is thread-safe; it is also quick."""

    @abstractmethod
    def is_due(self, step: float, reports: int) -> bool:
        """Whether a trial with this many reports of the objective is past the warm-up. Only then is `decide` called."""

    @abstractmethod
    def decide(self, step: float, standings: Sequence[Standing]) -> str | None:
        """Given one standing an objective: the reason to stop, as one line for a person, or None to go on."""
