"""SQLite's reserve: a file beside the database, which hands its room over when the disk is full.

The room goes straight to the database's two files, by appending zeros to them, since whatever filled the disk may
still be writing. The write-ahead log is then reused from its start, so writes that add no pages go on for ever.
"""

import errno
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from tunery_server.store.engine.group_commit import driver_of
from tunery_server.store.engine.outages import NO_ROOM, NoRoomError, has_room, is_full
from tunery_server.store.engine.reserve import Share, share_of
from tunery_server.store.engine.sqlite import pragma

LEAST, MOST, STEP = 512 << 10, 16 << 20, 256 << 10
LAST = 128 << 10
"""Only `Share.ALL` may use this much."""
PIECE = 32 << 10
PAGE = 4096
FRAME_HEADER = 24
LOOK_INTERVAL = 0.1
"""Between two looks at a disk that had room."""

_OPEN_FILES: dict[tuple[int, int], int] = {}
"""Never closed: closing any descriptor of a file drops all the locks that this process's connections hold on it."""


class SqliteReserve:
    """Only the thread whose turn it is to write may use it."""

    def __init__(self, file: Path) -> None:
        self._database = file.resolve()
        self._log = Path(f"{self._database}-wal")
        self._file = Path(f"{self._database}.reserve")
        self._spares = [Path(f"{self._file}-{number}") for number in (1, 2)]
        """Empty files, whose inodes become those of the log and its index."""
        self._has_spares = False
        # Some network file systems give their size as 0.
        self._most = max(LEAST, min(MOST, shutil.disk_usage(file.parent).total // 8 or MOST))
        self._wanted = 0
        self._looked = float("-inf")
        self._failed: Share | None = None
        self._reader: sqlite3.Connection | None = None
        self.is_short = False
        """Whether the latest write found the disk full, or the reserve in use."""

    @property
    def checkpoint_pages(self) -> int:
        """The pages in the log need room in the database too, and the reserve must be able to give it."""
        return min(1000, self._most // 4 // PAGE)

    @property
    def _log_room(self) -> int:
        return max(STEP, self._wanted // 8)

    @property
    def pages_to_a_write(self) -> int:
        return (self._log_room // 4 if self.is_short else self._most // 4) // PAGE

    def open(self) -> None:
        """Even a reader needs a little room, for the log's index."""
        if self._size() and not has_room(self._database.parent):
            for spare in () if self._log.exists() else self._spares:
                with suppress(OSError):
                    spare.unlink()
            while not self._start_reader() and self._size():
                self._release(PIECE)

    def keep_log(self) -> None:
        """Before the other connections close. The last would delete the log, and so lose the room that it holds."""
        if self._reader and not self.is_short and has_room(self._database.parent):
            self.close()
        elif self.is_short or self._free() < NO_ROOM:
            self._start_reader()

    def close(self) -> None:
        reader, self._reader = self._reader, None
        if reader:
            reader.close()

    def note_full(self, share: Share) -> None:
        self._failed = max(share, self._failed or Share.NONE)

    def make_room(self, driver: sqlite3.Connection) -> None:
        """Before a transaction begins."""
        failed, self._failed = self._failed, None
        if not (self.is_short or failed is not None) and time.monotonic() < self._looked + LOOK_INTERVAL:
            return
        self._looked = time.monotonic()
        self.is_short = failed is not None or self._free() < NO_ROOM or (self.is_short and self._size() < self._wanted)
        if not (self.is_short and self._log.exists()):
            return
        with _write_lock(driver), suppress(OSError):
            size = _size_of(driver)
            self._wanted = self._wanted_for(size)
            if 0 < size - _file_size(self._database) <= self._size() - LAST:
                self._extend(_kept_open(self._database), size, LAST)
        in_use = self._checkpoint(driver)
        with _write_lock(driver), suppress(OSError), self._log.open("ab", buffering=0) as log:
            if in_use is not None:
                self._extend(log.fileno(), in_use + self._log_room, LAST)
            if failed is Share.ALL:
                self._extend(log.fileno(), log.seek(0, os.SEEK_END) + PIECE + self._size() // 8, 0)
                # Where a file system copies on write, only free room helps.
                self._release(PIECE + self._size() // 8)
            self.is_short = not self._fill()

    def keep_whole(self, driver: sqlite3.Connection) -> None:
        """In a write transaction."""
        self._wanted = self._wanted_for(_size_of(driver))
        self.is_short = not self._fill()
        if not self._has_spares:
            with suppress(OSError):
                for spare in self._spares:
                    os.close(os.open(spare, os.O_RDONLY | os.O_CREAT, 0o444))
                self._has_spares = True

    @contextmanager
    def guard(self, tx: sa.Connection) -> Iterator[None]:
        """Around a transaction's work. Raises `NoRoomError` where that has taken room which it may not have."""
        driver = driver_of(tx)
        before = pragma(driver, "page_count")
        yield
        if pragma(driver, "page_count") <= before:
            return
        self.keep_whole(driver)
        unwritten, share = _size_of(driver) - _file_size(self._database), share_of(tx)
        if not self.is_short and unwritten <= self._free() + self._wanted // 2:
            return
        self.is_short = True
        if share is Share.NONE or (share is Share.PART and self._size() - unwritten < LAST):
            raise NoRoomError

    def _wanted_for(self, size: int) -> int:
        return min(self._most, LEAST + -(-size // STEP) * STEP)

    def _fill(self) -> bool:
        """Brings the reserve to its size, or leaves it as it is. True if there is room besides."""
        size = self._size()
        if self._free() < max(0, self._wanted - size) + NO_ROOM:
            return False
        try:
            if size > self._wanted:
                os.truncate(self._file, self._wanted)
            elif size < self._wanted:
                self._append_noise(self._wanted - size)
        except OSError as error:
            self._release(self._size() - size)
            # A reserve that cannot be kept for another reason must not stop the writes.
            return error.errno not in (errno.ENOSPC, errno.EDQUOT)
        return True

    def _append_noise(self, size: int) -> None:
        """Zeros would take no room on a file system that compresses."""
        owner = self._database.stat()
        with open(os.open(self._file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, owner.st_mode & 0o666), "ab") as file:
            if os.geteuid() == 0:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
            file.write(os.urandom(size))

    def _release(self, size: int) -> None:
        with suppress(OSError):
            os.truncate(self._file, max(0, self._size() - size))

    def _extend(self, descriptor: int, size: int, kept: int) -> None:
        """Under SQLite's write lock. It ignores zeros past the end of what it has written."""
        while (missing := size - os.fstat(descriptor).st_size) > 0:
            zeros = bytes(min(missing, PIECE))
            try:
                os.write(descriptor, zeros)
            except OSError:
                if (left := self._size() - len(zeros)) < kept:
                    return
                # With nothing between the two, so that no other writer gets the room.
                with suppress(OSError):
                    os.truncate(self._file, left)
                    os.write(descriptor, zeros)
                if self._size() > left:
                    return

    def _checkpoint(self, driver: sqlite3.Connection) -> int | None:
        """How much of the log the next write cannot reuse. None if the database has no room for the log's pages."""
        for _ in range(5):
            try:
                is_busy, frames, copied = driver.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
            except sqlite3.OperationalError as error:
                if not is_full(error, self._database):
                    raise
                return None
            if not is_busy and frames == copied:
                return 0
            time.sleep(0.002)  # A reader is still in the log.
        return None if is_busy else int(frames) * (PAGE + FRAME_HEADER)

    def _start_reader(self) -> bool:
        """A connection that keeps the log and its index, being read-only. False if the index finds no room."""
        try:
            address = f"{self._database.as_uri()}?mode=ro"
            self._reader = self._reader or sqlite3.connect(address, uri=True, check_same_thread=False)
            pragma(self._reader, "schema_version")
        except sqlite3.Error as error:
            return getattr(error, "sqlite_errorcode", 0) != sqlite3.SQLITE_IOERR_SHMSIZE
        return True

    def _size(self) -> int:
        return _file_size(self._file)

    def _free(self) -> float:
        try:
            usage = shutil.disk_usage(self._database.parent)
        except OSError:
            return float("inf")
        return usage.free if usage.total else float("inf")


def _file_size(file: Path) -> int:
    try:
        return file.stat().st_size
    except OSError:
        return 0


def _size_of(driver: sqlite3.Connection) -> int:
    return pragma(driver, "page_count") * pragma(driver, "page_size")


@contextmanager
def _write_lock(driver: sqlite3.Connection) -> Iterator[None]:
    driver.execute("BEGIN IMMEDIATE")
    try:
        yield
    finally:
        driver.rollback()


def _kept_open(file: Path) -> int:
    found = file.stat()
    if (key := (found.st_dev, found.st_ino)) not in _OPEN_FILES:
        _OPEN_FILES[key] = os.open(file, os.O_WRONLY | os.O_APPEND)
    return _OPEN_FILES[key]
