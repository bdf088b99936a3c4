"""Statements that every call runs.

SQLite answers them in less time than SQLAlchemy takes to look one up and wrap its result, so there they are
compiled once and go straight to the driver. On PostgreSQL the round trip outweighs that.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import sqlite

from tunery_server.store.database import Transaction, driver_of

_SQLITE = sqlite.dialect(paramstyle="named", dbapi=sqlite.dialect.import_dbapi())

Converter = Callable[[Any], Any]


class Prepared:
    def __init__(self, statement: sa.Select[Any] | sa.Insert | sa.Update, columns: Sequence[str] | None = None) -> None:
        """Every value is a `bindparam`, or one of the `columns` that an insert or an update writes."""
        self._statement = statement
        self._columns = columns

    def __call__(self, tx: Transaction, values: Mapping[str, Any]) -> Sequence[Sequence[Any]]:
        if tx.dialect.name != "sqlite":
            result = tx.execute(self._statement, values)
            return result.all() if result.returns_rows else []
        text, writers, readers = self._compiled
        values = {**values, **{name: write(values[name]) for name, write in writers}}
        rows = [list(row) for row in driver_of(tx).execute(text, values)]
        for row in rows:
            for index, read in readers:
                row[index] = read(row[index])
        return rows

    @cached_property
    def _compiled(self) -> tuple[str, list[tuple[str, Converter]], list[tuple[int, Converter]]]:
        compiled = self._statement.compile(dialect=_SQLITE, column_keys=self._columns)
        assert isinstance(compiled, sa.sql.compiler.SQLCompiler)
        selected = self._statement.selected_columns if isinstance(self._statement, sa.Select) else ()
        writers = {name: bind.type.bind_processor(_SQLITE) for name, bind in compiled.binds.items()}
        readers = [column.type.result_processor(_SQLITE, None) for column in selected]
        return (
            compiled.string,
            [(name, write) for name, write in writers.items() if write],
            [(index, read) for index, read in enumerate(readers) if read],
        )
