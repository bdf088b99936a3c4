"""How well a worker is doing: failed polls, calls that hang, failed submits and lost jobs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tunery.clock import AWAKE
from tunery.transport.backoff import Backoff
from tunery_server.studies.transaction import one_line

HANG_SECONDS = 30.0
FIRST_LOSS_PAUSE = 4.0


class WorkerHealth:
    """The worker's reconciler writes here, and any thread reads."""

    def __init__(self, queue_timeout: float) -> None:
        self.last_error = ""
        self.polled = threading.Event()
        """Set once a poll has been tried."""
        self._poll_error = ""
        self._hang_seconds = min(HANG_SECONDS, queue_timeout)
        self._busy_since: float | None = None
        self._backed_off = (0.0, "")
        self._losses = Backoff(FIRST_LOSS_PAUSE, queue_timeout)

    @property
    def failure(self) -> str:
        """Why nothing can be asked of the worker now."""
        since = self._busy_since
        busy = 0 if since is None else AWAKE.now() - since
        return f"a call has had no answer for {busy:.0f} s" if busy > self._hang_seconds else self._poll_error

    @property
    def trouble(self) -> str:
        """Why trials that have a choice should go elsewhere: a `failure`, or a back-off."""
        until, reason = self._backed_off
        return self.failure or (reason if AWAKE.now() < until else "")

    def note_poll(self, error: str) -> None:
        self._poll_error = one_line(error)
        self.last_error = self._poll_error or self.last_error
        self.polled.set()

    def back_off(self, reason: str, seconds: float) -> None:
        self.last_error = one_line(reason)
        self._backed_off = (max(self._backed_off[0], AWAKE.now() + seconds), self.last_error)

    def note_lost_job(self, reason: str) -> None:
        """The platform lost a job, or never started it. One loss is no sign of trouble."""
        pause = self._losses.fail()
        if self._losses.failures > 1:
            self.back_off(f"it lost {self._losses.failures} jobs in a row: {reason}", pause)

    def note_finished_job(self) -> None:
        self._losses.reset()

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Goes around calls to the worker, so that one which hangs is noticed."""
        self._busy_since = AWAKE.now()
        try:
            yield
        finally:
            self._busy_since = None
