"""Trials as a pandas DataFrame, with the columns of `tunery trials --format csv`."""

from collections.abc import Sequence
from typing import Any

from tunery.analysis import csv_export
from tunery.analysis.domains import Domain, domains
from tunery.extras import import_extra
from tunery.replies import TrialState
from tunery.v1 import resources_pb2, spec_pb2

_TYPES = {
    **dict.fromkeys(("step", "cost"), "float64"),
    **dict.fromkeys(("parent", "seed", "repeat_of"), "Int64"),
    "abandoned": "bool",
    **dict.fromkeys(("create_time", "start_time", "end_time"), "datetime64[us, UTC]"),
}


def to_dataframe(spec: spec_pb2.StudySpec, trials: Sequence[resources_pb2.Trial]) -> Any:
    pandas = import_extra("pandas", "pandas")
    rows = list(map(csv_export.trial_row, trials))
    of_parameter = domains(spec, (row["parameters"] for row in rows))
    index = pandas.Index([row["number"] for row in rows], dtype="int64", name="number")
    columns = {}
    for title, keys in csv_export.trial_columns(spec, rows):
        values = [csv_export.find(row, keys) for row in rows]
        kind: Any = "float64" if keys[0] == "metrics" else _TYPES.get(title, "string")
        if title == "number":
            continue
        if title == "state":
            values, kind = list(map(str, values)), pandas.CategoricalDtype(list(map(str, TrialState)))
        elif keys[0] == "estimate":
            kind = "Int64" if keys[-1] == "count" else "float64"
        elif keys[0] == "parameters":
            domain = of_parameter[keys[1]]
            kind = _plain_type(domain)
            if kind == "Int64" and any(isinstance(value, float) for value in values):
                kind = "float64"  # A value between two steps was really used.
            if not kind:
                # pandas takes null for a blank, and 1, 1.0 and true for one category.
                values = [value if value is csv_export.ABSENT else domain.label(value) for value in values]
                kind = pandas.CategoricalDtype(list(domain.labels.values()))
        columns[title] = pandas.Series([None if each is csv_export.ABSENT else each for each in values], index, kind)
    frame = pandas.DataFrame(columns)
    frame.insert(frame.columns.get_loc("end_time") + 1, "duration", frame["end_time"] - frame["start_time"])
    return frame


def _plain_type(domain: Domain) -> str:
    if domain.holds_only(bool):
        return "boolean"
    if domain.holds_only(int):
        return "Int64"
    return "float64" if domain.holds_only(int, float) else ""
