"""What the manager asks of an early-stopping rule."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from tunery_server.search.forecast import Curve, Finished
from tunery_server.search.settings import Settings


@dataclass(frozen=True)
class Progress:
    """How far a trial has come in reporting an objective."""

    step: float
    reports: int
    previous_step: float | None = None
    """Before the report that is being judged."""
    previous_reports: int = 0


@dataclass(frozen=True)
class Standing:
    """How a trial stands among its peers on one objective."""

    metric: str
    maximize: bool
    latest: float
    best: float | None
    """The trial's best finite value so far; where it trains several folds, in the present one, like `recent`."""
    peers: Sequence[float] = ()
    """Each peer's value at or before the step. The standings of one decision list the same peers in one order."""
    rivals: Sequence[float] = ()
    """Those of `peers` that have come as far as the step, or have succeeded."""
    recent: Sequence[float] = ()
    """The trial's own latest values, oldest first."""
    curve: Curve = field(default_factory=Curve)
    """Its losses so far; under `use: best`, the best of them at each step. Empty once it trains a second fold."""
    finished: Sequence[Finished] = ()
    """The best and the latest few trials that had all their training. Each standing lists them in one order.
    Where parameters decide the length of a training, their curves are stretched to the length of this trial's."""
    noise: float = 0
    """The standard deviation of a result from seed to seed, where repeats have shown it."""

    def loss(self, value: float) -> float:
        return -value if self.maximize else value


class Stopper(ABC):
    """Decides on each report whether a trial stops.

    It keeps no state, so it is thread-safe. It runs inside the report's transaction, so it must be quick.
    The constructor raises `InvalidArgumentError` for a setting that does not suit.
    """

    setting_names: ClassVar[tuple[str, ...] | None] = ()
    """None takes any."""
    needs_peers = True
    needs_settled = True
    """Whether a value that the program will print again at the same step waits until that step is over."""
    needs_curves = False
    """Whether `Standing.curve` and `Standing.finished` should be filled in."""
    needs_recent = 0
    """How many values `Standing.recent` should hold."""
    detects_convergence = False
    """Whether a trial that it stops has trained enough, and so ranks beside those that succeeded."""

    def __init__(self, objectives: Sequence[str], settings: Settings) -> None:
        self.objectives = objectives
        """The metrics that it watches. A rule may keep only some."""

    def is_due(self, progress: Progress) -> bool:
        """Whether to call `decide`, for which the manager has to read the standings."""
        return True

    @abstractmethod
    def decide(self, step: float, standings: Sequence[Standing]) -> str | None:
        """Given one standing an objective: the reason to stop, as one line for a person, or None to go on."""
