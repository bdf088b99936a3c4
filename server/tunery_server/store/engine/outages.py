"""What is wrong with the database: said clearly, counted, and logged once however many calls it fails."""

import copy
import enum
import errno
import logging
import os
import sqlite3
import tempfile
import threading
import time
from pathlib import Path

import sqlalchemy as sa

from tunery.errors import UnavailableError

log = logging.getLogger(__name__)

QUIET = 5.0
"""An outage is over once the database has worked for this long. On a full disk, some writes pass while others fail."""

NO_ROOM = 64 << 10
READ_ONLY_TRANSACTION = "25006"

_OWN_FAULTS: tuple[type[Exception], ...] = tuple(
    getattr(module, name)
    for module in (sa.exc, sqlite3)
    for name in ("IntegrityError", "ProgrammingError", "DataError", "NotSupportedError")
)
_OWN_STATES = ("54", "25001", "25P02")
"""PostgreSQL's for a statement past its limits, or one that a transaction does not allow."""


class Fault(enum.Enum):
    """In words that a caller without a token may read."""

    FULL = "its database's disk is full"
    READ_ONLY = "its database is read-only"
    UPGRADED = "a newer tunery has upgraded its database"
    REPLACED = "its database has been promoted or replaced by a copy; start this manager again"
    UNAVAILABLE = "its database does not answer"


class OutageError(UnavailableError):
    """The database is away, busy or full. A manager has logged it already."""

    fault = Fault.UNAVAILABLE


class DatabaseFullError(OutageError):
    """Other writes may still pass, such as those that stop and delete studies."""

    fault = Fault.FULL


class NoRoomError(Exception):
    """A write needs room that is reserved for others."""


class ReadOnlyError(Exception):
    """PostgreSQL would refuse a write."""

    sqlstate = READ_ONLY_TRANSACTION


def is_own_fault(error: Exception) -> bool:
    """Whether the statement is wrong, so that trying it again cannot help."""
    cause = getattr(error, "orig", error)
    if isinstance(error, _OWN_FAULTS) or getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_ERROR:
        return True
    state = getattr(cause, "sqlstate", None) or ""
    return state.startswith(_OWN_STATES)


def has_room(folder: Path) -> bool:
    """By trying, since a quota does not show in a disk's free space."""
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(os.urandom(NO_ROOM))
    except OSError as error:
        return not is_full(error, None)
    return True


def is_full(cause: BaseException, file: Path | None) -> bool:
    """`cause` is the driver's error, or the system's."""
    if isinstance(cause, NoRoomError) or getattr(cause, "sqlstate", None) == "53100":
        return True
    if getattr(cause, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
        return True
    code = getattr(cause, "sqlite_errorcode", 0) & 0xFF
    # SQLite has no word of its own for a quota, or for an index or a journal that it has no room to make.
    if file and code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN):
        return not has_room(file.parent)
    return code == sqlite3.SQLITE_FULL


class Outages:
    """Thread-safe."""

    def __init__(self, name: str, file: Path | None) -> None:
        self.counts = {"full": 0, "unavailable": 0}
        self.are_logged = False
        """Set by a manager once it serves. Until then the error itself reaches whoever started it."""
        self._name = name
        self._file = file
        self._lock = threading.Lock()
        self._logged: set[str] = set()
        self._last: OutageError | None = None
        self._works_since: float | None = None

    @property
    def present(self) -> str:
        """The last failure, until the outage is over. Calls that hang are no sign of that."""
        return str(self._ongoing() or "")

    @property
    def is_full(self) -> bool:
        return (last := self._ongoing()) is not None and last.fault is Fault.FULL

    def explain(self, error: BaseException) -> OutageError:
        fault, problem = self._diagnose(getattr(error, "orig", error))
        outage = (DatabaseFullError if fault is Fault.FULL else OutageError)(f"the database {self._name} {problem}")
        outage.fault, kind = fault, "full" if fault is Fault.FULL else "unavailable"
        with self._lock:
            self.counts[kind] += 1
            self._last, self._works_since = copy.copy(outage), None
            if self.are_logged and kind not in self._logged:
                self._logged.add(kind)
                log.error("%s", outage, extra={"event": f"database_{kind}"})
        return outage

    def note_success(self) -> None:
        if self._last is None:
            return
        with self._lock:
            self._works_since = self._works_since or time.monotonic()
            if not self._ongoing():
                if self._logged:
                    log.warning("the database %s works again", self._name, extra={"event": "database_recovered"})
                self._last = None
                self._logged.clear()

    def _ongoing(self) -> OutageError | None:
        since = self._works_since
        return self._last if since is None or time.monotonic() < since + QUIET else None

    def _diagnose(self, cause: BaseException) -> tuple[Fault, str]:
        if is_full(cause, self._file):
            return Fault.FULL, "cannot be written, since its disk is full; make room there, or delete a study"
        if getattr(cause, "sqlstate", None) == READ_ONLY_TRANSACTION:
            return Fault.READ_ONLY, "is read-only, as a standby is; waiting for its address to lead to the primary"
        first_line = str(cause).strip().partition("\n")[0]
        return Fault.UNAVAILABLE, f"is not available: {first_line}"
