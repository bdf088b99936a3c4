"""Keeps a SQLite file to one host at a time.

Its write-ahead log is indexed in shared memory, which two kernels cannot share, so a second host would corrupt it.
Locks cannot be trusted on the file systems where that happens. So each kernel keeps touching a mark of its own in a
folder beside the file, and only a mark that is seen to move keeps another host out. Nothing is stored in the
database, which can therefore be moved, copied or restored anywhere.
"""

import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

from tunery import host
from tunery.errors import FailedPreconditionError

BEAT = 1.0
SILENCE = 6.0
"""A host whose mark has stood still for this long has gone."""


class HostLock:
    """Thread-safe."""

    def __init__(self, file: Path) -> None:
        """Raises `FailedPreconditionError` if another host uses the file, and `OSError` if its folder is unusable."""
        self._file = file
        self._folder = Path(f"{file.resolve()}.hosts")
        self._mark = self._folder / host.kernel_id()
        self._successor = ""
        self._closed = threading.Event()
        self._touch()
        for other in self._others():
            self._outwait(other)
        self._beaten = time.time()
        threading.Thread(target=self._keep_beating, name="host", daemon=True).start()

    def check(self) -> None:
        """Before each write. A host that slept for long enough may have been replaced."""
        # The wall clock, since the monotonic one stands still while a machine is suspended.
        if abs(time.time() - self._beaten) > SILENCE / 2:
            self._beat()
        if self._successor:
            raise FailedPreconditionError(
                f"the host {self._successor} took over the database {self._file} while this one was silent, "
                "so this manager writes to it no more; stop it"
            )

    def close(self) -> None:
        """The mark stays, since this host's other managers share it."""
        self._closed.set()

    def _keep_beating(self) -> None:
        while not self._closed.wait(BEAT):
            self._beat()

    def _beat(self) -> None:
        now = time.time()
        # Whatever is wrong with the disk, SQLite will say.
        with suppress(OSError):
            if not self._mark.exists() and (others := self._others()):
                self._successor = _name(others[0])
            elif not self._successor and self._file.exists():
                self._touch()
        self._beaten = now

    def _touch(self) -> None:
        if self._mark.exists():
            os.utime(self._mark)
            return
        self._folder.mkdir(exist_ok=True)
        self._mark.touch()
        # The name is only for messages, and a full disk has no room for it.
        with suppress(OSError):
            self._mark.write_bytes(os.fsencode(socket.gethostname()))
        if os.geteuid() == 0:
            # As SQLite does for its own files, so that a backup by root does not lock the owner out.
            owner = self._file.stat()
            for path in self._folder, self._mark:
                with suppress(PermissionError):
                    os.chown(path, owner.st_uid, owner.st_gid)

    def _others(self) -> list[Path]:
        return [mark for mark in self._folder.glob("[0-9a-f]" * 16) if mark != self._mark]

    def _outwait(self, other: Path) -> None:
        """Both times are the file server's, so the hosts' clocks need not agree."""
        with suppress(FileNotFoundError):
            first = _touched(other)
            deadline = time.monotonic() + min(SILENCE, first + SILENCE - _touched(self._mark))
            while time.monotonic() < deadline:
                time.sleep(BEAT / 5)
                # Of two hosts that start at once, neither may take the other for gone.
                self._touch()
                if _touched(other) != first:
                    refusal = FailedPreconditionError(
                        f"the database {self._file} is in use on another host, {_name(other)}, and SQLite is safe on "
                        "only one; stop tunery there, or reach that manager with TUNERY_ADDRESS, or give this host "
                        "a TUNERY_HOME on its own disk, or use PostgreSQL"
                    )
                    self._mark.unlink(missing_ok=True)
                    raise refusal
            other.unlink()


def _touched(mark: Path) -> float:
    # Opening a file makes NFS ask its server, where `stat` alone may answer from a cache.
    with mark.open("rb") as opened:
        return os.fstat(opened.fileno()).st_mtime


def _name(mark: Path) -> str:
    return os.fsdecode(mark.read_bytes()[:255]) or "of unknown name"
