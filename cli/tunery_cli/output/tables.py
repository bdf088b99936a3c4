"""Prints rows as a table, as JSON or as CSV."""

import json
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from tunery.analysis.csv_export import ABSENT, Columns, Row, find, plain, write_csv
from tunery.analysis.document import aligned
from tunery.values import brief


def print_rows(form: str, rows: Sequence[Row], columns: Columns, csv_columns: Columns | None = None) -> None:
    """JSON shows the rows whole. Only a table rounds its numbers."""
    if form == "json":
        print_json(rows)
    elif form == "csv":
        write_csv(sys.stdout, rows, csv_columns or columns)
    else:
        cells = ([_cell(find(row, keys)) for _, keys in columns] for row in rows)
        print("\n".join(aligned([[title for title, _ in columns], *cells])))


def print_json(value: Any) -> None:
    print(json.dumps(plain(value), indent=2))


def _cell(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    return "" if value is ABSENT else brief(value)
