"""Connections and transactions, on SQLite and PostgreSQL."""

import os
import secrets
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles

from tunery.errors import InvalidArgumentError, NotFoundError, UnavailableError
from tunery_server.store.engine.group_commit import GroupCommitWriter
from tunery_server.store.engine.host_lock import HostLock
from tunery_server.store.engine.outages import Outages

T = TypeVar("T")

Transaction = sa.Connection

DATABASE_FILE = "tunery.db"
BUSY_SECONDS = 20

_ERRORS = (sa.exc.DBAPIError, sa.exc.TimeoutError, sqlite3.Error)
_OWN_FAULTS: tuple[type[Exception], ...] = tuple(
    getattr(module, name)
    for module in (sa.exc, sqlite3)
    for name in ("IntegrityError", "ProgrammingError", "DataError")
)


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
        self.engine = _sqlite_engine(url, self.file) if self.file else _postgresql_engine(url, idle_limit)
        self._writer = GroupCommitWriter(self.engine)
        try:
            self._host = HostLock(self.file) if self.file else None
        except OSError as error:
            raise self.outages.explain(error) from None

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
        if not self.file:
            with self.read() as connection, connection.begin():
                yield connection
            self.outages.note_write()
            return
        if self._host:
            self._host.check()
        try:
            with self._writer.transaction() as connection:
                yield connection
        except _ERRORS as error:
            raise self._explain(error) from None
        self.outages.note_write()

    def start_monitor(self) -> None:
        pass

    def shrink(self, changed: Sequence[sa.Table]) -> None:
        pass

    @property
    def epoch(self) -> int:
        """Changes when what a write has read may turn out never to have been stored."""
        return self._writer.lost_commits

    def close(self) -> None:
        self._writer.close()
        self.engine.dispose()
        if self._host:
            self._host.close()

    def _explain(self, error: Exception) -> Exception:
        return error if isinstance(error, _OWN_FAULTS) else self.outages.explain(error)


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


def _sqlite_engine(url: sa.URL, file: Path) -> sa.Engine:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists():
            file.touch(mode=0o600)
    except OSError as error:
        raise UnavailableError(f"cannot make the database {file}: {error.strerror}") from None
    engine = sa.create_engine(
        url,
        connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
        pool_size=8,
        max_overflow=-1,
        pool_use_lifo=True,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA synchronous = FULL")
        # An import, or a long backup, makes the write-ahead log grow, and it would never shrink.
        connection.execute(f"PRAGMA journal_size_limit = {64 << 20}")

    return engine


def _postgresql_engine(url: sa.URL, idle_limit: float) -> sa.Engine:
    try:
        engine = sa.create_engine(
            url,
            connect_args={} if "connect_timeout" in url.query else {"connect_timeout": 5},
            pool_size=10,
            max_overflow=10,
            pool_use_lifo=True,
            hide_parameters=True,
        )
    except ImportError:
        raise InvalidArgumentError('PostgreSQL needs its driver: pip install "psycopg[binary]"') from None

    name = f"tunery {os.getpid()} {secrets.token_hex(4)}"

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # By this name another manager's lock breaker knows which connections belong together.
        connection.execute(f"SET application_name = '{name}'")
        # A manager that is frozen inside a transaction must not keep its locks.
        connection.execute(f"SET idle_in_transaction_session_timeout = {int(max(idle_limit, 5) * 1000)}")
        connection.commit()

    return engine
