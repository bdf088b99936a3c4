"""Copies a whole database, or one study, to a file and back, a few rows at a time.

No list of tables or columns is kept here: they come from the schema, so a new one travels by itself.
"""

import enum
import errno
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

import tunery_migrations
from tunery.errors import AlreadyExistsError, FailedPreconditionError, InvalidArgumentError, NotFoundError, hint
from tunery_server.store import backup_file, directories, installation, schema, studies, tables
from tunery_server.store.engine import database, outages
from tunery_server.store.engine.database import Database, Transaction, Upsert
from tunery_server.store.engine.group_commit import driver_of

Row = dict[str, Any]

_MADE_BY_ANY_MANAGER = {"installation", "managers", "homes", "requests", "ended_sessions", "outbox"}
_NOT_OF_A_STUDY = _MADE_BY_ANY_MANAGER | {"tokens", "directory_uploaders"}


class TableScope(enum.Enum):
    STUDY = enum.auto()
    UPLOAD = enum.auto()
    """Shared by the studies that use it."""
    INSTALLATION = enum.auto()


def scope_of(table: sa.Table) -> TableScope:
    if table.name in _NOT_OF_A_STUDY:
        return TableScope.INSTALLATION
    if table.name == "studies" or "study_id" in table.c:
        return TableScope.STUDY
    if "digest" in table.primary_key.columns:
        return TableScope.UPLOAD
    raise LookupError(f"say here whether an exported study takes the rows of `{table.name}` along")


def back_up(source: Database, target: Path, *, overwrite: bool) -> None:
    """The database stays in its format, so that a backup can precede an upgrade."""
    with backup_file.new_draft(target, overwrite=overwrite) as draft, _snapshot(source) as (tx, version):
        if source.file:
            with _blaming_the_file(), closing(sqlite3.connect(draft)) as copy:
                driver_of(tx).backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
            return
        with _draft_writer(draft, version, is_study=False) as (layout, put):
            for table in layout.values():
                for rows in _batches(tx, table):
                    put(table, rows)


def restore(file: Path, target: Database, *, promote: bool = False) -> int:
    """In one transaction. Returns the number of studies. Unless promoted, the database is then a copy."""
    with backup_file.open_upgraded(file, is_study=False) as source:
        schema.prepare(target)
        with target.write() as tx, _refusing_bad_rows(file):
            database.lock(tx, "schema")
            for table in tables.metadata.tables.values():
                if table.name not in _MADE_BY_ANY_MANAGER and tx.scalar(sa.select(sa.exists(table.select()))):
                    raise FailedPreconditionError(
                        f"the database {target.name} has {table.name} already; restore into a new one, with --db"
                    )
            for table in tables.metadata.tables.values():
                tx.execute(sa.delete(table))
                for rows in _stored_batches(source, file, table):
                    tx.execute(sa.insert(table), rows)
                if (column := table.autoincrement_column) is not None and not target.file:
                    sequence = sa.func.pg_get_serial_sequence(table.name, column.name)
                    tx.execute(sa.select(sa.func.setval(sequence, sa.func.max(column))))
            installation.settle(target, tx, is_backup=True)
            if promote:
                installation.promote(tx)
            return tx.execute(sa.select(sa.func.count(tables.studies.c.name))).scalar_one()


def export_study(source: Database, name: str, target: Path, *, overwrite: bool) -> Row:
    """Returns the study's row."""
    with backup_file.new_draft(target, overwrite=overwrite) as draft, _snapshot(source) as (tx, version):
        study_id = name.isprintable() and tx.scalar(sa.select(tables.studies.c.id).filter_by(name=name))
        if not study_id:
            raise NotFoundError(f"there is no study `{name}` in {source.name}; {hint(name, studies.names(tx, 200))}")
        digests = sa.select(tables.directory_uses.c.digest).filter_by(study_id=study_id)
        with _draft_writer(draft, version, is_study=True) as (layout, put):
            own = layout.pop("studies")
            [[study]] = _batches(tx, own, own.c.id == study_id)
            if study["clock_start"] is not None:
                # The time that it spends in the file does not count toward `max_duration`.
                study["active_time"] += max(0, database.now(tx) - study["clock_start"])
            put(own, [study | {"clock_start": None, "driver": None}])
            for table in layout.values():
                if (kind := scope_of(table)) != TableScope.INSTALLATION:
                    mine = table.c.study_id == study_id if kind == TableScope.STUDY else table.c.digest.in_(digests)
                    for rows in _batches(tx, table, mine):
                        put(table, rows)
    return study


def exported_study(source: Transaction, file: Path) -> Row:
    found = next(_stored_batches(source, file, tables.studies), [])
    if len(found) != 1 or not found[0]["name"]:
        raise backup_file.damaged(file, "it does not hold one study")
    return found[0]


def insert_study(tx: Transaction, source: Transaction, file: Path, study: Row, respec: Callable[[bytes], bytes]) -> int:
    """Stores `study` with the file's other rows, and returns its id here. Each of its specs goes through `respec`."""
    database.lock(tx, f"study {study['name']}")
    if studies.find(tx, study["name"]):
        raise AlreadyExistsError(f"study `{study['name']}` exists; delete it, or import under another name with --name")
    if tx.scalar(sa.select(tables.studies.c.id).filter_by(uid=study["uid"])):
        raise AlreadyExistsError(f"study `{study['name']}` is still being deleted here; wait for that, or pass --name")
    digests = set()
    with _refusing_bad_rows(file):
        values = {column: value for column, value in study.items() if column != "id"}
        tx.execute(sa.insert(tables.studies), values)
        study_id: int = tx.execute(sa.select(tables.studies.c.id).filter_by(name=study["name"])).scalar_one()
        for table in tables.metadata.tables.values():
            if table is tables.studies or (kind := scope_of(table)) == TableScope.INSTALLATION:
                continue
            upsert = Upsert(table, *(column.name for column in table.c if not column.primary_key))
            for rows in _stored_batches(source, file, table):
                if kind == TableScope.UPLOAD:
                    upsert(tx, rows)
                    digests |= {row["digest"] for row in rows}
                    continue
                for row in rows:
                    row["study_id"] = study_id
                    if "spec" in row:
                        row["spec"] = respec(row["spec"])
                tx.execute(sa.insert(table), rows)
    # Other studies may run the folders of these digests, now or later.
    if not all(directories.is_sound(tx, digest) for digest in digests):
        raise backup_file.damaged(file, "an uploaded folder does not match its digest")
    return study_id


@contextmanager
def _snapshot(source: Database) -> Iterator[tuple[Transaction, str]]:
    """Every statement sees the same moment, and no writer waits for it. With the database's version."""
    with source.read() as tx:
        tx.exec_driver_sql("BEGIN" if source.file else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        if (version := schema.stored_version(tx, f"the database {source.name}")) is None:
            raise FailedPreconditionError(f"no manager has used the database {source.name}; is it the right one?")
        yield tx, version


@contextmanager
def _draft_writer(
    draft: Path, version: str, *, is_study: bool
) -> Iterator[tuple[dict[str, sa.Table], Callable[[sa.Table, list[Row]], None]]]:
    """That version's tables, and a function that stores rows in the draft."""

    def put(table: sa.Table, rows: list[Row]) -> None:
        with _blaming_the_file():
            tx.execute(sa.insert(table), rows)

    with ExitStack() as stack:
        with _blaming_the_file():
            tx = stack.enter_context(backup_file.draft_transaction(draft, version, is_study=is_study))
            (layout := sa.MetaData()).reflect(tx)
        yield {name: table for name, table in layout.tables.items() if name != tunery_migrations.VERSION_TABLE}, put
        with _blaming_the_file():
            stack.close()


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    """Otherwise the database whose transaction is open would take the error for its own."""
    try:
        yield
    except (sqlite3.Error, sa.exc.DBAPIError) as error:
        cause = getattr(error, "orig", error)
        raise OSError(errno.ENOSPC if outages.is_full(cause, None) else errno.EIO, str(cause)) from None


@contextmanager
def _refusing_bad_rows(file: Path) -> Iterator[None]:
    try:
        yield
    except (sa.exc.IntegrityError, sa.exc.DataError) as error:
        reason = str(error.orig).partition("\n")[0]
        raise InvalidArgumentError(f"{file} has a row that this database refuses: {reason}") from None


def _stored_batches(source: Transaction, file: Path, table: sa.Table) -> Iterator[list[Row]]:
    try:
        yield from _batches(source, table)
    except (sa.exc.DBAPIError, ValueError, TypeError) as error:
        raise backup_file.damaged(file, getattr(error, "orig", error)) from None


def _batches(tx: Transaction, table: sa.Table, *conditions: sa.ColumnElement[bool]) -> Iterator[list[Row]]:
    # A row with bytes in it may hold a megabyte of them.
    size = 16 if any(isinstance(column.type, sa.LargeBinary) for column in table.c) else 2000
    with tx.execute(sa.select(table).where(*conditions).execution_options(yield_per=size)) as result:
        names = [str(name) for name in result.keys()]  # noqa: SIM118
        for rows in result.partitions():
            yield [dict(zip(names, row, strict=True)) for row in rows]
