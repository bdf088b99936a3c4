"""SQLite's one writer. Transactions that queue for it share a commit, which is most of what each would cost."""

import copy
import sqlite3
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa

MOST_SHARING = 16


def driver_of(tx: sa.Connection) -> sqlite3.Connection:
    """On SQLite only."""
    return tx.connection.dbapi_connection  # type: ignore[return-value]


class _Commit:
    def __init__(self) -> None:
        self.sharing = 0
        self.is_over: threading.Event | None = None
        """Made only once a transaction has to wait for it."""
        self.failure: BaseException | None = None


class GroupCommitWriter:
    """Threads queue here, not in SQLite's sleeping busy handler, and share a connection whose pages stay cached."""

    def __init__(self, engine: sa.Engine, before_begin: Callable[[sqlite3.Connection], None]) -> None:
        self._engine = engine
        self._before_begin = before_begin
        self._lockouts = 0
        self._turn = threading.Lock()
        self._queue: deque[None] = deque()
        self._connection: sa.Connection | None = None
        self._commit: _Commit | None = None
        self.lost_commits = 0
        """What was read while this had another value may never have been stored."""

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        """Neither ends nor raises before all that it has seen is on disk, since a refusal may rest on that too."""
        lockouts = self._lockouts
        self._wait_for_turn()
        try:
            commit = self._commit = self._commit or _Commit()
            commit.sharing += 1
            raised: BaseException | None = None
            try:
                connection = self._connection = self._connection or self._engine.connect()
                driver = driver_of(connection)
                if commit.sharing == 1:
                    self._begin(driver, lockouts)
                else:
                    driver.execute("SAVEPOINT own")
                try:
                    yield connection
                except BaseException as error:
                    # On a full disk, SQLite may have rolled back the others' work too.
                    if commit.sharing == 1 or not driver.in_transaction:
                        raise
                    raised = error
                    driver.execute("ROLLBACK TO own")
                if commit.sharing > 1:
                    driver.execute("RELEASE own")
                if not self._queue or commit.sharing >= MOST_SHARING:
                    driver.commit()
                    self._end(commit, None)
                else:
                    commit.is_over = commit.is_over or threading.Event()
            except BaseException as error:
                self._give_up(commit, error)
                raise
        finally:
            self._turn.release()
        if commit.is_over:
            commit.is_over.wait()
        if commit.failure:
            cause = getattr(commit.failure, "orig", commit.failure)
            raise copy.copy(cause) if isinstance(cause, sqlite3.OperationalError) else sqlite3.OperationalError(cause)
        if raised:
            raise raised

    def _begin(self, driver: sqlite3.Connection, lockouts: int) -> None:
        """All who queued while another process held the lock give up together, and not one time-out after another."""
        if lockouts != self._lockouts:
            raise sqlite3.OperationalError("database is locked")
        try:
            self._before_begin(driver)
            driver.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            self._lockouts += getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_BUSY
            raise

    def _wait_for_turn(self) -> None:
        self._queue.append(None)
        try:
            self._turn.acquire()
        finally:
            self._queue.pop()

    def close(self) -> None:
        with self._turn:
            if self._commit:
                self._give_up(self._commit, sqlite3.OperationalError("it has been closed"))
            if self._connection:
                self._connection.close()
            self._connection = None

    def _give_up(self, commit: _Commit, error: BaseException) -> None:
        self.lost_commits += commit.sharing > 1
        with suppress(sqlite3.Error, sa.exc.SQLAlchemyError):
            if self._connection:
                self._connection.rollback()
                driver_of(self._connection).rollback()
        self._end(commit, error)

    def _end(self, commit: _Commit, failure: BaseException | None) -> None:
        self._commit, commit.failure = None, failure
        if commit.is_over:
            commit.is_over.set()
