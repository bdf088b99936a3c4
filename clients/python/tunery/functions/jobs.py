"""Calls the function in jobs on workers. Each trial is handed to the manager, as by `Trial.run`.

The study's own spec stays as it is, so nothing outlasts the call: the next may have another function, or no workers.
"""

import time
from collections.abc import Iterable
from contextlib import suppress

from tunery.errors import FailedPreconditionError, TuneryError
from tunery.functions import exceptions
from tunery.functions.bundle import upload_function
from tunery.functions.call import Function
from tunery.functions.ending import CALL_MARKER, END_MARKER, Ending
from tunery.functions.interrupts import DeferredInterrupt
from tunery.functions.runner import OptimizedStudy, Outcome, Runner
from tunery.program import MARKER
from tunery.replies import TrialState
from tunery.transport.connection import Connection
from tunery.trial import Trial
from tunery.v1.spec_pb2 import RunSpec
from tunery.warning import warn

SHORTEST_POLL, LONGEST_POLL = 0.05, 0.5
STOP_SECONDS = 60.0
QUOTED_LINES = 40
CUT_SHORT = "stopped when `optimize` ended"

_UNFINISHED = (TrialState.PENDING, TrialState.RUNNING)


class JobRunner(Runner):
    def __init__(
        self, study: OptimizedStudy, connection: Connection, function: Function, spec: RunSpec, slots: int
    ) -> None:
        self.slots = slots
        self._study = study
        self._connection = connection
        self._function = function
        self._spec = spec
        self._trials: dict[int, Trial] = {}
        self._last_start = 0.0

    @property
    def running(self) -> int:
        return len(self._trials)

    def start(self, trial: Trial) -> None:
        spec = self._spec
        if not spec.directory_digest:
            spec.directory_digest = upload_function(self._connection, self._function, trial._objectives, spec.directory)
            spec.ClearField("directory")
        self._trials[trial.number] = trial._launch(spec)
        self._last_start = time.monotonic()

    def collect(self, seconds: float) -> list[Outcome]:
        deadline = time.monotonic() + seconds
        while not (ended := self._poll()) and time.monotonic() < deadline:
            time.sleep(min(SHORTEST_POLL + (time.monotonic() - self._last_start) / 20, LONGEST_POLL))
        outcomes = [_failure(each) if each.state == TrialState.FAILED else Outcome(each.number) for each in ended]
        for outcome in outcomes:
            if not outcome.load_error:
                del self._trials[outcome.trial]
        if any(outcome.load_error for outcome in outcomes):
            # Those in a queue would most likely meet the same end, after however long.
            self._give_back([each for each in self._trials.values() if each.refresh().state != TrialState.RUNNING])
        return outcomes

    def awaits_others(self) -> bool:
        """A caller that was killed may have left jobs, which an embedded manager follows only when it is asked to."""
        if not self._study.status().needs_driver:
            return False
        unfinished = self._study.list_trials(_UNFINISHED)
        for trial in unfinished[:1]:
            trial._drive()
        time.sleep(LONGEST_POLL if unfinished else 0)
        return bool(unfinished)

    def close(self) -> None:
        self._give_back(list(self._trials.values()))

    def _give_back(self, trials: list[Trial]) -> None:
        """Ends their jobs. A function's trial that is retried goes to the next caller."""
        try:
            with DeferredInterrupt():
                stopped = [trial for trial in trials if _stop(trial)]
            if ending := _numbers(trial for trial in stopped if trial.has_job):
                warn([f"ending the jobs of trials that go back to the study: {ending}"])
            deadline = time.monotonic() + STOP_SECONDS
            for trial in stopped:
                trial.wait(max(0, deadline - time.monotonic()))
                # It may turn out to have finished first.
                if trial.state in (TrialState.STOPPED, TrialState.FAILED):
                    with suppress(FailedPreconditionError):  # The study has ended meanwhile.
                        self._study.retry(trial.number)
        except (TuneryError, TimeoutError) as error:
            problem = f"not all of these trials could be given back: {_numbers(trials)} ({error})"
            warn([f"{problem}; `study.retry` queues one that is stopped"])
        for trial in trials:
            del self._trials[trial.number]

    def _poll(self) -> list[Trial]:
        """Its trials that have ended, and their jobs too. Two calls do while none has, however many there are."""
        unfinished = {trial.number for trial in self._study.list_trials(_UNFINISHED)}
        asked = [trial for number, trial in self._trials.items() if number not in unfinished]
        # An embedded manager that has been restarted must be told again.
        for trial in asked or list(self._trials.values())[:1]:
            trial._drive()
        return [trial for trial in asked if trial.state.ended and not trial.has_job]


def _numbers(trials: Iterable[Trial]) -> str:
    return ", ".join(str(trial.number) for trial in trials)


def _stop(trial: Trial) -> bool:
    """Whether it is to be given back."""
    if trial.refresh().state.ended:
        return trial.state == TrialState.FAILED and not _was_called(_last_log(trial))
    trial.stop(CUT_SHORT)
    return trial.message.startswith(CUT_SHORT)


def _failure(trial: Trial) -> Outcome:
    log = _last_log(trial)
    if not _was_called(log):
        problem = trial.message.rpartition("tunery: error: ")[2]
        error: Exception = FailedPreconditionError(f"the function cannot start on worker `{trial.worker}`: {problem}")
        if log.count(b"\n") > 1:
            error.add_note(_quote(trial, log))
        return Outcome(trial.number, load_error=error)
    if (ending := Ending.read(log)) is None or ending.state != "failed":
        return Outcome(trial.number, death=trial.message)
    if not ending.raised:
        return Outcome(trial.number)
    error = exceptions.rebuild(ending.raised, ending.message)
    error.add_note(_quote(trial, log))
    return Outcome(trial.number, error, ending.raised)


def _last_log(trial: Trial) -> bytes:
    return b"".join(data for run, data in trial.stream_logs() if run == trial.run_number)


def _was_called(log: bytes) -> bool:
    return CALL_MARKER.encode() in log


def _quote(trial: Trial, log: bytes) -> str:
    lines = log[-(1 << 16) :].decode(errors="replace").splitlines()
    printed = [line for line in lines if not any(marker in line for marker in (MARKER, CALL_MARKER, END_MARKER))]
    return "\n".join([f"\nThe end of the log of trial {trial.number}, on {trial.worker}:", *printed[-QUOTED_LINES:]])
