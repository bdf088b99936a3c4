"""Connections and transactions, on SQLite and PostgreSQL."""

import sqlite3
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles

from tunery.errors import InvalidArgumentError, UnavailableError

Transaction = sa.Connection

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


def driver_of(tx: Transaction) -> sqlite3.Connection:
    """On SQLite only."""
    return cast(sqlite3.Connection, tx.connection.driver_connection)


def lock(tx: Transaction, key: str) -> None:
    """Keeps out other writers of the same key until the commit. SQLite has one writer at a time anyway."""
    if tx.dialect.name == "postgresql":
        tx.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.literal(zlib.crc32(key.encode()), sa.BigInteger))))


class Upsert:
    """An insert that, where the primary key exists, replaces the columns named and nothing else."""

    def __init__(self, table: sa.Table, *columns: str) -> None:
        self._statements: dict[str, sa.Insert] = {}
        key = list(table.primary_key)
        inserts: dict[str, Any] = {"sqlite": sqlite.insert(table), "postgresql": postgresql.insert(table)}
        for dialect, insert in inserts.items():
            replaced = {column: insert.excluded[column] for column in columns}
            self._statements[dialect] = (
                insert.on_conflict_do_update(index_elements=key, set_=replaced)
                if replaced
                else insert.on_conflict_do_nothing()
            )

    def __call__(self, tx: Transaction, rows: list[dict[str, Any]]) -> None:
        tx.execute(self._statements[tx.dialect.name], rows)


class Database:
    """Thread-safe. A database that is away, busy or full is `UnavailableError`, which callers may retry."""

    def __init__(self, location: str, idle_limit: float = 10) -> None:
        """`location` is a URL or a SQLite file. PostgreSQL ends a transaction left idle for `idle_limit`."""
        url = _parse(location)
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self.file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self._turn = threading.Lock()
        self._writer: Transaction | None = None
        self.engine = _sqlite_engine(url, self.file) if self.file else _postgresql_engine(url, idle_limit)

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
            return
        # Threads queue here, not in SQLite's sleeping busy handler, and share a connection whose pages stay cached.
        try:
            with self._turn:
                writer = self._writer = self._writer or self.engine.connect()
                try:
                    driver_of(writer).execute("BEGIN IMMEDIATE")
                    yield writer
                    driver_of(writer).commit()
                except BaseException:
                    writer.rollback()
                    driver_of(writer).rollback()
                    raise
        except _ERRORS as error:
            raise self._explain(error) from None

    def close(self) -> None:
        with self._turn:
            if self._writer:
                self._writer.close()
            self._writer = None
        self.engine.dispose()

    def _explain(self, error: Exception) -> Exception:
        if isinstance(error, _OWN_FAULTS):
            return error
        cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
        return UnavailableError(f"the database {self.name} is not available: {cause}")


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

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # A manager that is frozen inside a transaction must not keep its locks.
        connection.execute(f"SET idle_in_transaction_session_timeout = {int(max(idle_limit, 5) * 1000)}")
        connection.commit()

    return engine
