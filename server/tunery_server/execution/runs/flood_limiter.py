"""Bounds the share of a reconciler's time that goes to floods: logs that grow faster than they can be read."""

import time
from collections.abc import Callable, Iterable

from tunery.v1.spec_pb2 import ON_TIMEOUT_STOP
from tunery_server.execution.runs.tracked_run import TrackedRun
from tunery_server.store.records import Cancel
from tunery_server.studies.run_state_machine import STOPS
from tunery_workers import JobState, JobStatus

FLOOD_READS = 16
"""A log that still has more after so many reads in a row is a flood."""
READ_SECONDS = 0.1
"""A read that takes more processor time, as of lines that are all metrics, counts as several."""
ABANDON_READS = 64
"""After so many, what is left of the log of a job that has failed is no longer searched for metrics."""
REST_AFTER_FLOOD = 3
"""As a multiple of the processor time that the read took."""


def is_flood(run: TrackedRun) -> bool:
    return run.reads_behind >= FLOOD_READS


def is_worth_collecting(run: TrackedRun, status: JobStatus, cancel: str) -> bool:
    """A job that can have no result must not hold its slot, nor a stop, for as long as its flood would take."""
    if status.actual_state is JobState.SUCCEEDED:
        return True
    if cancel in STOPS:
        return not is_flood(run)
    if not status.actual_state.ended:
        return True
    timed_out = status.timed_out or cancel == Cancel.TIMEOUT
    counts_so_far = timed_out and run.launch is not None and run.launch.spec.on_timeout == ON_TIMEOUT_STOP
    return counts_so_far or run.reads_behind < ABANDON_READS


class FloodLimiter:
    """One for all of a worker's floods, which take turns."""

    def __init__(self) -> None:
        self._due = 0.0

    def read_in_turn(self, flood: TrackedRun, runs: Iterable[TrackedRun], read: Callable[[], None]) -> None:
        """Calls `read`, unless it is time to rest or another flood has waited longer."""
        if (now := time.monotonic()) < self._due:
            return
        if any(is_flood(run) and run.has_more_log and run.flood_read_at < flood.flood_read_at for run in runs):
            return
        flood.flood_read_at, started = now, time.thread_time()
        read()
        self._due = time.monotonic() + REST_AFTER_FLOOD * (time.thread_time() - started)

    def until_next_read(self, runs: Iterable[TrackedRun]) -> float:
        """Seconds until a log that is known to have more may be read."""
        rest = max(0, self._due - time.monotonic())
        return min((rest if is_flood(run) else 0 for run in runs if run.has_more_log), default=float("inf"))
