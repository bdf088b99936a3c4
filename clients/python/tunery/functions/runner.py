"""What the loop needs of a study, and of a place where its function runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from tunery.errors import TuneryError
from tunery.replies import StudyStatus
from tunery.trial import Trial


class OptimizedStudy(Protocol):
    """The part of `Study` that this package uses."""

    name: str

    def status(self) -> StudyStatus: ...

    def best_trial(self) -> Trial | None: ...

    def list_trials(self, states: str | Iterable[str] = ()) -> list[Trial]: ...

    def retry(self, *numbers: int, failed: bool = False) -> list[int]: ...

    def _suggest_next(self, count: int, patience: Callable[[], float]) -> list[Trial]: ...


@dataclass(frozen=True)
class Outcome:
    """Of one trial. The runner has ended it by then, or given it back."""

    trial: int
    error: Exception | None = None
    """What the function raised."""
    error_classes: Sequence[str] = ()
    """The names of the original's classes, where `error` is only a likeness of it."""
    death: str = ""
    """How its process ended, if the function neither returned nor raised."""
    load_error: Exception | None = None
    """Why the function was never called. That is no fault of the parameters, so the trial has been given back."""


class Runner(ABC):
    """Calls the function on up to `slots` trials at once."""

    slots = 1

    @property
    @abstractmethod
    def running(self) -> int:
        """How many trials it has taken, and not yet given an outcome for."""

    @abstractmethod
    def start(self, trial: Trial) -> None:
        """Takes the trial, without waiting for it. If this raises, the trial is still the caller's."""

    @abstractmethod
    def collect(self, seconds: float) -> list[Outcome]:
        """Returns once there is an outcome, or after about so long."""

    @abstractmethod
    def close(self) -> None:
        """Ends all that it has started, and gives the unfinished trials back."""

    def awaits_others(self) -> bool:
        """With nothing left to hand out: whether the study has trials that need this caller to stay."""
        return False


def give_back(trial: Trial) -> None:
    """Releases it for the next caller. If that fails, its lease lapses, which does the same."""
    with suppress(TuneryError):
        trial.release()
