"""Hands a study's trials to a runner. It alone decides what `max_trials`, `timeout` and `catch` mean."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from tunery.errors import FailedPreconditionError
from tunery.functions.exceptions import class_name
from tunery.functions.interrupts import DeferredInterrupt
from tunery.functions.runner import OptimizedStudy, Outcome, Runner, give_back
from tunery.trial import Trial
from tunery.warning import warn

TICK = 1.0
"""How often it asks for trials again while it has a free slot."""
MOST_AT_A_CALL = 100
DEATHS_IN_A_ROW = 20


@dataclass(frozen=True, kw_only=True)
class Limits:
    max_trials: float
    deadline: float
    """By `time.monotonic`."""
    catch: tuple[type[BaseException], ...]


class Loop:
    def __init__(self, study: OptimizedStudy, runner: Runner, limits: Limits) -> None:
        self._study = study
        self._runner = runner
        self._limits = limits
        self.started = self.finished = self.failed = 0
        self._deaths_in_a_row = 0
        self._unstarted: list[Trial] = []
        self._error: Exception | None = None
        """It ends the loop, once the trials that are running have finished."""

    def run(self, show_progress: Callable[[], None]) -> None:
        try:
            while self._step(show_progress):
                pass
        finally:
            try:
                for trial in self._unstarted:
                    give_back(trial)
            finally:
                self._runner.close()
        if self._error is not None:
            raise self._error

    def _step(self, show_progress: Callable[[], None]) -> bool:
        """False once nothing runs, and nothing more will."""
        if room := self._room():
            self._start_trials(min(room, MOST_AT_A_CALL))
        if self._runner.running:
            show_progress()
            for outcome in self._runner.collect(TICK):
                self._note(outcome)
            return True
        return bool(self._room()) and self._runner.awaits_others()

    def _room(self) -> int:
        """How many trials may start now."""
        if self._error is not None or time.monotonic() >= self._limits.deadline:
            return 0
        return int(min(self._runner.slots - self._runner.running, self._limits.max_trials - self.started))

    def _start_trials(self, count: int) -> None:
        with DeferredInterrupt() as interrupt:

            def patience() -> float:
                """While its own trials run, it must not wait for a paused study or for other clients."""
                return 0 if self._runner.running or interrupt.is_pending else self._limits.deadline - time.monotonic()

            self._unstarted = self._study._suggest_next(count, patience)
            while self._unstarted and not interrupt.is_pending:
                self._runner.start(self._unstarted[0])
                del self._unstarted[0]
                self.started += 1

    def _note(self, outcome: Outcome) -> None:
        if outcome.load_error:
            self._error = self._error or outcome.load_error
            return
        self.finished += 1
        self.failed += outcome.error is not None or bool(outcome.death)
        self._deaths_in_a_row = self._deaths_in_a_row + 1 if outcome.death else 0
        if outcome.death:
            warn([f"trial {outcome.trial} failed: {outcome.death}"])
        if self._deaths_in_a_row == DEATHS_IN_A_ROW and not self._study.status().spec.budget.HasField("max_failed"):
            problem = f"{DEATHS_IN_A_ROW} trials in a row died before the function returned; the last: {outcome.death}"
            self._end(outcome, FailedPreconditionError(f"{problem}. To go on regardless, set budget.max_failed"))
        if outcome.error is not None and not self._is_caught(outcome):
            self._end(outcome, outcome.error)

    def _is_caught(self, outcome: Outcome) -> bool:
        catch = self._limits.catch
        return isinstance(outcome.error, catch) or any(class_name(each) in outcome.error_classes for each in catch)

    def _end(self, outcome: Outcome, error: Exception) -> None:
        if self._error is None:
            self._error = error
            if others := self._runner.running:
                sequel = f"the {others} still running may finish first, unless you interrupt"
                warn([f"trial {outcome.trial} ends the loop ({type(error).__name__}: {error}); {sequel}"])
