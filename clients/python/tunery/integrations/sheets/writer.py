"""A sheet to fill in."""

import io
from collections.abc import Iterable

from tunery.analysis import csv_export
from tunery.errors import InvalidArgumentError
from tunery.replies import StudyStatus
from tunery.v1 import resources_pb2, spec_pb2
from tunery.values import decode_map

MARKS = {"point": ".", "comma": ","}
UID_DIGITS = 8


def decimal_mark(decimal: str) -> str:
    if decimal not in MARKS:
        raise InvalidArgumentError(f"must be `point` or `comma`, not {decimal!r}", "decimal")
    return MARKS[decimal]


def study_mark(study: StudyStatus) -> str:
    return f"{study.name} ({study.uid[:UID_DIGITS]})"


def wanted_metrics(spec: spec_pb2.StudySpec) -> list[str]:
    return list(dict.fromkeys([*(each.metric for each in spec.objectives), *(c.metric for c in spec.constraints)]))


def sheet_text(study: StudyStatus, trials: Iterable[resources_pb2.Trial], decimal: str) -> str:
    keys = [("parameters", name) for name in sorted(study.spec.parameters)]
    keys += [("metrics", name) for name in wanted_metrics(study.spec)]
    columns = [
        *csv_export.columns_of("number"),
        *((".".join(each), each) for each in keys),
        *csv_export.columns_of("state", "note", "study"),
    ]
    mark = study_mark(study)
    rows = [{"number": t.number, "parameters": decode_map(t.parameters), "note": t.note, "study": mark} for t in trials]
    csv_export.write_csv(file := io.StringIO(), rows, columns, decimal_comma=decimal_mark(decimal) == ",")
    return csv_export.for_spreadsheet(file.getvalue())
