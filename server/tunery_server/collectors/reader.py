"""Reads one pass of a run's log and files, from whichever source the study names."""

import base64
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tunery.program import is_metric_name
from tunery.v1 import spec_pb2
from tunery_server.collectors import relay
from tunery_server.collectors.collector import Collector
from tunery_server.collectors.files import FileReader, FilesState, Piece, format_of
from tunery_server.collectors.mask import NO_SECRETS, Mask
from tunery_server.collectors.report import CollectorError, Report

FILE_SOURCES = (spec_pb2.METRICS_SOURCE_FILE, spec_pb2.METRICS_SOURCE_TENSORBOARD)
EVALUATION_NOTICE = b"[tunery: the training has ended, and the evaluation follows]\n"
TRAINING = "training/"
"""Goes before an objective that the training prints, where the result is the evaluation's to give."""

_FORMAT_NAMES = {spec_pb2.FILE_FORMAT_TEXT: "text", spec_pb2.FILE_FORMAT_JSON: "JSON", spec_pb2.FILE_FORMAT_CSV: "CSV"}


@dataclass(kw_only=True)
class Reading:
    """The first four are for the next pass."""

    rest: bytes = b""
    progress: Mapping[str, Any] = field(default_factory=dict)
    """JSON values."""
    is_evaluating: bool = False
    has_failed: bool = False
    """Its trial has, so nothing more is collected."""
    log: bytes = b""
    """What to store: the job's output, less the wrapper's lines."""
    reports: list[Report] = field(default_factory=list)
    problem: str = ""
    """Why the trial must fail."""


class RunReader:
    """It holds nothing of any one run, so threads and runs may share it."""

    def __init__(self, spec: spec_pb2.MetricsSpec, objectives: Sequence[str], constrained: Sequence[str] = ()) -> None:
        self._all = Collector(spec, list(dict.fromkeys([*objectives, *constrained])))
        self._files = FileReader(spec, self._all) if spec.source in FILE_SOURCES else None
        self._pushed = self._all.pushed_only()
        self._training = self._pushed if self._files else self._all
        self._evaluated = set(objectives) if spec.source == spec_pb2.METRICS_SOURCE_EVALUATION else set()

    def read_replica(self, rest: bytes, data: bytes, *, final: bool) -> Reading:
        """The log of a distributed trial's other replica, in which only what is pushed counts."""
        try:
            reports, rest = self._pushed.read(rest + data, final=final)
        except CollectorError as error:
            return Reading(problem=str(error))
        return Reading(rest=rest, reports=list(map(self._of_training, reports)))

    def read(
        self,
        job: str,
        last: Reading,
        data: bytes,
        pieces: Sequence[Piece] = (),
        *,
        final: bool,
        is_whole: bool,
        mask: Mask = NO_SECRETS,
    ) -> Reading:
        """`pieces` were read from shared storage. Files are `is_whole` if the program was not cut off.

        `data` comes masked. `mask` is for the files, which that did not reach even if they are relayed in it.
        """
        now = Reading(rest=last.rest, progress=last.progress, is_evaluating=last.is_evaluating)
        parts: list[relay.Part] = [data]
        if self._files or self._evaluated:
            parts, held = relay.split(job, base64.b64decode(last.progress.get("held", "")) + data, final=final)
            now.progress = {**now.progress, "held": base64.b64encode(held).decode()}
            parts = [part for part in parts if part != b""]
        now.log = b"".join(map(_shown, parts))
        if last.has_failed:
            return now
        try:
            self._read_log(now, [part for part in parts if not isinstance(part, Piece)], final)
            pieces = [*pieces, *(part for part in parts if isinstance(part, Piece))]
            if self._files and (pieces or final):
                state = FilesState.from_json(now.progress)
                now.reports += self._files.read(state, _joined(pieces), mask, final=final and is_whole)
                for file in state.files.values() if final else ():
                    file.rest = b""  # It would be stored for good, and may hold what could not yet be masked.
                if state.trouble != now.progress.get("trouble", ""):
                    now.log += f"[tunery: {state.trouble}]\n".encode(errors="replace")
                now.progress = {**now.progress, **state.to_json()}
        except CollectorError as error:
            now.rest, now.reports, now.problem = b"", [], str(error)
        return now

    def _read_log(self, now: Reading, parts: Sequence[Any], final: bool) -> None:
        for kind, group in itertools.groupby(parts, type):
            if kind is bytes:
                self._read_own(now, b"".join(group), final=False)
            elif kind is relay.Stage:
                self._read_own(now, b"", final=True)
                now.is_evaluating = [*group][-1].is_evaluating
            elif not now.is_evaluating:  # Otherwise it was cut off, and must not outlast the result.
                reports = self._all.read(b"".join(each.line for each in group), final=True)[0]
                now.reports += reports
                _set_provisional(now, {*provisional(now.progress), *self._evaluated.intersection(_names(reports))})
        if final:
            self._read_own(now, b"", final=True)

    def _read_own(self, now: Reading, data: bytes, *, final: bool) -> None:
        reports, now.rest = (self._all if now.is_evaluating else self._training).read(now.rest + data, final=final)
        now.reports += reports if now.is_evaluating else map(self._of_training, reports)
        if now.is_evaluating:
            _set_provisional(now, {*provisional(now.progress)} - _names(reports))

    def _of_training(self, report: Report) -> Report:
        if self._evaluated.isdisjoint(report.metrics):
            return report
        renamed = {TRAINING * (name in self._evaluated) + name: value for name, value in report.metrics.items()}
        return Report({name: value for name, value in renamed.items() if is_metric_name(name)}, report.step)


def provisional(progress: Mapping[str, Any]) -> list[str]:
    """The objectives that were evaluated during the training, and not yet after it."""
    return list(progress.get("provisional", ()))


def _set_provisional(now: Reading, names: Iterable[str]) -> None:
    now.progress = {**now.progress, "provisional": sorted(names)}


def _names(reports: Iterable[Report]) -> set[str]:
    return {name for report in reports for name in report.metrics}


def explain_missing(spec: spec_pb2.MetricsSpec, progress: Mapping[str, Any]) -> str:
    """What a run's files have to say about a metric that never came."""
    state, is_file = FilesState.from_json(progress), spec.source == spec_pb2.METRICS_SOURCE_FILE
    if not state.files:
        what = f"`{spec.path}`" if is_file else f"event file under `{spec.path or '.'}`"
        where = "" if spec.path.startswith("/") else " in its TUNERY_OUTPUT_DIR"
        return f"it wrote no {what}{where}, or left it empty"
    if not is_file:
        return state.trouble
    formats = " and ".join(sorted({_FORMAT_NAMES[format_of(spec, path)] for path in state.files}))
    has_reports = any(file.count for file in state.files.values())
    how = "was read as" if has_reports else "has no metrics when read as"
    advice = "" if has_reports else "check its content, its encoding and `metrics.format`"
    return "; ".join(filter(None, (f"`{spec.path}` {how} UTF-8 {formats}", state.trouble or advice)))


def _shown(part: relay.Part) -> bytes:
    match part:
        case bytes():
            return part
        case relay.Evaluated(line):
            return b"[evaluation] " + line
        case relay.Stage(is_evaluating=True):
            return EVALUATION_NOTICE
    return b""


def _joined(pieces: Sequence[Piece]) -> list[Piece]:
    """A long record comes in many lines, and would otherwise be looked at again for each."""
    runs: list[tuple[str, int, bytearray]] = []
    for path, offset, data in pieces:
        if runs and (path, offset) == (runs[-1][0], runs[-1][1] + len(runs[-1][2])):
            runs[-1][2].extend(data)
        else:
            runs.append((path, offset, bytearray(data)))
    return [Piece(path, offset, bytes(data)) for path, offset, data in runs]
