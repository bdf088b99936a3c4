"""Turns chunks of a run's metric files into reports, however the chunks came."""

import base64
import posixpath
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

import pydantic

from tunery.v1 import spec_pb2
from tunery_server.collectors.files import json_objects, mlflow_store, tensorboard_events
from tunery_server.collectors.files.csv_rows import CsvState
from tunery_server.collectors.files.rows import reading_of
from tunery_server.collectors.files.tensorboard_series import SeriesNames
from tunery_server.collectors.mask import Mask
from tunery_server.collectors.report import CollectorError, Report
from tunery_server.collectors.text import Collector, TextState

MAX_FILES = 200
MAX_REST = tensorboard_events.MAX_RECORD + 16
MAX_REMEMBERED = 10_000

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv"), spec_pb2.FILE_FORMAT_CSV),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), spec_pb2.FILE_FORMAT_JSON),
}

StoredBytes = Annotated[
    bytes,
    pydantic.BeforeValidator(lambda text: base64.b64decode(text)),
    pydantic.PlainSerializer(lambda data: base64.b64encode(data).decode()),
]


class FileChunk(NamedTuple):
    path: str
    offset: int
    """At 0 the file is new, or has been rewritten."""
    data: bytes


@dataclass
class FileState:
    position: int = 0
    rest: StoredBytes = b""
    """The bytes before `position` that are not yet a whole line, object or record."""
    skip: int = 0
    """How much of an overlong record is still to come."""
    is_torn: bool = False
    """Whether the start of the present line is lost."""
    table: CsvState = field(default_factory=CsvState)
    text: TextState = field(default_factory=TextState)
    """Its steps, and what could not be read, in any format."""
    count: int = 0
    """Of its reports, since it was last rewritten."""
    known: list[int] = field(default_factory=list)
    """Checksums of its first reports, so that a rewrite gives only what is new."""
    logged: mlflow_store.LoggedSeries = field(default_factory=mlflow_store.LoggedSeries)


@dataclass
class FilesState:
    """How far a run's files have been read."""

    files: dict[str, FileState] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)
    """As in `SeriesNames`, or in `mlflow_store.admit`."""
    trouble: str = ""


def format_of(spec: spec_pb2.MetricsSpec, path: str) -> "spec_pb2.FileFormat.ValueType":
    by_ending = None if spec.patterns else _FORMATS.get(posixpath.splitext(path)[1].lower())
    return spec.format or by_ending or spec_pb2.FILE_FORMAT_TEXT


class FileReader:
    """It holds nothing of any one run."""

    def __init__(self, spec: spec_pb2.MetricsSpec, text: Collector) -> None:
        self._spec = spec
        self._text = text
        self._names = text.names

    def read(
        self, state: FilesState, chunks: Sequence[FileChunk], mask: Mask, *, final: bool, is_whole: bool
    ) -> list[Report]:
        """Moves `state` on. At the end, the last line of a file that `is_whole` needs no newline.

        Raises CollectorError.
        """
        timed: list[tuple[float, Report]] = []
        chunks = [chunk._replace(path=mask.text(chunk.path)) for chunk in chunks]
        if self._spec.source == spec_pb2.METRICS_SOURCE_MLFLOW:
            chunks = [chunk for chunk in chunks if mlflow_store.admit(chunk.path, state.owners, self._names.wanted)]
        # First, since a series' name depends on which other files there are.
        for chunk in chunks:
            state.files.setdefault(chunk.path, FileState())
        if len(state.files) > MAX_FILES:
            raise CollectorError(f"it wrote more than {MAX_FILES} metric files; narrow `metrics.path`")
        for path, offset, data in chunks:
            file = state.files[path]
            if offset == 0 < file.position:
                # One line that is written over and over may never get its newline.
                if not file.count:
                    timed += self._parse(state, path, b"", mask, final=True)
                file = state.files[path] = FileState(known=file.known)
            elif offset > file.position:
                state.trouble = f"{path}: {offset - file.position:,} bytes of it were lost from the job's log"
                file.position, file.rest, file.skip, file.is_torn = offset, b"", 0, True
            data = data[file.position - offset :]
            file.position += len(data)
            timed += self._parse(state, path, data, mask, final=False)
        for path, file in state.files.items() if final else ():
            file.rest = file.rest if is_whole else b""
            timed += self._parse(state, path, b"", mask, final=True)
        return [report for _, report in sorted(timed, key=lambda each: each[0])]

    def _parse(
        self, state: FilesState, path: str, data: bytes, mask: Mask, *, final: bool
    ) -> list[tuple[float, Report]]:
        """Each report with the time at which it was written, or 0 where the file does not say."""
        if self._spec.source == spec_pb2.METRICS_SOURCE_TENSORBOARD:
            return self._parse_events(state, path, data, mask)
        file = state.files[path]
        if file.is_torn:
            _, newline, data = data.partition(b"\n")
            file.is_torn = not newline
        if self._spec.source == spec_pb2.METRICS_SOURCE_MLFLOW:
            return self._parse_logged(file, path, data)
        reports = self._parse_text(state, path, mask.apply(file.rest + data), final)
        return [(0, report) for report in reports if _is_new(file, report)]

    def _parse_logged(self, file: FileState, path: str, data: bytes) -> list[tuple[float, Report]]:
        if path == mlflow_store.run_file_of(path):
            return []
        metric, timed = mlflow_store.metric_of(path), list[tuple[float, Report]]()
        try:
            values, file.rest = mlflow_store.read_values(file.rest + data)
        except ValueError:
            raise CollectorError(f"MLflow's file of the metric `{metric}` is damaged") from None
        for value in values:
            if value.follows(file.logged.last):
                timed += ((value.time, report) for report in file.logged.take(self._names, metric, value))
        return timed

    def _parse_events(self, state: FilesState, path: str, data: bytes, mask: Mask) -> list[tuple[float, Report]]:
        file = state.files[path]
        data, skipped = file.rest + data, file.skip
        found, used = tensorboard_events.read_events(data[skipped:])
        file.rest, file.skip = data[skipped + used :], max(0, skipped + used - len(data))
        series = SeriesNames(self._names.wanted, state.files, state.owners)
        zero = None if series.is_of_hparams(path) else 0.0
        timed = []
        for time, step, values in found:
            # Only now, since masking the bytes would break their checksums.
            by_tag = {mask.text(tag): value for tag, value in values.items()}
            timed.append((time, Report(series.named(path, by_tag), float(step) or zero)))
        return timed

    def _parse_text(self, state: FilesState, path: str, data: bytes, final: bool) -> list[Report]:
        file, kind = state.files[path], format_of(self._spec, path)
        if kind == spec_pb2.FILE_FORMAT_TEXT:
            reports, file.rest = self._text.read(file.text, data, final=final)
            return reports
        text = data.decode("utf-8-sig", "surrogateescape")
        if kind == spec_pb2.FILE_FORMAT_CSV:
            rows, used, trouble = file.table.read(text, self._names.is_known, final=final)
        else:
            rows, used, trouble = json_objects.read_objects(text, self._names.wanted, final=final)
        file.rest = text[used:].encode(errors="surrogateescape")
        if len(file.rest) > MAX_REST:
            raise CollectorError(f"{path} has a row or an object of more than {MAX_REST >> 20} MiB")
        state.trouble = state.trouble or (trouble and f"{path}: {trouble}")
        reports = []
        for row in rows:
            reading = reading_of(row, self._names)
            if unread := next((name for name, value in reading.wanted.items() if value.number is None), None):
                state.trouble = state.trouble or f"{path}: `{unread}` is {row[unread]!r:.60}, which is not one number"
            file.text.printed.take(reading, reports)
        return reports


def _is_new(file: FileState, report: Report) -> bool:
    index, file.count = file.count, file.count + 1
    if index >= MAX_REMEMBERED:
        return True
    checksum = zlib.crc32(repr((report.step, sorted(report.metrics.items()))).encode(errors="replace"))
    if file.known[index : index + 1] == [checksum]:
        return False
    file.known[index:] = [checksum]
    return True
