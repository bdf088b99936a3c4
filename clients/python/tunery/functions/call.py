"""How a function's return or exception ends its trial. It is the same wherever the function runs."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from tunery.errors import FailedPreconditionError
from tunery.program import Result


class Endable(Protocol):
    """A `Trial`, or what stands for one in a job."""

    @property
    def state(self) -> str: ...

    def complete(self, metrics: Result | None = None) -> None: ...

    def fail(self, message: object = "") -> None: ...

    def should_stop(self) -> bool: ...

    def stop(self, reason: object = "") -> None: ...


T = TypeVar("T", bound=Endable)
Function = Callable[[Any], Result | None]


def call_function(function: Callable[[T], Result | None], trial: T) -> Exception | None:
    """Returns the exception that failed the trial, if any. One such as `KeyboardInterrupt` is raised."""
    try:
        result = _result_unless_pruned(function, trial)
        if trial.state in ("pending", "running", "stopped"):
            # The trial may have been completed by `function`, or have gone to another caller.
            with suppress(FailedPreconditionError):
                trial.complete(result)
    except Exception as error:
        with suppress(FailedPreconditionError):
            trial.fail(error_line(error))
        return error
    return None


def error_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _result_unless_pruned(function: Callable[[T], Result | None], trial: T) -> Result | None:
    try:
        return function(trial)
    except Exception as error:
        # Whoever raises it has imported Optuna, so there is no need to do so here.
        optuna_errors = sys.modules.get("optuna.exceptions")
        if not (optuna_errors and isinstance(error, optuna_errors.TrialPruned)):
            raise
        # It may have gone to another caller, whose run must go on.
        if not trial.should_stop():
            trial.stop(f"pruned by its function: {error}" if str(error) else "pruned by its function")
        return None
