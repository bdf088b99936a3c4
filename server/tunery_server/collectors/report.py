"""What a run's output comes to: reports, each of some metrics at one step."""

import enum
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from tunery.errors import TuneryError

QUOTED_LENGTH = 200

_LONG_BAR = re.compile(r"([\u2500-\u259f]{10})[\u2500-\u259f]++")


class CollectorError(TuneryError):
    """A run's output cannot be read as the study asks. The message is one line, fit for the trial's."""

    code = "FAILED_PRECONDITION"


class AlignedStep(NamedTuple):
    """Where a point stands in a program whose count of steps starts again. Trials are compared at equal places."""

    restart: int
    """How often the program has started over, as for a fold or a seed."""
    position: float
    """The program's own step since then; or its epoch, and a fraction for the step within that."""


COUNTED = -1
"""The `restart` of a point that is numbered by its order, though its program may yet turn out to give steps."""


class Finality(enum.Enum):
    """Whether a value is the program's last word on its step."""

    STATED = enum.auto()
    """It was pushed, or written to a file."""
    PRINTED = enum.auto()
    """It is, unless the program is known to print the metric several times a step."""
    RUNNING = enum.auto()
    """Its line counts the batches of an epoch, so more will follow."""
    UNJUDGED = enum.auto()
    """It is, but no stopping rule should see it: the training has not begun, or is over."""


SUMMARY = -1
"""The `fold` of a value that sums the folds up."""


@dataclass(slots=True)
class Report:
    metrics: dict[str, float]
    step: float | None = None
    """None stands for the run's latest step or, where it never gave one, a count for each metric."""
    place: AlignedStep | None = None
    """None where the step is the place."""
    fold: int | None = None
    """Counts from 0, once the program has numbered a fold."""
    discards: Collection[str] = ()
    """The metrics whose earlier points have turned out to be no results, such as a check before the training."""
    units: Mapping[str, str] = field(default_factory=dict, compare=False)
    """As printed. The values have been converted already."""
    line: str = field(default="", compare=False)
    finality: Finality = field(default=Finality.STATED, compare=False)
    fold_label: float | None = field(default=None, compare=False)
    """The program's own number for the fold, which is the same in a run that has skipped the folds before."""


def quoted(line: str, name: str = "") -> str:
    """A line for a message: of a long one, the part around the name."""
    text = " ".join(line.split())
    if not (text.isascii() and text.isprintable()):
        text = "".join(filter(str.isprintable, _LONG_BAR.sub(r"\1", text)))
    if len(text) <= QUOTED_LENGTH:
        return text
    start = max(0, min(text.lower().find(name.lower()) - QUOTED_LENGTH // 2, len(text) - QUOTED_LENGTH))
    end = start + QUOTED_LENGTH
    return "..." * (start > 0) + text[start:end] + "..." * (end < len(text))
