"""What only SQLite needs: its settings, its least version, and giving free pages back to the disk."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from tunery.errors import FailedPreconditionError, UnavailableError

OLDEST = (3, 26, 0)
BUSY_SECONDS = 20
MOST_TO_REWRITE = 100 << 20
"""Other writers wait while a file is rewritten."""

_INCREMENTAL = 2


def check_version() -> None:
    if sqlite3.sqlite_version_info < OLDEST:
        raise FailedPreconditionError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and tunery needs {OLDEST[0]}.{OLDEST[1]} or later; "
            "use a Python that brings its own, such as conda-forge's or uv's"
        )


def make_file(file: Path) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists():
            file.touch(mode=0o600)
    except OSError as error:
        raise UnavailableError(f"cannot make the database {file}: {error.strerror}") from None


def make_engine(url: sa.URL, checkpoint_pages: int) -> sa.Engine:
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
        # On macOS, a plain fsync leaves the data in the drive's cache. Other systems ignore this.
        connection.execute("PRAGMA fullfsync = ON")
        connection.execute(f"PRAGMA wal_autocheckpoint = {checkpoint_pages}")
        # An import, or a long backup, makes the write-ahead log grow, and it would never shrink.
        connection.execute(f"PRAGMA journal_size_limit = {8 << 20}")
        # Many builds write zeros over each page that they free, so a deletion would need as much room as it frees.
        connection.execute("PRAGMA secure_delete = FAST")

    return engine


def pragma(driver: sqlite3.Connection, name: str) -> int:
    value: int = driver.execute(f"PRAGMA {name}").fetchone()[0]
    return value


def can_shrink_in_steps(driver: sqlite3.Connection) -> bool:
    # A connection learns that another has rewritten the file only when it reads.
    pragma(driver, "page_count")
    return pragma(driver, "auto_vacuum") == _INCREMENTAL


def drop_free_pages(driver: sqlite3.Connection, most: int) -> int:
    """In a write transaction. Returns how many are left."""
    # Python's driver stops a statement that gives no columns after its first step, which is one page.
    with closing(driver.cursor()) as cursor:
        for _ in range(min(most, pragma(driver, "freelist_count"))):
            cursor.execute("PRAGMA incremental_vacuum(1)")
    return pragma(driver, "freelist_count")


def rewrite_if_worthwhile(driver: sqlite3.Connection, file: Path) -> None:
    """For a file that cannot shrink in steps. Once rewritten, it can."""
    page, free = pragma(driver, "page_size"), pragma(driver, "freelist_count")
    used = pragma(driver, "page_count") - free
    if free > used / 4 and used * page < min(MOST_TO_REWRITE, shutil.disk_usage(file.parent).free / 3):
        driver.execute("PRAGMA auto_vacuum = INCREMENTAL")
        driver.execute("VACUUM")
