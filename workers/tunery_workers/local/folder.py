"""The worker's side of a job's folder, which `supervisor.py` describes."""

import contextlib
import fcntl
import os
import shutil
import time
import uuid
from dataclasses import replace
from pathlib import Path

import psutil

from tunery_workers.interface import MAX_CHUNK, MAX_UNSTORED, JobState, JobStatus, LogChunk
from tunery_workers.local import job_log, records
from tunery_workers.local.orphans import find_orphans, kill
from tunery_workers.local.status import WAITING_FOR_ROOM, ended_status

UNSUPERVISED = "lost - its supervisor was killed, or the machine restarted"


class JobFolder:
    """Remembers what cannot change, so a running job costs a poll a look at two files, and an ended one nothing."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._started: float | None = None
        self._ended: JobStatus | None = None
        self._seen_running = 0.0
        self._dying: set[psutil.Process] = set()
        self._stored_segments = 0

    def status(self) -> JobStatus | None:
        """None where there is no such job, or another manager has just cleaned it up."""
        if self._ended:
            return self._ended
        # The lock comes first: once it is free, the supervisor has written all that it ever will.
        supervised = self._is_locked()
        if self._started is None and (record := self._read("started")):
            self._started = float(record.split()[0])
        if supervised and self._started is None:
            return JobStatus(state=JobState.WAITING, message="starting")
        if supervised:
            self._seen_running = time.time()
            message = WAITING_FOR_ROOM if os.path.exists(f"{self._path}/waiting") else ""
            return JobStatus(state=JobState.RUNNING, message=message, started=self._started)
        try:
            result = self._read("result") or self._finish_unsupervised()
        except FileNotFoundError:
            return None
        if not result:
            return JobStatus(state=JobState.RUNNING, message="stopping what it left running", started=self._started)
        self._ended = ended_status(result, self._started)
        with contextlib.suppress(FileNotFoundError):
            self._ended = replace(self._ended, ended=self._end_time(result))
        return self._ended

    def read_log(self, cursor: str) -> LogChunk:
        offset = int(cursor or 0)
        if (stored := (offset - MAX_UNSTORED) // job_log.SEGMENT) > self._stored_segments:
            job_log.remove_before(str(self._path), stored)
            self._stored_segments = stored
        data = job_log.read(str(self._path), offset, MAX_CHUNK)
        return LogChunk(data, str(offset + len(data)) if data else cursor)

    def skip_log(self, cursor: str) -> str:
        return str(max(int(cursor or 0), job_log.tail_offset(str(self._path))))

    def cancel(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            (self._path / "mark").rename(self._path / "cancel")

    def remove(self) -> None:
        """The rename hides the job at a stroke; half a folder would look like a lost job."""
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(self._path.rename(self._path.with_name(f".old-{uuid.uuid4().hex}")))

    def _end_time(self, result: str) -> float:
        """With no supervisor, the result was written when someone next looked, which after a reboot may be days on."""
        if result != UNSUPERVISED:
            return os.path.getmtime(f"{self._path}/result")
        written = (segment.stat().st_mtime for segment in self._path.glob("log*"))
        return max([self._started or 0, self._seen_running, *written])

    def _finish_unsupervised(self) -> str:
        """Does what a dead supervisor could not. Returns the result, once nothing of the job is running."""
        if mark := self._read("mark") or self._read("cancel"):
            # Read only now, since each step of the job has a process of its own.
            started, pid = self._read("started").split()[-2:] or ("0", "0")
            found = find_orphans(mark, int(pid), float(started))
            # One that forked as it was killed leaves a child, so only a search that finds nothing new is the last.
            anything_new = found - self._dying
            self._dying |= found
            if kill(self._dying) or anything_new:
                return ""
        cancelled = (self._path / "cancel").exists()
        result = "cancelled - " if cancelled else UNSUPERVISED
        records.write(f"{self._path}/result", result)  # With no room for it, the next manager comes to the same.
        return result

    def _is_locked(self) -> bool:
        try:
            lock = os.open(f"{self._path}/lock", os.O_RDONLY)
        except FileNotFoundError:
            return False
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)  # Shared, or two managers would see each other.
        except BlockingIOError:
            return True
        finally:
            os.close(lock)
        return False

    def _read(self, name: str) -> str:
        """Empty for a file that is missing, or that a power cut left empty or full of zeros."""
        try:
            return os.fsdecode((self._path / name).read_bytes().strip(b"\0"))
        except FileNotFoundError:
            return ""
