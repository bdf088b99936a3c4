"""What a study would make of a saved log, by the same steps as of a run's, with no database and no early stopping."""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tunery.errors import InvalidArgumentError
from tunery.v1.spec_pb2 import METRICS_SOURCE_EVALUATION, METRICS_SOURCE_MLFLOW
from tunery_server.collectors import Cursor
from tunery_server.collectors.files.reader import FileChunk
from tunery_server.collectors.reader import FILE_SOURCES
from tunery_server.store.records import TrialRecord
from tunery_server.studies.results import curves, ranking
from tunery_server.studies.results.curves import Curves
from tunery_server.studies.spec.definition import Definition
from tunery_server.studies.trials import result_checks


class ReadPoint(NamedTuple):
    metric: str
    step: float
    value: float
    line: str


@dataclass(frozen=True)
class SavedLog:
    points: list[ReadPoint]
    """Of the objectives and the constraints."""
    metrics: dict[str, float]
    """As a trial would have them."""
    message: str
    problem: str
    """Why a trial with this output would have no result."""


def read(definition: Definition, chunks: Iterable[bytes]) -> SavedLog:
    """The log stands for the study's source of metrics: its program's output, its file, or its evaluation's output."""
    spec, wanted = definition.spec.metrics, definition.wanted_metrics
    if spec.source == METRICS_SOURCE_MLFLOW:
        raise InvalidArgumentError("this study reads what its program logs to MLflow, and no log", "metrics.source")
    reader = definition.reader_on(definition.spec.run, "")
    trial = TrialRecord(study_id=0, number=1, parameters={}, point=b"", revision=1, create_time=0)
    cursor = Cursor(is_evaluating=spec.source == METRICS_SOURCE_EVALUATION)
    summary = Curves(trial, definition.objectives, wanted)
    points: dict[tuple[str, float], ReadPoint] = {}
    offset, problem = 0, ""
    for chunk in _with_end(chunks):
        pieces = (
            [FileChunk(posixpath.basename(spec.path), offset, chunk)] if spec.source in FILE_SOURCES and chunk else []
        )
        found = reader.read("", cursor, b"" if pieces else chunk, pieces, final=not chunk, is_whole=True)
        offset, problem = offset + len(chunk), found.problem
        for report in found.reports:
            for metric in report.discards:
                summary.discard(metric)
                points = {key: point for key, point in points.items() if point.metric != metric}
            summary.add(report)
            for metric in (metric for metric in wanted if metric in report.metrics):
                step = summary[metric].step or 0
                points[metric, step] = ReadPoint(metric, step, report.metrics[metric], summary[metric].line)
        summary.points.clear()
        if problem:
            break
    summary.save()
    problem = problem or result_checks.why_unsure(definition, spec, cursor.state, trial, None)
    problem = problem or result_checks.why_missing(definition, spec, cursor.state, trial)
    problem = problem or ranking.why_infeasible(trial.metrics, definition.objectives) or ""
    return SavedLog(list(points.values()), trial.metrics, curves.about_folds(trial, definition.objectives), problem)


def _with_end(chunks: Iterable[bytes]) -> Iterable[bytes]:
    yield from filter(None, chunks)
    yield b""
