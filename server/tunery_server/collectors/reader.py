"""Reads one pass of a run's log and files, from whichever source the study names."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tunery.program import is_metric_name
from tunery.v1 import spec_pb2
from tunery_server.collectors.files import relay
from tunery_server.collectors.files.reader import FileChunk, FileReader
from tunery_server.collectors.mask import NO_SECRETS, Mask
from tunery_server.collectors.report import CollectorError, Finality, Report
from tunery_server.collectors.state import ReaderState
from tunery_server.collectors.text import Collector, TextState

FILE_SOURCES = (spec_pb2.METRICS_SOURCE_FILE, spec_pb2.METRICS_SOURCE_TENSORBOARD, spec_pb2.METRICS_SOURCE_MLFLOW)
EVALUATION_NOTICE = b"[tunery: the training has ended, and the evaluation follows]\n"
TRAINING = "training/"
"""Goes before an objective that the training prints, where the result is the evaluation's to give."""


@dataclass(kw_only=True)
class Cursor:
    """How far a run has been read. Each read moves it on."""

    rest: bytes = b""
    state: ReaderState = field(default_factory=ReaderState)
    is_evaluating: bool = False


@dataclass(kw_only=True)
class Collected:
    log: bytes = b""
    """What to store: the job's output, less the wrapper's lines."""
    reports: list[Report] = field(default_factory=list)
    notes: list[relay.Note] = field(default_factory=list)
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

    def read_replica(self, rest: bytes, data: bytes, *, final: bool) -> tuple[Collected, bytes]:
        """The log of a distributed trial's other replica, in which only what is pushed counts, at its own steps."""
        try:
            reports, rest = self._pushed.read_pushed(rest + data, final=final)
        except CollectorError as error:
            return Collected(problem=str(error)), b""
        return Collected(reports=list(map(self._of_training, reports))), rest

    def read(
        self,
        job: str,
        cursor: Cursor,
        data: bytes,
        chunks: Sequence[FileChunk] = (),
        *,
        final: bool,
        is_whole: bool,
        has_failed: bool = False,
        mask: Mask = NO_SECRETS,
    ) -> Collected:
        """`chunks` were read from shared storage. The output `is_whole` if the program was not cut off.

        `data` comes masked. `mask` is for the files, which that did not reach even if they are relayed in it.
        Once its trial `has_failed`, nothing more is collected.
        """
        state = cursor.state
        parts, state.held = relay.split(job, state.held + data, final=final)
        found = Collected(
            log=b"".join(map(_shown, parts)), notes=[each for each in parts if isinstance(each, relay.Note)]
        )
        parts = [part for part in parts if part != b"" and not isinstance(part, relay.Note)]
        if has_failed:
            return found
        try:
            found.reports = self._read_log(cursor, [part for part in parts if not isinstance(part, FileChunk)])
            if final:
                found.reports += self._read_own(cursor, b"", final=True, is_whole=is_whole)
            chunks = [*chunks, *(part for part in parts if isinstance(part, FileChunk))]
            if self._files and (chunks or final):
                trouble = state.files.trouble
                found.reports += self._files.read(state.files, _joined(chunks), mask, final=final, is_whole=is_whole)
                if state.files.trouble != trouble:
                    found.log += f"[tunery: {state.files.trouble}]\n".encode(errors="replace")
        except CollectorError as error:
            cursor.rest, found.reports, found.problem = b"", [], str(error)
        return found

    def _read_log(self, cursor: Cursor, parts: Sequence[Any]) -> list[Report]:
        reports, state = [], cursor.state
        for kind, group in itertools.groupby(parts, type):
            if kind is bytes:
                reports += self._read_own(cursor, b"".join(group), final=False)
            elif kind is relay.StageLine:
                reports += self._read_own(cursor, b"", final=True)
                cursor.is_evaluating = [*group][-1].is_evaluating
            elif not cursor.is_evaluating:  # Otherwise it was cut off, and must not outlast the result.
                evaluated = self._all.read(state.evaluation, b"".join(each.line for each in group))[0]
                reports += evaluated
                state.provisional |= self._evaluated & _names(evaluated)
        return reports

    def _read_own(self, cursor: Cursor, data: bytes, *, final: bool, is_whole: bool = True) -> list[Report]:
        state, data = cursor.state, cursor.rest + data
        if cursor.is_evaluating:
            reports, cursor.rest = self._all.read(state.evaluation, data, final=final, is_whole=is_whole)
            state.provisional -= _names(reports)
            return [replace(report, finality=Finality.UNJUDGED) for report in reports]
        reports, cursor.rest = self._training.read(state.log, data, final=final, is_whole=is_whole)
        if final and self._evaluated:
            state.evaluation = TextState()
            state.log.printed.forget(self._evaluated)
        return list(map(self._of_training, reports)) if self._evaluated else reports

    def _of_training(self, report: Report) -> Report:
        if self._evaluated.isdisjoint(report.metrics):
            return report
        renamed = {name: TRAINING * (name in self._evaluated) + name for name in report.metrics}
        metrics = {renamed[name]: value for name, value in report.metrics.items() if is_metric_name(renamed[name])}
        return replace(report, metrics=metrics, discards=tuple(renamed[name] for name in report.discards))


def _names(reports: Iterable[Report]) -> set[str]:
    return {name for report in reports for name in report.metrics}


def _shown(part: relay.LogPart) -> bytes:
    match part:
        case bytes():
            return part
        case relay.EvaluationLine(line):
            return b"[evaluation] " + line
        case relay.StageLine(is_evaluating=True):
            return EVALUATION_NOTICE
    return b""


def _joined(chunks: Sequence[FileChunk]) -> list[FileChunk]:
    """A long record comes in many lines, and would otherwise be looked at again for each."""
    runs: list[tuple[str, int, bytearray]] = []
    for path, offset, data in chunks:
        if runs and (path, offset) == (runs[-1][0], runs[-1][1] + len(runs[-1][2])):
            runs[-1][2].extend(data)
        else:
            runs.append((path, offset, bytearray(data)))
    return [FileChunk(path, offset, bytes(data)) for path, offset, data in runs]
