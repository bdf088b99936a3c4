"""What a function's job and the manager agree on: the job's command, and the marked lines of its log.

A job may have no route to the manager, so its last line says what a client would say with `CompleteTrial`.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Self

from tunery.program import metric_values

FOLDER = "tunery-function"
"""In a job's working folder."""
START_SCRIPT = f"{FOLDER}/start.py"
PICKLE = f"{FOLDER}/function.pickle"
SETTINGS = f"{FOLDER}/settings.json"

CALL_MARKER = "tunery-call: "
"""Starts the line that a job prints once it has loaded the function."""
END_MARKER = "tunery-end: "
STATES = ("succeeded", "failed", "stopped", "infeasible")
MAX_LINE = 6000
"""The manager looks for the line in the last 8 KiB of a log."""


@dataclass(frozen=True, kw_only=True)
class Ending:
    state: str
    message: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    """The result, which is no metric point."""
    raised: list[str] = field(default_factory=list)
    """The full names of an exception's class and of its bases, the nearest first."""

    def line(self) -> bytes:
        given = {name: value for name, value in asdict(self).items() if value}
        # A message may quote the marker. With its hyphen as an escape, it is the same text to JSON alone.
        text = json.dumps(given, ensure_ascii=False).replace(END_MARKER, END_MARKER.replace("-", "\\u002d"))
        return f"{END_MARKER}{text}\n".encode(errors="replace")

    @classmethod
    def read(cls, log: bytes) -> Self | None:
        """From the last such line. None if there is none, or it is damaged."""
        _, marker, rest = log.rpartition(END_MARKER.encode())
        if not marker:
            return None
        try:
            given = json.loads(rest.partition(b"\n")[0])
            ending = cls(
                state=given["state"],
                message=str(given.get("message", "")),
                metrics=metric_values(given.get("metrics", {})),
                raised=list(map(str, given.get("raised", ()))),
            )
        except (ValueError, TypeError, KeyError, RecursionError):
            return None
        return ending if ending.state in STATES else None


def runs_function(command: Sequence[str]) -> bool:
    return START_SCRIPT in command
