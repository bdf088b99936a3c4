"""Connections and transactions, on SQLite and PostgreSQL."""

import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles

import tunery_migrations
from tunery.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError, TuneryError, UnavailableError
from tunery_server.store.engine.backends import Backend, PostgresqlBackend, SqliteBackend
from tunery_server.store.engine.monitor import Monitor
from tunery_server.store.engine.outages import (
    Fault,
    NoRoomError,
    OutageError,
    Outages,
    ReadOnlyError,
    is_full,
    is_own_fault,
)
from tunery_server.store.engine.reserve import Share, forget_share, share_of

T = TypeVar("T")

Transaction = sa.Connection

DATABASE_FILE = "tunery.db"

_ERRORS = (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error, NoRoomError, ReadOnlyError)
_NOT_PERMITTED = "42501"


class Now(sa.sql.expression.FunctionElement[float]):
    """The database's clock, in seconds since the epoch."""

    type = sa.Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _postgresql_now(*_: Any, **__: Any) -> str:
    return "date_part('epoch', clock_timestamp())"


_NOW = sa.select(Now())


def now(tx: Transaction) -> float:
    return tx.execute(_NOW).scalar_one()


def lock(tx: Transaction, key: str) -> None:
    """Keeps out other writers of the same key until the commit. SQLite has one writer at a time anyway."""
    if tx.dialect.name == "postgresql":
        tx.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.literal(zlib.crc32(key.encode()), sa.BigInteger))))


def in_batches(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """For `IN`. SQLite before 3.32 takes 999 variables in a statement."""
    return (values[start : start + 900] for start in range(0, len(values), 900))


class Upsert:
    """An insert that, where the primary key exists, replaces the columns named and nothing else."""

    def __init__(self, table: sa.Table, *columns: str) -> None:
        self.statements: dict[str, sa.Insert] = {}
        key = list(table.primary_key)
        inserts: dict[str, Any] = {"sqlite": sqlite.insert(table), "postgresql": postgresql.insert(table)}
        for dialect, insert in inserts.items():
            replaced = {column: insert.excluded[column] for column in columns}
            self.statements[dialect] = (
                insert.on_conflict_do_update(index_elements=key, set_=replaced)
                if replaced
                else insert.on_conflict_do_nothing()
            )

    def __call__(self, tx: Transaction, rows: list[dict[str, Any]]) -> None:
        tx.execute(self.statements[tx.dialect.name], rows)


class Database:
    """Thread-safe. A database that is away, busy or full is `UnavailableError`, which callers may retry."""

    def __init__(self, location: str, idle_limit: float = 10, *, must_exist: bool = False) -> None:
        """`location` is a URL or a SQLite file. PostgreSQL ends a transaction left idle for `idle_limit`."""
        url = _parse(location)
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        if must_exist and self.file and not self.file.exists():
            raise NotFoundError(f"there is no database {self.file}; name one with --db")
        self.outages = Outages(self.name, self.file)
        try:
            self._backend: Backend = SqliteBackend(url, self.file) if self.file else PostgresqlBackend(url, idle_limit)
        except TuneryError:
            raise
        except OSError as error:
            raise self.outages.explain(error) from None
        self.engine = self._backend.engine
        self._monitor = Monitor(self._probe, self._backend.end_probing)
        self._is_replaced = False

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """Each statement sees what was committed before it."""
        try:
            with self.engine.connect() as connection:
                yield connection
        except _ERRORS as error:
            raise self._explain(error) from None

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Commits, durably, when the block ends well."""
        if self._is_replaced:
            raise self.note_replaced()
        if self._monitor.found is Fault.UPGRADED:
            raise UnavailableError(
                f"the database {self.name} has been upgraded by a newer tunery, so this manager writes to it no more; "
                "upgrade and restart it"
            )
        share = Share.NONE
        try:
            with self._backend.transaction() as connection:
                forget_share(connection)
                try:
                    with self._backend.reserve.guard(connection):
                        yield connection
                finally:
                    share = share_of(connection)
        except _ERRORS as error:
            if not isinstance(error, NoRoomError) and is_full(getattr(error, "orig", error), self.file):
                self._backend.reserve.note_full(share)
            raise self._explain(error) from None
        self.outages.note_success()

    def start_monitor(self) -> None:
        """For a manager that begins to serve."""
        self._backend.begin_serving()
        self._monitor.start()

    @property
    def fault(self) -> Fault | None:
        """What is wrong now, as far as the monitor knows. It never waits."""
        return Fault.REPLACED if self._is_replaced else self._monitor.fault

    def note_replaced(self) -> UnavailableError:
        """It is no longer the installation that this process began with. Returns the error of every later write."""
        self._is_replaced = True
        return UnavailableError(
            f"the database {self.name} has been promoted or replaced by a copy, so this manager writes to it no more; "
            "start this manager again"
        )

    def shrink(self, changed: Sequence[sa.Table]) -> None:
        """After many rows of these tables were deleted. Whatever it cannot give back stays for new rows."""
        with suppress(OutageError, *_ERRORS):
            self._backend.shrink(changed, self.write)

    @property
    def epoch(self) -> int:
        """Changes when what a write has read may turn out never to have been stored."""
        return self._backend.lost_commits

    def close(self) -> None:
        self._monitor.stop()
        self._backend.close()

    def _probe(self) -> Fault | None:
        try:
            version = self._backend.probe()
        except _ERRORS as error:
            return self.outages.explain(error).fault
        except FailedPreconditionError:
            return Fault.READ_ONLY  # Another host has taken the file over.
        self.outages.note_success()
        if version > tunery_migrations.HEAD:
            return Fault.UPGRADED
        return Fault.FULL if self.outages.is_full else None

    def _explain(self, error: Exception) -> Exception:
        cause = getattr(error, "orig", error)
        if getattr(cause, "sqlstate", None) == _NOT_PERMITTED:
            refusal = str(cause).partition("\n")[0]
            return FailedPreconditionError(f"the database {self.name} refused: {refusal}; make tunery's role its owner")
        return error if is_own_fault(error) else self.outages.explain(error)


def _parse(location: str) -> sa.URL:
    advice = "give `sqlite:///PATH` or `postgresql://USER:PASSWORD@HOST/NAME`"
    try:
        url = sa.make_url(location) if "://" in location else sa.URL.create("sqlite", database=location)
    except (sa.exc.ArgumentError, ValueError):
        # The text is not repeated, because it may hold a password.
        raise InvalidArgumentError(f"the database's URL cannot be read; {advice}") from None
    backend = url.drivername.partition("+")[0]
    if backend in ("postgres", "postgresql"):
        if "@" in (url.host or ""):
            raise InvalidArgumentError("in the database's URL, write an `@` of the password as `%40`")
        return url.set(drivername="postgresql+psycopg")
    if backend == "sqlite" and url.database and url.database != ":memory:":
        return sa.URL.create("sqlite", database=str(Path(url.database).expanduser().absolute()))
    raise InvalidArgumentError(f"the database must be a SQLite file or PostgreSQL; {advice}")
