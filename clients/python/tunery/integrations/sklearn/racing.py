"""Decides which point is fitted on which fold next, and which points are dropped. It knows no estimator.

Some folds are harder than others for all points, so a point is compared with the leaders on the folds that it has had,
as in Birattari, Stützle, Paquete and Varrentrapp (2002), "A Racing Algorithm for Configuring Metaheuristics". They keep
all points in step; here new ones join in every round, and start at different folds.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import numpy as np

_CHECK_SHARES = (0.2, 0.4, 0.6)
"""A point is judged after these shares of the folds. Later, dropping it saves little."""
_LEAST_LEADERS = 2
_MOST_LEADERS = 5
_STANDARD_ERRORS = 0.5
"""A point is dropped when its estimate lies more than so many below the best score."""


@dataclass
class Entrant:
    scores: list[float] = field(default_factory=list)
    """On the folds that it has had, in the order in which it took them. Higher is better."""
    start: int = 0
    """Its first fold. It takes the others in a circle from there."""
    dropped_at: float | None = None
    """If it was dropped, the mean over all folds that was then expected of it. That is below the best one."""

    @property
    def has_failed(self) -> bool:
        return not all(map(math.isfinite, self.scores))


class Estimate(NamedTuple):
    """Of a point's mean over all folds."""

    mean: float
    error: float


class Round(NamedTuple):
    continuing: dict[int, int]
    """By an entrant's index, how many folds it is to have had after this round."""
    new: int
    """How many new points may join."""


class Leaders:
    """What the best complete points show: which folds are hard, and how much a point's luck varies between folds."""

    def __init__(self, complete: list[Entrant]) -> None:
        count = min(max(len(complete) // 2, _LEAST_LEADERS), _MOST_LEADERS)
        best = sorted(complete, key=lambda each: fmean(each.scores), reverse=True)[:count]
        scores = np.array([np.roll(each.scores, each.start) for each in best])
        self.best = fmean(scores[0])
        deviations = scores - scores.mean(1, keepdims=True)
        self._fold_effects = deviations.mean(0)
        points, folds = scores.shape
        noise = math.sqrt(((deviations - self._fold_effects) ** 2).sum() / ((points - 1) * (folds - 1)))
        # The folds' effects are estimates too, which adds to the noise.
        self._noise = noise * math.sqrt(1 + 1 / points)

    def estimate(self, entrant: Entrant) -> Estimate:
        had, folds = len(entrant.scores), len(self._fold_effects)
        effects = np.roll(self._fold_effects, -entrant.start)[:had]
        return Estimate(fmean(entrant.scores) - fmean(effects), self._noise * math.sqrt(1 / had - 1 / folds))


class Race:
    """Spends `fits` fits, and never more: a point joins only if it, and every other that is still in, could finish."""

    def __init__(self, folds: int, fits: int, fits_per_round: int, *, drops: bool) -> None:
        self._folds, self._fits, self._fits_per_round = folds, fits, fits_per_round
        self._drops = drops and folds > 1
        early_checks = {math.ceil(round(share * folds, 6)) for share in _CHECK_SHARES} if self._drops else set()
        self._checks = sorted({*early_checks, folds})
        self.entrants: list[Entrant] = []

    @property
    def first_folds(self) -> int:
        """How many folds a point gets in the round in which it joins."""
        return self._checks[0]

    def join(self) -> None:
        """Adds an entrant.

        If all started at one fold, the search would seek what is best on that fold, and drop all else. Only while there
        are no leaders must they, to be compared with each other.
        """
        start = len(self.entrants) * self.first_folds % self._folds if self._leaders() else 0
        self.entrants.append(Entrant(start=start))

    def stop_dropping(self) -> None:
        self._drops, self._checks = False, [self._folds]

    def is_complete(self, entrant: Entrant) -> bool:
        return len(entrant.scores) == self._folds

    def estimates(self) -> list[Estimate | None]:
        """For each entrant; None if it has failed."""
        leaders = self._leaders()

        def estimate(entrant: Entrant) -> Estimate:
            if leaders and not self.is_complete(entrant):
                return leaders.estimate(entrant)
            return Estimate(fmean(entrant.scores), 0)

        return [None if each.has_failed else estimate(each) for each in self.entrants]

    def next_round(self) -> Round:
        """Drops the points that are too far behind, and says how the others go on."""
        if leaders := self._leaders():
            for entrant in self._running().values():
                mean, error = leaders.estimate(entrant)
                if mean + _STANDARD_ERRORS * error < leaders.best:
                    entrant.dropped_at = mean
        running = self._running()
        if self._drops and running and not leaders:
            # There is nothing to compare with yet, so the most promising finish while the others wait.
            promising = sorted(running, key=lambda index: fmean(running[index].scores), reverse=True)
            return Round(dict.fromkeys(promising[: _LEAST_LEADERS - len(self._complete())], self._folds), 0)
        continuing = {index: self._next_check(entrant) for index, entrant in running.items()}
        room = self._fits_per_round - sum(continuing[index] - len(running[index].scores) for index in running)
        return Round(continuing, min(max(math.ceil(room / self.first_folds), 0), self._affordable_points()))

    def last_round(self) -> dict[int, int]:
        """For when no new point can join: what is left of the budget finishes the best of the dropped points."""
        dropped = [(each.dropped_at, index) for index, each in enumerate(self.entrants) if each.dropped_at is not None]
        left, continuing = self._fits_left(), {}
        for _, index in sorted(dropped, reverse=True):
            if (missing := self._folds - len(self.entrants[index].scores)) <= left:
                left -= missing
                continuing[index] = self._folds
                self.entrants[index].dropped_at = None
        return continuing

    def _affordable_points(self) -> int:
        unreserved = self._fits_left() - self._missing_fits(self._running().values())
        dropped = (entrant for entrant in self.entrants if entrant.dropped_at is not None)
        # Ever fewer new points would make many small rounds, with idle cores. `last_round` spends the rest in one.
        if unreserved < min(self._fits_per_round, self._missing_fits(dropped)):
            return 0
        return unreserved // self._folds

    def _missing_fits(self, entrants: Iterable[Entrant]) -> int:
        return sum(self._folds - len(entrant.scores) for entrant in entrants)

    def _fits_left(self) -> int:
        return self._fits - sum(len(entrant.scores) for entrant in self.entrants)

    def _next_check(self, entrant: Entrant) -> int:
        return next(check for check in self._checks if check > len(entrant.scores))

    def _running(self) -> dict[int, Entrant]:
        return {
            index: entrant
            for index, entrant in enumerate(self.entrants)
            if not (self.is_complete(entrant) or entrant.has_failed or entrant.dropped_at is not None)
        }

    def _complete(self) -> list[Entrant]:
        return [entrant for entrant in self.entrants if self.is_complete(entrant) and not entrant.has_failed]

    def _leaders(self) -> Leaders | None:
        complete = self._complete()
        return Leaders(complete) if self._drops and len(complete) >= _LEAST_LEADERS else None
