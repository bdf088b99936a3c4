"""The trial that a function gets in a job. It reports through the log, so it needs no route to the manager."""

import os
from collections.abc import Sequence
from typing import Any, NoReturn, SupportsFloat

from tunery import program
from tunery.errors import FailedPreconditionError, InvalidArgumentError
from tunery.program import Reports, Result, named_metrics

MAX_MESSAGE = 500


class JobTrial:
    """The members of `Trial` that a training needs."""

    def __init__(self, objectives: Sequence[str]) -> None:
        self._objectives = objectives
        self.study = os.environ["TUNERY_STUDY"]
        self.number = int(os.environ["TUNERY_TRIAL"])
        self.parent = int(os.environ.get("TUNERY_PARENT", 0)) or None
        self.outputs = os.environ["TUNERY_OUTPUT_DIR"]
        self.parameters = program.parameters()
        self.seed = program.seed()
        self.state = "running"
        self.message = ""
        self.metrics: dict[str, float] = {}
        self.step: float | None = None
        self.result: dict[str, float] = {}
        """What it was completed with."""

    def __repr__(self) -> str:
        return f"Trial(number={self.number}, state={self.state!r}, parameters={self.parameters})"

    def __getitem__(self, name: str) -> Any:
        return self.parameters[name]

    def __contains__(self, name: str) -> bool:
        return name in self.parameters

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a trial in a job on a worker has no `{name}`")

    def report(self, metrics: Result, step: SupportsFloat | None = None) -> bool:
        self._check_is_open()
        values = named_metrics(metrics, self._objectives)
        program.report(values, step)
        self.metrics |= values
        self.step = self.step if step is None else program.number(step, "step")
        return self.should_stop()

    def report_many(self, reports: Reports) -> bool:
        for step, metrics in program.report_pairs(reports):
            self.report(metrics, step)
        return self.should_stop()

    def should_stop(self) -> bool:
        """The manager stops a job by ending it, so this is true only once the function has ended the trial itself."""
        return self.state != "running"

    def complete(self, metrics: Result | None = None) -> None:
        self._check_is_open()
        result = {} if metrics is None else named_metrics(metrics, self._objectives)
        missing = [name for name in self._objectives if name not in self.metrics | result]
        if missing and self.state == "running":
            raise InvalidArgumentError(f"the result lacks the objective `{missing[0]}`", "metrics")
        self.result |= result
        self.metrics |= result
        if self.state == "running":
            self._end("succeeded", "")

    def fail(self, message: object = "") -> None:
        self._end("failed", message)

    def infeasible(self, message: object = "") -> None:
        self._end("infeasible", message)

    def stop(self, reason: object = "") -> None:
        if self.state == "running":
            self._end("stopped", reason or "stopped by its function")

    def _end(self, state: str, message: object) -> None:
        self._check_is_open()
        self.state, self.message = state, str(message)[:MAX_MESSAGE]

    def _check_is_open(self) -> None:
        if self.state not in ("running", "stopped"):
            raise FailedPreconditionError(f"trial {self.number} has already ended as {self.state}")
