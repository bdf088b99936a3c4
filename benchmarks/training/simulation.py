"""Runs a tuner on a simulated clock, and scores what it recommends. A suggestion takes no time on that clock."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from benchmarks.training.problems import Point
from benchmarks.training.suites import Setup, Unit
from benchmarks.training.tuners.tuner import Recommendation, Tuner

_REPLAY_OFFSET = 1e-9


class Score(NamedTuple):
    """On the problem's scale."""

    regret: float
    """The true result of the recommended point."""
    claimed: float | None = None
    """What the tuner says of that point."""
    error: float | None = None
    """The standard error that it gives for its claim."""


@dataclass
class _Run:
    number: int
    point: Point
    curve: list[float]
    seconds: float
    start: float
    epoch: int = 0

    @property
    def next_report(self) -> float:
        return self.start + self.seconds * (self.epoch + 1) / len(self.curve)

    @property
    def loss(self) -> float:
        return self.curve[self.epoch - 1] if self.epoch else math.nan


class Simulation:
    """Keeps `batch` trials running: when one ends or is stopped, the next starts.

    A budget of trials counts those that have ended, and no more are started than the setup's budget. A budget of epochs
    or seconds also counts what running trials have used, and is a hard limit: a result that comes later is not seen.

    Until some trial has run to its end with a finite loss, most tuners recommend nothing. Every tuner is then given the
    trial with the best latest value, as a user would pick it from a dashboard. With no value at all the regret is 1,
    that of the median point.
    """

    def __init__(self, tuner: Tuner, setup: Setup) -> None:
        self._tuner = tuner
        self._setup = setup
        self._runs: list[_Run] = []
        self._running: list[_Run] = []
        self._replays: Counter[tuple] = Counter()
        self._now = 0.0
        self._spent = 0.0
        self._has_result = False

    def scores(self, budgets: Iterable[int]) -> dict[int, Score]:
        scores = {}
        for budget in sorted(budgets):
            self._run_until(budget * self._setup.unit_size)
            scores[budget] = self._score()
        return scores

    def _run_until(self, limit: float) -> None:
        while self._spent < limit:
            self._fill_slots()
            if not self._running:
                return
            run = min(self._running, key=lambda each: each.next_report)
            spent = self._spent + self._price(run)
            if spent > limit:
                return
            self._now, self._spent = run.next_report, spent
            self._advance(run)

    def _price(self, run: _Run) -> float:
        """What it takes of the budget to reach this run's next report."""
        if self._setup.unit is Unit.MEDIAN_RUNS:
            return (run.next_report - self._now) * len(self._running)
        return 1

    def _fill_slots(self) -> None:
        setup = self._setup
        max_trials = setup.budget if setup.unit is Unit.TRIALS else math.inf
        while len(self._running) < setup.batch and len(self._runs) < max_trials:
            number = len(self._runs)
            suggestion = self._tuner.ask(number)
            if suggestion is None:
                return
            trial_seed = number if suggestion.seed is None else suggestion.seed
            curve, seconds = setup.problem.train(suggestion.point, setup.seed << 32 | trial_seed)
            reported = curve if setup.unit is Unit.TRAININGS else curve[-1:]
            if setup.problem.replays_seeds:
                reported = self._told_from_earlier_replays(suggestion.point, reported, seconds)
            run = _Run(number, suggestion.point, reported, seconds, start=self._now)
            self._runs.append(run)
            self._running.append(run)

    def _told_from_earlier_replays(self, point: Point, curve: list[float], seconds: float) -> list[float]:
        """A table has so few seeds that a new one often replays the same run. Real runs never agree in every digit."""
        key = (*sorted(point.items()), *curve, seconds)
        earlier = self._replays[key]
        self._replays[key] += 1
        return [loss + earlier * _REPLAY_OFFSET for loss in curve]

    def _advance(self, run: _Run) -> None:
        run.epoch += 1
        is_complete = run.epoch == len(run.curve)
        should_stop = self._setup.unit is Unit.TRAININGS and self._tuner.report(run.number, run.epoch, run.loss)
        if not (is_complete or should_stop):
            return
        self._running.remove(run)
        self._has_result |= is_complete and math.isfinite(run.loss)
        self._tuner.tell(run.number, run.loss, self._now - run.start, stopped=not is_complete)
        if self._setup.unit is Unit.MEDIAN_RUNS:
            for other in self._running:
                self._tuner.report_seconds(other.number, self._now - other.start)

    def _score(self) -> Score:
        best = (self._tuner.recommend() if self._has_result else None) or self._best_latest_value()
        if best is None:
            return Score(1.0)
        problem = self._setup.problem
        error = None if best.error is None else best.error / (problem.median_loss - problem.best_loss)
        return Score(problem.regret(best.point), problem.scaled(best.loss), error)

    def _best_latest_value(self) -> Recommendation | None:
        best = min((run for run in self._runs if math.isfinite(run.loss)), key=lambda run: run.loss, default=None)
        return Recommendation(best.point, best.loss) if best else None
