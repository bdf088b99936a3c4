"""What one line says by itself, before the lines around it give it a step and tell whether it is final."""

import enum
import math
from dataclasses import dataclass, field
from typing import NamedTuple

from tunery.program import is_metric_name
from tunery_server.collectors.names import KnownNames
from tunery_server.collectors.report import Finality


class ValueRole(enum.StrEnum):
    """What the words around a value make of it."""

    RESULT = enum.auto()
    ASIDE = enum.auto()
    """`best acc: 0.9`, `top-5 acc 0.9`: it counts only while the program prints the metric in no other way."""
    PART = enum.auto()
    """`Accuracy of plane`, a class's row in a table: it may be one of several."""
    CHECK = enum.auto()
    """From before the training."""


TRAINING, HELD_OUT = "training", "held out"
"""The topics of a result that is labelled with its data, as `Train acc` and `Test acc` are."""


class MetricValue(NamedTuple):
    """A wanted metric's value, with what was printed around it."""

    number: float | None
    """None for one that cannot be read."""
    unit: str = ""
    role: ValueRole = ValueRole.RESULT
    topic: str = ""
    """Of a part or an aside, the words that tell it from others. Of a result, its data, if that is said."""
    is_averaged: bool = False
    """Whether it is a running average, printed beside the latest batch's value."""


class BarFrame(NamedTuple):
    """One drawing of a progress bar, or any other line that the next one draws over."""

    done: float | None = None
    total: float | None = None
    title: str = ""
    """Its words, less any numbers."""
    is_sampled: bool = False
    """rich draws by the clock, so any state of the bar may go unseen."""


@dataclass(slots=True)
class Reading:
    line: str
    others: dict[str, float] = field(default_factory=dict)
    """The metrics that the study does not name."""
    wanted: dict[str, MetricValue] = field(default_factory=dict)
    step: float | None = None
    epoch: float | None = None
    refers_back: bool = False
    """Whether the step may be only spoken of, as in `restored from the best epoch: 2`."""
    frame: BarFrame | None = None
    finality: Finality = Finality.PRINTED
    steps_total: float | None = None
    """As in `Step [50/100]`."""
    labels: tuple[tuple[str, float], ...] = ()
    """A fold or a seed that the line does not spell out, as in a table's column."""
    opens_table: bool = False
    """Whether it is the first row under a heading."""
    is_matched: bool = False
    """Whether one of the study's own patterns gave a value."""

    @property
    def has_step(self) -> bool:
        return self.step is not None or self.epoch is not None

    def add(self, names: KnownNames, name: str, number: float | None, unit: str = "") -> None:
        """Takes a value as the step, a wanted metric or another metric. None is a value that cannot be read."""
        is_step = name.lower() in names.steps
        if is_step and number is not None and math.isfinite(number):
            self.set_step(names, name, number)
        if name in names.wanted:
            self.wanted[name] = MetricValue(number, unit)
        elif not is_step and number is not None and is_metric_name(name):
            self.others[name] = number

    def set_step(self, names: KnownNames, name: str, number: float) -> None:
        if name.lower() == names.steps[0]:
            self.step = number
        else:
            self.epoch = number

    def set_aside(self, topic: str) -> None:
        self.wanted = {name: value._replace(role=ValueRole.ASIDE, topic=topic) for name, value in self.wanted.items()}
        self.others = {}
