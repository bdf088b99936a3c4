"""What only PostgreSQL needs: connections that notice a silent link, and that follow a failover."""

import os
import re
import secrets
import threading
from contextlib import closing
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from tunery.clock import AWAKE
from tunery.errors import InvalidArgumentError
from tunery_server.store.engine.outages import READ_ONLY_TRANSACTION

if TYPE_CHECKING:
    from tunery_server.store.engine.postgresql_connection import BoundedConnection

SILENCE = 5
"""Seconds for a connection to be made, and before the server is asked whether it is still at work on a statement."""
LOCK_SECONDS = 20
LONGEST_STATEMENT = 120

_TCP = {
    "tcp_user_timeout": 10_000,
    "keepalives": 1,
    "keepalives_idle": 4,
    "keepalives_interval": 2,
    "keepalives_count": 3,
}
_NO_SPARE_CONNECTION = re.compile("too many (connections|clients)|remaining connection slots")
# By name and not by process id, which a pooler hides. With `track_activities` off there is no start.
_LONGEST_AT_WORK = """
    SELECT max(coalesce(date_part('epoch', clock_timestamp() - xact_start), 'Infinity')) FROM pg_stat_activity
    WHERE application_name = %s AND wait_event_type IS DISTINCT FROM 'Client'
"""


class Postgresql:
    """Thread-safe."""

    def __init__(self, url: sa.URL, idle_limit: float) -> None:
        try:
            self.engine = sa.create_engine(
                url, pool_size=10, max_overflow=10, pool_timeout=2 * SILENCE, pool_use_lifo=True, hide_parameters=True
            )
        except ImportError:
            raise InvalidArgumentError('PostgreSQL needs its driver: pip install "psycopg[binary]"') from None
        self._name = f"tunery {os.getpid()} {secrets.token_hex(4)}"
        self._idle_limit = idle_limit
        self._is_serving = False
        self._options: dict[str, Any] = {}
        self._asking = threading.Lock()
        self._answer = (float("-inf"), float("inf"))
        """When the server was last asked, and when the oldest of the transactions at work there began."""
        sa.event.listen(self.engine, "do_connect", self._connect)
        sa.event.listen(self.engine, "connect", self._configure)
        sa.event.listen(self.engine, "handle_error", _leave_read_only_server)

    def begin_serving(self) -> None:
        """A migration or a backup takes as long as the server works on it. From here on, nothing may."""
        self._is_serving = True
        self.engine.dispose()

    def _connect(self, _: object, __: object, ___: object, given: dict[str, Any]) -> "BoundedConnection":
        """The URL's options, and libpq's variables, outweigh the defaults."""
        timeout = {} if "PGCONNECT_TIMEOUT" in os.environ else {"connect_timeout": SILENCE}
        self._options = _TCP | timeout | given
        connection = self._open()
        connection.may_wait_on = self._is_at_work
        return connection

    def _open(self) -> "BoundedConnection":
        """Of several hosts, or of a name's several addresses, the primary. Failing that, any, which can be read."""
        import psycopg

        from tunery_server.store.engine.postgresql_connection import BoundedConnection

        options = self._options
        is_chosen = "target_session_attrs" in options or "PGTARGETSESSIONATTRS" in os.environ
        primary: dict[str, Any] = {} if is_chosen else {"target_session_attrs": "read-write"}
        try:
            connection = BoundedConnection.connect(**options, **primary)
        except psycopg.OperationalError as error:
            if is_chosen or "read-only" not in str(error):
                raise
            connection = BoundedConnection.connect(**options)
        connection.silence = max(SILENCE, psycopg.conninfo.timeout_from_conninfo(options))
        return connection

    def _configure(self, connection: Any, _: object) -> None:
        settings = {
            # By this name another manager's lock breaker knows which connections belong together.
            "application_name": f"'{self._name}'",
            # A manager that is frozen inside a transaction must not keep its locks.
            "idle_in_transaction_session_timeout": int(max(self._idle_limit, 5) * 1000),
            # Otherwise the sessions that a cut leaves behind count against `max_connections` for two hours.
            "tcp_keepalives_idle": 30,
            "tcp_keepalives_interval": 10,
            "tcp_keepalives_count": 3,
        }
        if self._is_serving:
            settings["lock_timeout"] = int(max(LOCK_SECONDS, self._idle_limit) * 1000)
        connection.execute("; ".join(f"SET {name} = {value}" for name, value in settings.items()))
        connection.commit()

    def _is_at_work(self, silent_for: float) -> bool:
        """Tells a slow statement from one whose connection is dead, by asking on a new one."""
        import psycopg

        if self._is_serving and silent_for > LONGEST_STATEMENT:
            return False
        sent = AWAKE.now() - silent_for
        with self._asking:
            if AWAKE.now() > self._answer[0] + 1:
                asked, longest = AWAKE.now(), None
                try:
                    with closing(self._open()) as connection:
                        [(longest,)] = connection.execute(_LONGEST_AT_WORK, [self._name]).fetchall()
                except psycopg.Error as error:
                    # A server that has no connection to spare is alive. libpq gives no code for a refused login.
                    longest = float("inf") if _NO_SPARE_CONNECTION.search(str(error)) else None
                self._answer = (AWAKE.now(), float("inf") if longest is None else asked - longest)
            return self._answer[1] <= sent + 1


def _leave_read_only_server(context: sa.engine.ExceptionContext) -> None:
    """After a failover, the whole pool leads to the old primary."""
    if getattr(context.original_exception, "sqlstate", None) == READ_ONLY_TRANSACTION:
        context.is_disconnect = True


class OwnConnection:
    """A connection outside the pool, all of which may be waiting. For one thread."""

    def __init__(self, engine: sa.Engine, first: sa.Executable | None = None) -> None:
        self._engine = engine
        self._first = first
        self._connection: sa.Connection | None = None
        self._pool = engine.pool

    def get(self) -> sa.Connection:
        """It is made anew once it is broken, and when the pool is, so that both lead to the same server."""
        if self._pool is not self._engine.pool or (self._connection and self._connection.invalidated):
            self.close()
        if self._connection is None:
            self._pool = self._engine.pool
            self._connection = self._engine.connect().execution_options(isolation_level="AUTOCOMMIT")
            self._connection.detach()
            if self._first is not None:
                self._connection.execute(self._first)
        return self._connection

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.invalidate()
            connection.close()
