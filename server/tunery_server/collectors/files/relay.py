"""The wrapper that goes around a training command, and the marked lines that it puts in the job's log."""

import base64
import binascii
import hashlib
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tunery_server.collectors.files.reader import FileChunk
from tunery_workers.launch.packaged import packaged_script

MAX_LINE = 1 << 16


@dataclass(frozen=True)
class FileLocation:
    """Where a run's metric files are."""

    kind: Literal["file", "events", "mlflow"]
    """Files that match `pattern`, TensorBoard's event files at any depth, or the metrics of an MLflow store."""
    root: str
    pattern: str = ""


class StageLine(NamedTuple):
    is_evaluating: bool


class EvaluationLine(NamedTuple):
    """A line from an evaluation that runs beside the training."""

    line: bytes


class Note(NamedTuple):
    """What one of the job's other scripts tells the manager."""

    kind: str
    """`host`, `python`, `unused` for a link to data that was not followed, or `made` for a large folder."""
    text: str


LogPart = bytes | FileChunk | StageLine | EvaluationLine | Note
"""Bytes are the program's own output."""


def wrapper(
    job: str,
    *,
    files: FileLocation | None = None,
    also: FileLocation | None = None,
    evaluate: Sequence[str] = (),
    every: float = 0,
    after: bool = False,
) -> tuple[str, ...]:
    """The arguments to put before a command. `evaluate` runs `every` so many seconds, or `after` it, or both.

    The `files` may `also` be in a second place. Of two with one name, the newer counts.
    """
    second = (also.root, also.pattern) if also else ("", "")
    where = (files.kind, files.root, files.pattern) if files else ("", "", "")
    when = (f"{every:.3f}".rstrip("0").rstrip(".") if every else "", "after" * after)
    return (
        "/bin/sh",
        "-c",
        packaged_script(__package__, "relay.sh"),
        "tunery",
        mark(job),
        *where,
        *second,
        *when,
        shlex.join(evaluate),
    )


def split(job: str, data: bytes, *, final: bool) -> tuple[list[LogPart], bytes]:
    """The program's own output and the wrapper's lines, in order, and what to put before the next data."""
    opening = f"[{mark(job)} ".encode()
    parts: list[LogPart] = []
    at = 0
    while (start := data.find(opening, at)) >= 0:
        parts.append(data[at:start])
        if (end := data.find(b"\n", start)) < 0:
            return parts, b"" if final or len(data) - start > MAX_LINE else data[start:]
        parts += _read_line(data[start + len(opening) : end].rstrip(b"\r"))
        at = end + 1
    start = data.rfind(b"[", at)
    end = start if start >= 0 and not final and opening.startswith(data[start:]) else len(data)
    return [*parts, data[at:end]], data[end:]


def _read_line(line: bytes) -> list[LogPart]:
    """A damaged chunk is left out, and the next one's offset shows the gap."""
    head, _, body = line.partition(b"]")
    match head.split(b" "):
        case [b"training" | b"evaluating" as stage]:
            return [StageLine(stage == b"evaluating")]
        case [b"evaluation"]:
            return [EvaluationLine(body[1:] + b"\n")]
        case [b"host" | b"python" | b"unused" | b"made" as kind]:
            return [Note(kind.decode(), body[1:].decode(errors="replace"))]
        case [b"file", name, offset] if offset.isdigit() and len(offset) < 20:
            try:
                path, data = (base64.b64decode(each, validate=True) for each in (name, body[1:]))
            except binascii.Error:
                return []
            return [FileChunk(path.decode(errors="replace"), int(offset), data)]
    return []


def mark(job: str) -> str:
    """The first word of each line that is for the manager."""
    return "tunery-relay-" + hashlib.sha256(job.encode()).hexdigest()[:8]
