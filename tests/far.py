"""A kind of worker whose jobs are not the manager's host's, and which can play a platform in trouble."""

import time
from dataclasses import replace
from pathlib import Path

from tunery_workers import JobState, JobStatus, WorkerError
from tunery_workers.local import LocalSettings, LocalWorker


class FarSettings(LocalSettings):
    start_up: float = 0
    """Seconds that each job takes to start."""
    switches: Path = Path("/nonexistent")
    """While this folder has a file `down`, `hangs`, `full`, `queues`, `loses` or `mute`, it behaves so."""


class FarWorker(LocalWorker):
    """It takes over any job by failing to find it."""

    settings_type = FarSettings
    on_manager_host = False
    takes_over = True

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._queue = {}

    def machines(self, group=""):
        return None

    def check(self, job):
        return [] if job.existing else super().check(job)

    def submit(self, job):
        self._reach()
        if self._is("full"):
            raise WorkerError("its quota is full")
        if self._is("loses"):
            self._queue[job.name] = JobStatus(state=JobState.LOST, message="its node died")
        elif self._is("queues"):
            self._queue[job.name] = JobStatus(state=JobState.WAITING, message="in the queue")
        elif not job.existing:
            wait = ("sh", "-c", f'sleep {self.settings.start_up}; exec "$@"', "sh") if self.settings.start_up else ()
            super().submit(replace(job, command=(*wait, *job.command)))

    def poll(self):
        self._reach()
        statuses = super().poll() | self._queue
        return {name: replace(status, url=f"https://far.invalid/{name}") for name, status in statuses.items()}

    def cancel(self, name):
        self._reach()
        if name in self._queue:
            self._queue[name] = JobStatus(state=JobState.CANCELLED)
        super().cancel(name)

    def clean_up(self, name):
        self._queue.pop(name, None)
        super().clean_up(name)

    def read_log(self, name, cursor):
        if self._is("mute"):
            raise WorkerError("its log store is down")
        return super().read_log(name, cursor)

    def delete_outputs(self, outputs):
        self._reach()
        super().delete_outputs(outputs)

    def _is(self, switch):
        return (self.settings.switches / switch).exists()

    def _reach(self):
        while self._is("hangs") and not self._closed:
            time.sleep(0.05)
        if self._is("down"):
            raise WorkerError("the platform is down")
