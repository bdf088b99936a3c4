"""PostgreSQL's reserve: a few tables of filler, since dropping a table frees its room at once and needs none.

They are unlogged, so they cost no write-ahead log, and are not sent to a standby.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from tunery_server.store.engine.outages import NoRoomError, is_full
from tunery_server.store.engine.reserve import Share, share_of

TABLES = [f"tunery_reserve_{number}" for number in range(1, 9)]
PAGES = 128
"""Of 8 KiB, in each table."""
HOLD_SECONDS = 30.0
"""For how long released room is kept from other writes."""
FILL_INTERVAL = 60.0

_IN_PLACE = sa.text(
    "SELECT name FROM unnest(CAST(:names AS text[])) name WHERE pg_relation_size(to_regclass(name)) > 0"
)
_INSERTED = sa.text("SELECT sum(n_tup_ins) FROM pg_stat_xact_user_tables")


class PostgresqlReserve:
    """Thread-safe."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._released = self._filled = float("-inf")
        self._has_been_full = False

    @property
    def is_short(self) -> bool:
        return time.monotonic() < self._released + HOLD_SECONDS

    def fill(self, connection: sa.Connection) -> None:
        """Now and then, in autocommit. A crash empties unlogged tables, and a role may not be allowed to make any."""
        if self.is_short or time.monotonic() < self._filled + FILL_INTERVAL:
            return
        self._filled = time.monotonic()
        with suppress(sa.exc.DBAPIError):
            for name in _missing(connection):
                connection.exec_driver_sql(f"DROP TABLE IF EXISTS {name}")
                # At this fill factor, each row has a page to itself.
                connection.exec_driver_sql(
                    f"CREATE UNLOGGED TABLE {name} WITH (fillfactor = 10) AS "
                    f"SELECT CAST(repeat('x', 500) AS text) AS filler FROM generate_series(1, {PAGES})"
                )

    def note_full(self, share: Share) -> None:
        """After the transaction that failed has ended. Its next try finds room."""
        self._has_been_full = True
        with self._lock:
            # Of several that fail at once, one is enough.
            if share is not Share.NONE and time.monotonic() > self._released + 0.5:
                self._release(TABLES if share is Share.ALL else TABLES[: len(TABLES) // 2])

    @contextmanager
    def guard(self, tx: sa.Connection) -> Iterator[None]:
        """Around a transaction's work. Raises `NoRoomError` where that has taken room which it may not have."""
        if not self.is_short:
            yield
            return
        before = tx.scalar(_INSERTED)
        yield
        if share_of(tx) is Share.NONE and tx.scalar(_INSERTED) != before:
            raise NoRoomError

    def vacuum(self, changed: Sequence[sa.Table]) -> None:
        """Makes deleted rows' room usable. Where room is not short, PostgreSQL gets to that soon enough itself."""
        with self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            if not (changed and (self._has_been_full or _missing(connection))):
                return
            for table in changed:
                try:
                    connection.exec_driver_sql(f"VACUUM {table.name}")
                except sa.exc.DBAPIError as error:
                    if not is_full(error.orig or error, None):
                        raise
                    # It needs a few pages itself, for its maps.
                    self._release(TABLES)
                    connection.exec_driver_sql(f"VACUUM {table.name}")
            # Before other writes take the room.
            self._released = self._filled = float("-inf")
            self.fill(connection)

    def _release(self, usable: Sequence[str]) -> None:
        with suppress(sa.exc.DBAPIError, sa.exc.TimeoutError), self._engine.begin() as connection:
            missing = _missing(connection)
            if name := next((name for name in usable if name not in missing), None):
                connection.exec_driver_sql(f"DROP TABLE IF EXISTS {name}")
                self._released = time.monotonic()


def _missing(connection: sa.Connection) -> list[str]:
    """The last to be used comes first."""
    in_place = set(connection.scalars(_IN_PLACE, {"names": TABLES}))
    return [name for name in reversed(TABLES) if name not in in_place]
