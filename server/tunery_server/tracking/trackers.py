"""This manager's trackers, each with a thread that decides which studies to send, and when."""

import importlib.util
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from tunery.errors import InvalidArgumentError, NotFoundError, hint
from tunery.transport.backoff import Backoff
from tunery_server.config import Config
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.execution.threads import PeriodicThread
from tunery_server.store import tracked_studies
from tunery_server.studies.repository import Repository
from tunery_server.tracking.process import RejectedError, TrackerError
from tunery_server.tracking.sender import InterruptedPass, Sender

log = logging.getLogger(__name__)

INTERVAL = 2.0
SHORTEST_INTERVAL = 0.1
LONGEST_PAUSE = 30.0
STOP_SECONDS = 2.0
QUIET_SECONDS = 5.0


class Trackers:
    """A served manager sends all studies. An embedded one sends those that it changes or is asked to drive."""

    def __init__(self, config: Config, repository: Repository, pool: WorkerPool) -> None:
        self.names = list(config.trackers)
        self._followed: set[int] | None = set() if pool.is_embedded else None
        """None for all."""
        self._repository = repository
        self._trackers = {name: _Tracker(name, config, repository, pool, self._followed) for name in config.trackers}

    def check(self, name: str) -> None:
        """Refuses a `track` that this manager cannot serve."""
        if name and name not in self._trackers:
            advice = hint(name, self._trackers) if self._trackers else "add it under `trackers`"
            raise InvalidArgumentError(f"the manager's config file has no tracker `{name[:128]}`; {advice}", "track")
        if name and importlib.util.find_spec("mlflow") is None:
            problem = "the manager needs MLflow for this; install it there with: pip install 'tunery[mlflow]'"
            raise InvalidArgumentError(problem, "track")

    def follow(self, study_id: int) -> None:
        if self._followed is not None:
            self._followed.add(study_id)

    def start(self) -> None:
        self._repository.listeners.append(lambda study: self.follow(study.id))
        for tracker in self._trackers.values():
            tracker.start()

    def flush(self, while_waiting: Callable[[], None]) -> None:
        """Until each tracker has all, or has failed once more."""
        started, has_said = time.monotonic(), False
        for name, done in {name: tracker.flush() for name, tracker in self._trackers.items()}.items():
            while not done.wait(1):
                if not has_said and time.monotonic() > started + QUIET_SECONDS:
                    log.warning("sending the rest to tracker `%s`", name)
                    has_said = True
                while_waiting()

    def stop(self) -> None:
        for tracker in self._trackers.values():
            tracker.stop()


class _Tracker:
    def __init__(
        self, name: str, config: Config, repository: Repository, pool: WorkerPool, only: set[int] | None
    ) -> None:
        self._name = name
        self._database = repository.database
        self._only = only
        self._stopping = False
        settings, lease = config.trackers[name], config.settings.lease
        self._sender = Sender(name, settings, repository, pool, lease, lambda: self._stopping)
        self._backoffs: defaultdict[int, Backoff] = defaultdict(lambda: Backoff(INTERVAL, LONGEST_PAUSE))
        """By study, since a tracker may refuse one experiment alone."""
        self._wake = threading.Event()
        self._flushed: threading.Event | None = None
        self._given_up: set[int] = set()
        """The studies that have failed since the flush began."""
        self._thread: PeriodicThread | None = None

    def start(self) -> None:
        self._thread = PeriodicThread(f"tracker {self._name}", self._step, self._wake)

    def flush(self) -> threading.Event:
        self._flushed = threading.Event()
        self._wake.set()
        return self._flushed

    def stop(self) -> None:
        self._stopping = True
        if self._thread:
            self._thread.stop()
            self._thread.join(STOP_SECONDS)
        self._sender.close()

    def _step(self) -> float:
        flushed, has_more = self._flushed, False
        try:
            with self._database.read() as tx:
                behind = set(tracked_studies.behind(tx, self._name)) - self._given_up
            for study_id in sorted(behind if self._only is None else behind & self._only):
                if flushed or not self._backoffs[study_id].remaining:
                    with suppress(NotFoundError, InterruptedPass):
                        has_more |= self._send(study_id)
        finally:
            if flushed and not has_more:
                flushed.set()
        return SHORTEST_INTERVAL if has_more else INTERVAL

    def _send(self, study_id: int) -> bool:
        backoff = self._backoffs[study_id]
        try:
            has_more = self._sender.send(study_id)
        except (TrackerError, RejectedError) as error:
            if self._flushed:
                self._given_up.add(study_id)
                sequel = "running the study again, or `tunery serve`, sends the rest"
                log.warning("tracker `%s` is behind; %s: %s", self._name, sequel, error)
            elif not backoff.failures:
                log.warning("tracker `%s` fails, and will be sent the rest when it works: %s", self._name, error)
            backoff.fail()
            return False
        if self._backoffs.pop(study_id).failures:
            log.info("tracker `%s` works again", self._name)
        return has_more
