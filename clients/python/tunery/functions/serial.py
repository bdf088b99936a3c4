"""Calls the function in the caller's own process and thread."""

from tunery.functions.call import Function, call_function
from tunery.functions.runner import Outcome, Runner, give_back
from tunery.trial import Trial


class SerialRunner(Runner):
    def __init__(self, function: Function) -> None:
        self._function = function
        self._trial: Trial | None = None

    @property
    def running(self) -> int:
        return int(self._trial is not None)

    def start(self, trial: Trial) -> None:
        self._trial = trial

    def collect(self, seconds: float) -> list[Outcome]:
        assert self._trial is not None
        outcome = Outcome(self._trial.number, call_function(self._function, self._trial))
        self._trial = None
        return [outcome]

    def close(self) -> None:
        if self._trial:
            give_back(self._trial)
