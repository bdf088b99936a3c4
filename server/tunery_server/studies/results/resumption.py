"""Tells from a run's first reports whether it has resumed from a checkpoint, or has started over. Pure.

A program that starts over gives the same first steps as it did before. One that gives no steps is told by its values.
"""

import dataclasses
import enum
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from tunery_server.collectors import Report
from tunery_server.store.records import TrialRecord

OPENING = 2
"""So many first steps are compared, since the very first may be a setting, or a check before the training."""
MARGIN = 0.1
"""The share of its curve that a resumed run skips at least, since a program that prints by the clock varies."""
NO_FOLD = -1


class Start(enum.StrEnum):
    """How a run stands to the curve of the runs before it."""

    NEW = "new"
    """There was no curve, or none that it could be compared with."""
    UNDECIDED = "undecided"
    """The trial still has the earlier curve, and the run's points are kept apart."""
    RESUMED = "resumed"
    RESTARTED = "restarted"


class Position(NamedTuple):
    """Of a report, by the program's own counters, which every run prints alike."""

    fold: float
    epoch: float
    """0 unless the program counts steps within epochs."""
    step: float


@dataclass(kw_only=True)
class Resumption:
    """What a trial keeps about how its runs follow on each other."""

    start: str = Start.NEW
    """Of the latest run."""
    opening: list[list[float]] = field(default_factory=list)
    """The first positions of the curve."""
    seconds: float = 0
    """How long the ended runs that made the curve have run, since the last retry."""
    judged: dict[str, float] = field(default_factory=dict)
    """By objective, the step that a curve had passed before it was started over."""
    losses: list[dict[str, Any]] = field(default_factory=list)
    """The fields of `lost_runs.LostRun`, for each."""

    own_opening: list[list[float]] = field(default_factory=list)
    own: dict[str, Any] = field(default_factory=dict)
    """While the latest run is UNDECIDED: its `series`, `metrics`, `step` and `gave_step`."""

    joined_at: dict[str, float] = field(default_factory=dict)
    """Once it has RESUMED: by metric, its first step."""
    folds_done: int = 0
    fold_offset: float = 0
    """The steps of those folds, which a resumed run does not count."""
    epoch_offset: float | None = None
    """The same for its first step within an epoch, once it has given one."""
    steps_span_epochs: bool = False

    @classmethod
    def of(cls, trial: TrialRecord) -> Self:
        """A copy, which `save` writes back."""
        return cls(**{name: _copied(value) for name, value in trial.resumption.items()})

    def save(self, trial: TrialRecord) -> None:
        trial.resumption = {name: value for name, default in _DEFAULTS if (value := getattr(self, name)) != default}

    def is_carried_over(self, metric: str) -> bool:
        """Whether only earlier runs can have given the trial's value of it."""
        if self.start == Start.UNDECIDED:
            return metric not in self.own.get("metrics", ())
        return self.start == Start.RESUMED and metric not in self.joined_at

    def for_next_run(self) -> "Resumption":
        return Resumption(
            start=Start.UNDECIDED, opening=self.opening, seconds=self.seconds, judged=self.judged, losses=self.losses
        )


_DEFAULTS = list(dataclasses.asdict(Resumption()).items())


def _copied(value: Any) -> Any:
    return value.copy() if isinstance(value, list | dict) else value


def position_of(report: Report) -> Position | None:
    if report.step is None and report.fold_label is None:
        return None
    epoch = math.floor(report.place.position) if report.place and report.step is not None else 0
    return Position(NO_FOLD if report.fold_label is None else report.fold_label, epoch, report.step or 0)


def extend_opening(opening: list[list[float]], report: Report) -> bool:
    """True if the report has added a position."""
    if len(opening) >= OPENING or (position := position_of(report)) is None or list(position) in opening:
        return False
    opening.append(list(position))
    return True


def by_steps(opening: list[list[float]], own_opening: list[list[float]], furthest: float) -> Start:
    """After each new position of a run. `furthest` is the curve's highest step."""
    if not opening:
        return Start.NEW
    index = len(own_opening) - 1
    usual, own = Position(*opening[index]), Position(*own_opening[index])
    first = min(Position(*each).step for each in opening)
    if own > usual._replace(step=max(usual.step, first + MARGIN * (furthest - first))):
        return Start.RESUMED
    return Start.RESTARTED if len(own_opening) == len(opening) else Start.UNDECIDED


def by_values(samples: Iterable[tuple[float, float, float]]) -> Start:
    """Each has a metric's first and last value in the curve, and its first in the run."""
    votes = [
        abs(own - last) < abs(own - first)
        for first, last, own in samples
        if first != last and math.isfinite(first + last + own)
    ]
    if not votes:
        return Start.UNDECIDED
    return Start.RESUMED if 2 * sum(votes) >= len(votes) else Start.RESTARTED
