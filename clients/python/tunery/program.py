"""What a training program calls. It needs no route to the manager, and works when started by hand."""

import contextlib
import json
import math
import numbers
import os
import reprlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, SupportsFloat

from tunery.errors import InvalidArgumentError, field_path

Result = Mapping[str, SupportsFloat] | Sequence[SupportsFloat] | SupportsFloat
"""Metrics by name; or the objectives' values in their order; or the one objective's value."""
Reports = Mapping[Any, Result] | Iterable[tuple[SupportsFloat, Result]]
"""Metrics by step."""

MARKER = "tunery-report: "
MAX_METRICS = 500
MAX_NAME_LENGTH = 128
_ATOMIC_WRITE = 4096  # Linux never mixes a write of this size to a pipe with another process's.


def parameters(defaults: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """This trial's parameters, over `defaults`. Outside a trial, just the defaults."""
    try:
        given = json.loads(os.environ.get("TUNERY_PARAMETERS") or "{}")
    except ValueError:
        given = None
    if not isinstance(given, dict):
        raise InvalidArgumentError('must be a JSON object, such as {"lr": 0.1}, or not set', "TUNERY_PARAMETERS")
    return {**(defaults or {}), **given}


def seed(default: int = 0) -> int:
    """This trial's seed, for the program's random choices. Outside a trial, `default`."""
    given = os.environ.get("TUNERY_SEED")
    try:
        return int(given) if given else default
    except ValueError:
        raise InvalidArgumentError("must be a whole number, or not set", "TUNERY_SEED") from None


def report(metrics: Mapping[str, SupportsFloat], step: SupportsFloat | None = None) -> None:
    """Reports `metrics` at `step`, as a marked line on the process's standard output."""
    values = metric_values(metrics)
    head: dict[str, float] = {}
    if step is not None:
        at = number(step, "step")
        if not math.isfinite(at):
            raise InvalidArgumentError(f"must be a finite number, not {at}", "step")
        head["step"] = int(at) if at.is_integer() else at
    for line in _lines(head, list(values.items())):
        write_line(line)


def write_line(line: bytes) -> None:
    """To the job's log, in one piece."""
    # What was printed earlier, such as the epoch, must come first in the log.
    for stream in (sys.stdout, sys.__stdout__):
        with contextlib.suppress(AttributeError, ValueError):  # It may be None, a stand-in, or closed.
            stream.flush()  # type: ignore[union-attr]
    # Not sys.stdout, which libraries replace with loggers and buffers that wrap or swallow lines.
    with open(1, "wb", closefd=False) as output:
        output.write(line)


def named_metrics(result: Any, objectives: Sequence[str]) -> dict[str, float]:
    if not hasattr(result, "items"):
        several = isinstance(result, list | tuple) or getattr(result, "ndim", 0) == 1
        values = list(result) if several else [result]
        if len(values) != len(objectives) or not (
            several or isinstance(result, numbers.Real) or hasattr(result, "item")
        ):
            example = ", ".join(f'"{name}": 0.5' for name in objectives)
            raise InvalidArgumentError(f"must map names to numbers, such as {{{example}}}", "metrics")
        result = dict(zip(objectives, values, strict=True))
    return metric_values(result)


def report_pairs(reports: Any) -> list[tuple[Any, Any]]:
    """Each step with its metrics."""
    try:
        return [(step, metrics) for step, metrics in (reports.items() if hasattr(reports, "items") else reports)]
    except (TypeError, ValueError):
        raise InvalidArgumentError('must map steps to metrics, such as {1: {"loss": 0.5}}', "reports") from None


def metric_values(metrics: Mapping[str, SupportsFloat]) -> dict[str, float]:
    """Checks the names, and makes floats of the values, which may be NumPy's or PyTorch's scalars."""
    if not hasattr(metrics, "items"):
        raise InvalidArgumentError(
            f'must map names to numbers, such as {{"loss": 0.25}}, not be {reprlib.repr(metrics)}', "metrics"
        )
    values = {}
    for name, value in metrics.items():
        if not is_metric_name(name):
            raise InvalidArgumentError(
                f"a name must be text of 1 to {MAX_NAME_LENGTH} printable characters, not {reprlib.repr(name)}",
                "metrics",
            )
        values[name] = value if type(value) is float else number(value, field_path("metrics", name))
    return values


def is_metric_name(name: object) -> bool:
    return isinstance(name, str) and len(name) <= MAX_NAME_LENGTH and name.isprintable() and bool(name.strip())


def number(value: Any, field: str) -> float:
    if type(value) is float:
        return value
    # PyTorch raises RuntimeError for a tensor of several numbers.
    with contextlib.suppress(TypeError, ValueError, OverflowError, RuntimeError):
        plain = value.item() if hasattr(value, "item") else value
        if not isinstance(plain, bool | str | bytes):
            return float(plain)
    raise InvalidArgumentError(f"must be one number, not the {type(value).__name__} {reprlib.repr(value)}", field)


def _lines(head: dict[str, float], items: list[tuple[str, float]]) -> Iterator[bytes]:
    """One line, or as many as it takes for each to be written in one piece."""
    line = f"{MARKER}{json.dumps({**head, 'metrics': dict(items)}, ensure_ascii=False)}\n".encode()
    if len(line) <= _ATOMIC_WRITE:
        yield line
    else:
        yield from _lines(head, items[: len(items) // 2])
        yield from _lines(head, items[len(items) // 2 :])
