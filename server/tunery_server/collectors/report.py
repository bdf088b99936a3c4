"""What reading a line gives."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from tunery.errors import TuneryError
from tunery.program import is_metric_name


class CollectorError(TuneryError):
    """A run's output cannot be read as the study asks. The message is one line, fit for the trial's."""

    code = "FAILED_PRECONDITION"


@dataclass(frozen=True)
class Report:
    """The metrics of one line, and the step if that line itself gives one."""

    metrics: dict[str, float]
    step: float | None = None


@dataclass(frozen=True)
class Names:
    """The names that mean something to a study. `steps` is in lower case, the preferred one first."""

    steps: tuple[str, ...]
    objectives: Collection[str]

    def is_known(self, name: str) -> bool:
        return name in self.objectives or name.lower() in self.steps

    def report(self, values: Mapping[str, float]) -> Report:
        """Tells the step from the metrics."""
        metrics, steps = {}, {}
        for name, value in values.items():
            is_step = name.lower() in self.steps
            if is_step and math.isfinite(value):
                steps[name.lower()] = value
            if name in self.objectives or (not is_step and is_metric_name(name)):
                metrics[name] = value
        return Report(metrics, next((steps[name] for name in self.steps if name in steps), None))
