"""This manager's notifiers. Each has a thread that sends its events, and one that looks for stuck studies."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tunery.errors import InvalidArgumentError, hint
from tunery_server.config import Config, NotifierSettings
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.execution.threads import PeriodicThread
from tunery_server.notifications import events, process
from tunery_server.notifications.monitor import StuckMonitor
from tunery_server.notifications.process import NotifierError
from tunery_server.notifications.sender import Sender
from tunery_server.store import outbox, subscriptions
from tunery_server.store.records import StudyRecord
from tunery_server.store.subscriptions import Idleness
from tunery_server.studies.repository import Repository
from tunery_server.studies.transaction import StudyTransaction

log = logging.getLogger(__name__)

INTERVAL = 2.0
"""For other managers' events, and those of stuck studies. A study that ends here wakes the senders."""
FLUSH_RETRY_SECONDS = 6.0
"""For how long a manager that is about to end goes on with a notifier that fails."""
FLUSH_SECONDS = 40.0
QUIET_SECONDS = 5.0
STOP_SECONDS = 2.0


class Notifiers:
    """Every manager sends any event. A served one checks all studies, and an embedded one those that it changes."""

    def __init__(self, config: Config, repository: Repository, pool: WorkerPool) -> None:
        self.names = list(config.notifiers)
        self._config = config
        self._repository = repository
        self._pool = pool
        self._changed: set[int] | None = set() if pool.is_embedded else None
        self._notifiers = {
            name: _Notifier(name, settings, repository, config.settings.lease, is_served=not pool.is_embedded)
            for name, settings in config.notifiers.items()
        }
        self._monitors: list[PeriodicThread] = []
        # Also where this manager lacks the study's notifiers, since another may have them.
        repository.on_end.append(_store_end)
        repository.listeners.append(self._on_change)

    def check(self, names: Sequence[str]) -> list[str]:
        """Refuses a `notify` that this manager cannot serve. Returns warnings."""
        warnings = []
        for name in names:
            settings = settings_of(self._config, name, "notify")
            try:
                process.check_address(process.read_address(settings))
            except NotifierError as error:
                raise InvalidArgumentError(f"notifier `{name}`: {error}", "notify") from None
            with self._repository.database.read() as tx:
                if problem := outbox.latest_problem(tx, name):
                    warnings.append(f"notifier `{name}` has not taken an earlier message: {problem}")
        return warnings

    def start(self) -> None:
        for name, notifier in self._notifiers.items():
            notifier.start()
            if (limit := self._config.notifiers[name].stuck_after) != math.inf:
                monitor = StuckMonitor(name, limit, self._repository, self._pool, self._changed)
                self._monitors.append(PeriodicThread(f"stuck studies of {name}", monitor.step))

    def flush(self, while_waiting: Callable[[], None]) -> None:
        """Until each notifier has been told all, or has had its few tries. The rest is for the next manager."""
        started = time.monotonic()
        flushes = {name: each.flush(started + FLUSH_RETRY_SECONDS) for name, each in self._notifiers.items()}
        for name, done in flushes.items():
            has_said = False
            while not done.wait(1):
                if time.monotonic() > started + FLUSH_SECONDS:
                    log.warning("notifier `%s` is behind; the next manager that starts sends the rest", name)
                    break
                if not has_said and time.monotonic() > started + QUIET_SECONDS:
                    log.warning("waiting for notifier `%s`", name)
                    has_said = True
                while_waiting()

    def stop(self) -> None:
        """A message that is on its way gets a moment to arrive, since the next manager would send it again."""
        deadline = time.monotonic() + STOP_SECONDS
        senders = [each.stop(deadline) for each in self._notifiers.values()]
        for monitor in self._monitors:
            monitor.stop()
        for thread in filter(None, (*senders, *self._monitors)):
            thread.join(max(0, deadline + 2 * process.HEARTBEAT - time.monotonic()))

    def _on_change(self, study: StudyRecord) -> None:
        if self._changed is not None:
            self._changed.add(study.id)
        if study.ended:
            for notifier in self._notifiers.values():
                notifier.wake.set()


def settings_of(config: Config, name: str, field: str = "") -> NotifierSettings:
    if name not in config.notifiers:
        advice = hint(name, config.notifiers) if config.notifiers else "add it under `notifiers`"
        raise InvalidArgumentError(f"the manager's config file has no notifier `{name}`; {advice}", field)
    return config.notifiers[name]


def _store_end(transaction: StudyTransaction) -> None:
    tx, study = transaction.sql, transaction.study
    if names := transaction.definition.spec.notify:
        event = events.describe(tx, study, transaction.definition, transaction.now)
        for name in names:
            subscriptions.set_idleness(tx, study.id, name, Idleness())
            outbox.withdraw(tx, name, study.uid, kind=events.STUCK)
            outbox.add(tx, name, study.uid, event.kind, event.dump())


class _Flush(NamedTuple):
    done: threading.Event
    last_retry: float


class _Notifier:
    def __init__(
        self, name: str, settings: NotifierSettings, repository: Repository, lease: float, *, is_served: bool
    ) -> None:
        self.wake = threading.Event()
        self._name = name
        self._settings = settings
        self._database = repository.database
        self._is_new_service = is_served
        self._stop_time = math.inf
        self._sender = Sender(name, settings, self._database, lease, lambda: time.monotonic() > self._stop_time)
        self._flush: _Flush | None = None
        self._thread: PeriodicThread | None = None

    def start(self) -> None:
        self._thread = PeriodicThread(f"notifier {self._name}", self._step, self.wake)

    def flush(self, last_retry: float) -> threading.Event:
        self._flush = _Flush(threading.Event(), last_retry)
        self.wake.set()
        return self._flush.done

    def stop(self, deadline: float) -> PeriodicThread | None:
        self._stop_time = deadline
        if self._thread:
            self._thread.stop()
        return self._thread

    def _step(self) -> float:
        if self._is_new_service:
            self._begin_service()
        flush, wait = self._flush, None
        if flush and flush.done.is_set():
            return INTERVAL
        try:
            wait = self._sender.step()
        finally:
            is_late = flush and time.monotonic() + (wait or 0) > flush.last_retry
            if flush and (wait is None or (is_late and (wait or self._sender.has_failed))):
                flush.done.set()
        return INTERVAL if wait is None else min(wait, INTERVAL)

    def _begin_service(self) -> None:
        """An admin who has mended an address restarts the manager, and looks at its log."""
        with self._database.write() as tx:
            outbox.retry_now(tx, self._name)
        self._is_new_service = False
        try:
            process.check_address(process.read_address(self._settings))
        except NotifierError as error:
            log.warning("notifier `%s` cannot be used: %s", self._name, error)
