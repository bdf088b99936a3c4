"""Prints rows as a table, as JSON or as CSV."""

import csv
import json
import math
import re
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from tunery.values import as_text
from tunery_cli.terminal import brief, printable

Row = Mapping[str, Any]
Columns = Sequence[tuple[str, Sequence[str]]]
"""Each column's title, and the keys that lead to its value in a row."""

_ABSENT = object()
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|-Infinity")


def columns_of(*names: str) -> Columns:
    return [(name, (name,)) for name in names]


def print_rows(form: str, rows: Sequence[Row], columns: Columns, csv_columns: Columns | None = None) -> None:
    """JSON shows the rows whole. Only a table rounds its numbers."""
    if form == "json":
        print_json(rows)
    elif form == "csv":
        columns = csv_columns or columns
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(_csv_cell(title) for title, _ in columns)
        writer.writerows([_csv_cell(_find(row, keys)) for _, keys in columns] for row in rows)
    else:
        _print_table([[title for title, _ in columns], *([_cell(_find(r, keys)) for _, keys in columns] for r in rows)])


def print_json(value: Any) -> None:
    print(json.dumps(_plain(value), indent=2))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat(timespec="milliseconds")
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value


def _find(row: Any, keys: Sequence[str]) -> Any:
    """A row's own None is a blank. A parameter's None is the value null."""
    for key in keys:
        if key not in row:
            return _ABSENT
        row = row[key]
    return _ABSENT if row is None and len(keys) == 1 else row


def _cell(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    return "" if value is _ABSENT else brief(value)


def _csv_cell(value: Any) -> str:
    """A spreadsheet would run text that starts like a formula, so that gets a leading apostrophe."""
    text = "" if value is _ABSENT else as_text(_plain(value))
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula and not _NUMBER.fullmatch(text) else text


def _print_table(lines: list[list[str]]) -> None:
    """Nothing is cut or wrapped, so a row is always one line for grep."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in line] for line in lines]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()
        )
