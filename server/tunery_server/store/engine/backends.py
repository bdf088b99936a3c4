"""How SQLite and PostgreSQL each do what `Database` offers."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import sqlalchemy as sa

from tunery_migrations import VERSION_TABLE
from tunery_server.store.engine import sqlite
from tunery_server.store.engine.group_commit import GroupCommitWriter, driver_of
from tunery_server.store.engine.host_lock import HostLock
from tunery_server.store.engine.outages import NoRoomError, ReadOnlyError
from tunery_server.store.engine.postgresql import OwnConnection, Postgresql
from tunery_server.store.engine.postgresql_reserve import PostgresqlReserve
from tunery_server.store.engine.reserve import use_reserve
from tunery_server.store.engine.sqlite_reserve import SqliteReserve

Write = Callable[[], AbstractContextManager[sa.Connection]]

_VERSION = sa.text(f"SELECT version_num FROM {VERSION_TABLE}")
_IS_READ_ONLY = sa.text("SELECT current_setting('transaction_read_only') = 'on'")


class SqliteBackend:
    def __init__(self, url: sa.URL, file: Path) -> None:
        sqlite.check_version()
        sqlite.make_file(file)
        self._file = file
        self.reserve = SqliteReserve(file)
        self._host = HostLock(file)
        self.reserve.open()
        self.engine = sqlite.make_engine(url, self.reserve.checkpoint_pages)
        self._writer = GroupCommitWriter(self.engine, self.reserve.make_room)

    @property
    def lost_commits(self) -> int:
        return self._writer.lost_commits

    def transaction(self) -> AbstractContextManager[sa.Connection]:
        self._host.check()
        return self._writer.transaction()

    def begin_serving(self) -> None:
        pass

    def probe(self) -> str:
        """Returns the database's format. An empty write costs no sync, and takes the reserve back if there is room."""
        with self.transaction() as tx:
            self.reserve.keep_whole(driver_of(tx))
            version: str = tx.execute(_VERSION).scalar_one()
        if self.reserve.is_short:
            raise NoRoomError
        return version

    def end_probing(self) -> None:
        pass

    def shrink(self, _: Sequence[sa.Table], write: Write) -> None:
        with self.engine.connect() as connection:
            driver = driver_of(connection)
            left = sqlite.can_shrink_in_steps(driver)
            if not left:
                sqlite.rewrite_if_worthwhile(driver, self._file)
            while left:
                with write() as tx:
                    use_reserve(tx)
                    left = sqlite.drop_free_pages(driver_of(tx), self.reserve.pages_to_a_write) > 0
            _checkpoint(driver)
        if self.reserve.is_short:
            # Before whatever filled the disk takes the room.
            with write() as tx:
                self.reserve.keep_whole(driver_of(tx))

    def close(self) -> None:
        self.reserve.keep_log()
        self._writer.close()
        self.engine.dispose()
        self.reserve.close()
        self._host.close()


def _checkpoint(driver: sqlite3.Connection) -> None:
    """The file is cut to size only once no reader is left in the log."""
    for _ in range(50):
        is_busy, frames, copied = driver.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        if not is_busy and frames == copied:
            return
        time.sleep(0.01)


class PostgresqlBackend:
    lost_commits = 0

    def __init__(self, url: sa.URL, idle_limit: float) -> None:
        self._server = Postgresql(url, idle_limit)
        self.engine = self._server.engine
        self.reserve = PostgresqlReserve(self.engine)
        self._probing = OwnConnection(self.engine)
        self._is_suspect = False

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection, connection.begin():
            yield connection

    def begin_serving(self) -> None:
        self._server.begin_serving()

    def probe(self) -> str:
        """Returns the database's format. A failure renews the pool, which may lead nowhere, or to a standby."""
        try:
            if self._probing.get().scalar(_IS_READ_ONLY):
                raise ReadOnlyError
            version: str = self._probing.get().execute(_VERSION).scalar_one()
        except Exception:
            self._probing.close()
            self.engine.dispose()
            self._is_suspect = True
            raise
        if self._is_suspect:
            self._is_suspect = False
            self.engine.dispose()
        self.reserve.fill(self._probing.get())
        return version

    def end_probing(self) -> None:
        self._probing.close()

    def shrink(self, changed: Sequence[sa.Table], _: Write) -> None:
        self.reserve.vacuum(changed)

    def close(self) -> None:
        self.engine.dispose()


Backend = SqliteBackend | PostgresqlBackend
