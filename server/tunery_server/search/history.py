"""Trials as an algorithm sees them, and the bounded part of a study that it sees."""

import heapq
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tunery.errors import InvalidArgumentError
from tunery_server.search.forecast import Curve, Finished, forecast
from tunery_server.search.space.points import Point, point_key
from tunery_server.search.space.space import Space
from tunery_server.search.training_length import aligned

_FINISHED_PEERS = 20
"""A forecast goes by this many of the best finished trials, and as many of the latest."""


@dataclass(frozen=True)
class Observation:
    """A trial, as an algorithm sees it."""

    number: int
    point: Point
    losses: tuple[float, ...] | None
    """Finite, one an objective, and lower is better. None if the trial is pending or ended with no result."""
    pending: bool
    failed: bool = False
    """It is infeasible, or failed by its own fault."""
    excesses: tuple[float, ...] = ()
    """With a result: how far it is past each bound of the constraints. 0 or less is within; infinity is unknown."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """By the name of the algorithm that chose the point, the notes of its `Suggestion`."""
    state: str = "running"
    metrics: Mapping[str, float] = field(default_factory=dict)
    abandoned: bool = False
    """It is to be ignored, as if it had never been suggested."""
    moved: bool = False
    """It ended at another point than the one suggested."""
    curves: tuple[Curve, ...] = ()
    """With a result: one an objective. Empty if it reported no points."""
    step: float | None = None
    """Of its latest point."""
    cost: float = 0
    cut_short: bool = False
    """It was stopped before its training was over. In a `History`, its `losses` are then forecasts."""
    errors: tuple[float, ...] = ()
    """How far each of the `losses` may be off, where they are forecasts."""
    repeat_of: int | None = None
    seed_index: int = 0
    runs: tuple["Observation", ...] = ()
    """In a `History`, for a point that was repeated: all its trials. Its `losses` are then their means."""

    @property
    def full_results(self) -> list["Observation"]:
        """Those of its point's trials that trained to the end."""
        return [run for run in self.runs or (self,) if run.losses is not None and not run.cut_short]

    @property
    def feasible(self) -> bool:
        return self.losses is not None and all(excess <= 0 for excess in self.excesses)

    @property
    def has_outcome(self) -> bool:
        """Whether it tells anything about its point: it has a result, or has `failed`."""
        return self.failed or self.losses is not None

    @property
    def total_violation(self) -> float:
        return sum(max(excess, 0) for excess in self.excesses)

    @property
    def rank(self) -> tuple[float, float, int]:
        """Sorts feasible results by their first loss, then the others by their violation, then trials with none."""
        if self.losses is None:
            return math.inf, math.inf, self.number
        return self.total_violation, self.losses[0], self.number


class History:
    """The `best` trials, by first loss and then number, and the `latest`, in any state. Not thread-safe.

    A point appears once, as its first trial, with the best that is known of its final losses.
    """

    def __init__(self, space: Space, best: int, latest: int, *, forecasts: bool = True) -> None:
        """Without `forecasts`, a stopped trial keeps its values so far."""
        self._space, self._best, self._latest, self._has_forecasts = space, best, latest, forecasts
        self._kept: dict[int, Observation] = {}
        self._keys: dict[int, bytes] = {}
        self._inside: dict[int, Observation] = {}
        self._finished: list[Observation] = []
        self._forecasts: dict[int, tuple[Observation, Observation]] = {}
        """By number, a stopped trial as it was observed, and with its forecast."""
        self.trials: dict[int, Observation] = {}
        """Those whose values lie in the space, by number, in order. One that has not changed stays the same object."""
        self.newest = 0
        """The highest number seen."""
        self.version = 0
        """Rises with each change."""

    def add(self, changed: Iterable[Observation]) -> None:
        updates = {trial.number: trial for trial in changed if trial != self._kept.get(trial.number)}
        if not updates:
            return
        self.version, self.newest = self.version + 1, max(self.newest, *updates)
        # Trials outside the space take up room too, as they do among those that a fresh instance is given.
        known = self._kept | updates
        results = ((trial.losses[0], number) for number, trial in known.items() if trial.losses)
        best = {number for _, number in heapq.nsmallest(self._best, results)}
        first_latest = len(known) - self._latest
        kept = (number for index, number in enumerate(sorted(known)) if index >= first_latest or number in best)
        self._kept = {number: known[number] for number in kept}
        inside = {number: trial for number, trial in self._inside.items() if number not in updates}
        for number in updates.keys() & self._kept.keys():
            if updates[number].abandoned:
                continue
            try:
                inside[number] = replace(updates[number], point=self._space.admit(updates[number].point))
            except InvalidArgumentError:
                continue
            self._keys[number] = point_key(inside[number].point)
        self._inside = {number: inside[number] for number in self._kept if number in inside}
        self._keys = {number: self._keys[number] for number in self._inside}
        self.trials = self._with_forecasts(self._by_point()) if self._has_forecasts else self._by_point()

    def _by_point(self) -> dict[int, Observation]:
        points = {number: trial for number, trial in self._inside.items() if trial.repeat_of is None}
        runs: dict[int, list[Observation]] = {}
        for trial in self._inside.values():
            if trial.repeat_of in self._kept:
                runs.setdefault(trial.repeat_of, [points[trial.repeat_of]] if trial.repeat_of in points else [])
                runs[trial.repeat_of].append(trial)
        for number, group in runs.items():
            known = self.trials.get(number)
            points[number] = known if known and known.runs == tuple(group) else _merged(number, group)
        return dict(sorted(points.items())) if runs else points

    def _with_forecasts(self, points: dict[int, Observation]) -> dict[int, Observation]:
        if not (stopped := [trial for trial in points.values() if trial.cut_short and trial.curves]):
            return points
        finished = [trial for trial in points.values() if trial.curves and not trial.cut_short]
        best = heapq.nsmallest(_FINISHED_PEERS, finished[:-_FINISHED_PEERS], key=lambda trial: trial.rank)
        if (peers := best + finished[-_FINISHED_PEERS:]) != self._finished:
            self._finished, self._forecasts = peers, {}
        known, self._forecasts = self._forecasts, {}
        for trial in stopped:
            pair = known.get(trial.number)
            self._forecasts[trial.number] = pair if pair and pair[0] is trial else (trial, _forecast(trial, peers))
        return points | {number: pair[1] for number, pair in self._forecasts.items()}

    def results(self) -> list[Observation]:
        return [trial for trial in self.trials.values() if trial.losses is not None]

    def including(self, chosen: Iterable[Observation]) -> list[Observation]:
        """These trials in order, and then the `chosen`."""
        return [*self.trials.values(), *chosen]

    def taken(self, chosen: Iterable[Observation]) -> set[bytes]:
        """The keys of these trials' points, and of the `chosen`."""
        return {*self._keys.values(), *(point_key(trial.point) for trial in chosen)}


def _merged(number: int, runs: Sequence[Observation]) -> Observation:
    """A point, from its trials."""
    full = [run for run in runs if run.full_results]
    point = replace(full[0] if full else runs[0], number=number, repeat_of=None, notes=runs[0].notes, runs=tuple(runs))
    if not full:
        return point
    return replace(
        point,
        losses=column_means(run.losses or () for run in full),
        excesses=column_means(run.excesses for run in full),
    )


def column_means(rows: Iterable[Sequence[float]]) -> tuple[float, ...]:
    return tuple(sum(value / len(column) for value in column) for column in zip(*rows, strict=True))


def _forecast(stopped: Observation, peers: Sequence[Observation]) -> Observation:
    """It keeps its value so far for an objective on which no peer went further."""
    losses, errors = [], []
    for index, (curve, loss) in enumerate(zip(stopped.curves, stopped.losses or (), strict=True)):
        finished = [(peer.point, Finished(peer.curves[index], peer.losses[index])) for peer in peers if peer.losses]
        outlook = forecast(curve, aligned(stopped.point, finished))
        is_usable = outlook and math.isfinite(outlook.expected - outlook.optimistic)
        # Told that it beats what it was stopped for not reaching, a search would return to it, and stop it again.
        losses.append(max(outlook.expected, outlook.optimistic) if outlook and is_usable else loss)
        errors.append(abs(outlook.expected - outlook.optimistic) if outlook and is_usable else 0)
    return replace(stopped, losses=tuple(losses), errors=tuple(errors))
