"""Polls one worker at its interval, and less often while it is idle or failing."""

import logging
import time

from tunery.credentials import texts_to_mask
from tunery.errors import UnavailableError
from tunery.transport.backoff import Backoff
from tunery_server.execution.pool.member import PoolMember
from tunery_server.store.records import OpenRun
from tunery_server.studies.run_state_machine import UNSUBMITTED, phase_of
from tunery_workers import JobState, JobStatus, WorkerError
from tunery_workers.secrets import worker_env

log = logging.getLogger(__name__)

IDLE_POLL_INTERVAL = 5.0
MAX_BACKOFF = 30.0


def backoff_for(poll_interval: float) -> Backoff:
    """For any call to a worker that fails."""
    return Backoff(2 * poll_interval, max(MAX_BACKOFF, poll_interval))


class Poller:
    def __init__(self, member: PoolMember) -> None:
        self.interval: float = member.worker.settings.poll_interval
        self.statuses: dict[str, JobStatus] = {}
        """By job, as of the last poll that worked."""
        self.secrets: list[str] = []
        self._member = member
        self._polled = float("-inf")
        self._backoff = backoff_for(self.interval)
        self._pause_after_failure = 0.0

    @property
    def is_failing(self) -> bool:
        return self._backoff.failures > 0

    def poll(self, *, is_idle: bool) -> bool:
        """Polls if that is due, or was asked for. True if `statuses` is new."""
        member = self._member
        if not member.poll_now.is_set() and time.monotonic() < self._polled + self._pause(is_idle):
            return False
        member.poll_now.clear()
        self._polled = time.monotonic()
        try:
            self.statuses = member.worker.poll()
            self.secrets = [*member.worker.secret_values(), *texts_to_mask(worker_env(member.worker.settings))]
        except Exception as error:
            if not self.is_failing:
                is_bug, fields = not isinstance(error, WorkerError | UnavailableError), {"worker": member.name}
                log.warning("cannot poll %s: %s", member.name, error, exc_info=is_bug, extra=fields)
            member.health.note_poll(str(error) or type(error).__name__)
            self._pause_after_failure = self._backoff.fail()
            return False
        member.health.note_poll("")
        self._backoff.reset()
        return True

    def state_of(self, job: str) -> JobState | None:
        status = self.statuses.get(job)
        return status.state if status else None

    def is_away(self, run: OpenRun) -> bool:
        """Whether polls cannot see the run's machine. A silent agent does not hide a job that it was never given."""
        worker = self._member.worker
        is_undelivered = worker.reuses_jobs and phase_of(run) in UNSUBMITTED
        return bool(run.machine and not is_undelivered and worker.is_away(run.machine))

    def _pause(self, is_idle: bool) -> float:
        if self.is_failing:
            return self._pause_after_failure
        return max(self.interval, min(IDLE_POLL_INTERVAL, 10 * self.interval)) if is_idle else self.interval
