"""Rows as CSV, for the command line and the dashboard alike."""

import csv
import dataclasses
import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Final, TextIO

from tunery.replies import TRIAL_STATES, Code, Estimate
from tunery.v1 import resources_pb2 as pb
from tunery.v1.spec_pb2 import StudySpec
from tunery.values import as_text, decode_map

Row = Mapping[str, Any]
Columns = Sequence[tuple[str, Sequence[str]]]
"""Each column's title, and the keys that lead to its value in a row."""

ABSENT = object()
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-Infinity")
_TIMES: Final = ("create_time", "start_time", "end_time")


def columns_of(*names: str) -> Columns:
    return [(name, (name,)) for name in names]


def trial_row(trial: pb.Trial) -> Row:
    return {
        "number": trial.number,
        "state": TRIAL_STATES[trial.state],
        "message": trial.message,
        "parameters": decode_map(trial.parameters),
        "metrics": dict(sorted(trial.metrics.items())),
        "worker": trial.worker,
        "step": trial.step if trial.HasField("step") else None,
        **{name: getattr(trial, name) for name in ("revision", "outputs", "client_id", "url", "tracker_url", "origin")},
        "parent": trial.parent or None,
        "violation": trial.violation,
        **{name: getattr(trial, name).ToDatetime(UTC) if trial.HasField(name) else None for name in _TIMES},
        "run": trial.run,
        "abandoned": trial.abandoned,
        "note": trial.note,
        "suggested_parameters": decode_map(trial.suggested_parameters),
        "code": dataclasses.asdict(code) if (code := Code.of(trial.code)) else None,
        "seed": trial.seed,
        "repeat_of": trial.repeat_of or None,
        "estimate": {metric: vars(each) for metric, each in Estimate.by_metric(trial.estimate).items()},
        "cost": trial.cost,
    }


def main_keys(spec: StudySpec) -> list[tuple[str, str]]:
    """Where a trial's row has its objectives, and then its parameters."""
    objectives = [("metrics", objective.metric) for objective in spec.objectives]
    return [*objectives, *(("parameters", name) for name in sorted(spec.parameters))]


def trial_columns(spec: StudySpec, rows: Sequence[Row]) -> Columns:
    main = main_keys(spec)
    others = sorted({("metrics", name) for row in rows for name in row["metrics"]} - {*main})
    estimates = [("estimate", each.metric, part) for each in spec.objectives for part in ("mean", "error", "count")]
    return [
        *columns_of("number", "state"),
        *((".".join(keys), keys) for keys in [*main, *others]),
        *columns_of("step", "worker", "outputs", "url", "origin", "parent", "violation", *_TIMES, "message"),
        *columns_of("abandoned", "note", "seed", "repeat_of", "cost"),
        *((".".join(keys), keys) for keys in estimates),
    ]


def write_csv(file: TextIO, rows: Iterable[Row], columns: Columns, *, decimal_comma: bool = False) -> None:
    """A spreadsheet that has a decimal comma wants semicolons between cells."""
    delimiter = ";" if decimal_comma else ","
    lines = ([_cell(find(row, keys), decimal_comma) for _, keys in columns] for row in rows)
    for cells in itertools.chain([[_cell(title) for title, _ in columns]], lines):
        # Python 3.11 leaves a lone CR unquoted, and a spreadsheet would start a new row there.
        quoting: Any = csv.QUOTE_ALL if any("\r" in cell for cell in cells) else csv.QUOTE_MINIMAL
        csv.writer(file, delimiter=delimiter, lineterminator="\n", quoting=quoting).writerow(cells)


def for_spreadsheet(text: str) -> str:
    """Excel takes a file with no BOM to be in the system's own encoding. A script is better off without one."""
    return text if text.isascii() else f"\ufeff{text}"


def plain(value: Any) -> Any:
    """As JSON can hold it."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def find(row: Any, keys: Sequence[str]) -> Any:
    """None is a blank, except that a parameter's is the value null."""
    for key in keys:
        if key not in row:
            return ABSENT
        row = row[key]
    return ABSENT if row is None and keys[0] != "parameters" else row


def _cell(value: Any, decimal_comma: bool = False) -> str:
    """A spreadsheet would run text that starts like a formula, so that gets a leading apostrophe."""
    text = "" if value is ABSENT else as_text(plain(value))
    if decimal_comma and isinstance(value, float):
        return text.replace(".", ",")
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula and not _NUMBER.fullmatch(text) else text
