"""Sends one notifier the events of the outbox, one at a time and each under a lease."""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from tunery.errors import UnavailableError
from tunery_server.config import NotifierSettings
from tunery_server.notifications import process
from tunery_server.notifications.apprise_call import NO_ANSWER, Request
from tunery_server.notifications.events import Event
from tunery_server.notifications.message import compose
from tunery_server.notifications.process import NotifierError
from tunery_server.store import outbox
from tunery_server.store.engine.database import Database, Transaction
from tunery_server.store.outbox import Entry

log = logging.getLogger(__name__)

PAUSES = (1, 2, 10, 30, 60, 120, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
"""Between tries, about a day in all. They are few, since one that fails may still have reached some recipients."""
PAUSE_AFTER_NO_ANSWER = 120
"""At least. The message may well have arrived, and each try holds up the end of an embedded manager."""
MAX_AGE = 7 * 24 * 3600
RENEWALS_IN_A_LEASE = 4


class _BrokenOff(Exception):
    """The manager stops, or the entry is no longer its to send."""


class Sender:
    """For one thread."""

    def __init__(
        self, name: str, settings: NotifierSettings, database: Database, lease: float, is_stopping: Callable[[], bool]
    ) -> None:
        self._name = name
        self._settings = settings
        self._database = database
        self._lease = lease
        self._is_stopping = is_stopping
        self._holder = secrets.token_hex(8)
        self._renewed = 0.0
        self.has_failed = False
        """At its last try."""
        self._outcome: Callable[[Transaction], None] | None = None
        """Of the last try, until it is stored. A database that is away must not make a message go out twice."""
        self._said: dict[int, str] = {}
        """By entry, the problem that this manager logged last."""

    def step(self) -> float | None:
        """Tries the entry that is due, if any. Returns the seconds until the next; None if it has none to send."""
        self._store_outcome()
        with self._database.read() as tx:
            entry = outbox.next_entry(tx, self._name)
        if entry is None or entry.wait > 0:
            return entry and entry.wait
        try:
            url = process.read_address(self._settings)
        except NotifierError as error:
            # It is left unclaimed, for a manager that can send it.
            self._warn(entry, str(error), "it waits for a manager that can")
            return None
        with self._database.write() as tx:
            is_claimed = outbox.claim(tx, entry, self._holder, self._lease)
        if is_claimed:
            self._outcome = self._send(entry, url)
            self._store_outcome()
        return 0

    def _store_outcome(self) -> None:
        if self._outcome:
            with self._database.write() as tx:
                self._outcome(tx)
            self._outcome = None

    def _send(self, entry: Entry, url: str) -> Callable[[Transaction], None]:
        if entry.age > MAX_AGE:
            return self._give_up(entry, "the message is over a week old")
        event = Event.load(entry.event)
        message = compose(event, is_mail=is_mail(url))
        self._renewed = time.monotonic()
        try:
            process.call(Request(url, *message, event.study, event.kind), partial(self._renew, entry))
        except _BrokenOff:
            return partial(outbox.release, entry=entry, holder=self._holder)
        except NotifierError as error:
            problem, self.has_failed = str(error), True
            if entry.failures >= len(PAUSES):
                return self._give_up(entry, problem)
            self._warn(entry, problem, "it will be tried again")
            pause = max(PAUSES[entry.failures], PAUSE_AFTER_NO_ANSWER if problem == NO_ANSWER else 0)
            return partial(outbox.release, entry=entry, holder=self._holder, problem=problem, pause=pause)
        self.has_failed = False
        # An embedded manager shows only warnings, and its last word should not be the failure.
        level = logging.WARNING if self._said.pop(entry.id, "") else logging.INFO
        extra = {"event": "notification_sent", "study": event.study}
        log.log(level, "notifier `%s` was told of study `%s` (%s)", self._name, event.study, event.kind, extra=extra)
        return partial(outbox.remove, entry=entry)

    def _renew(self, entry: Entry) -> None:
        if self._is_stopping():
            raise _BrokenOff
        if time.monotonic() > self._renewed + self._lease / RENEWALS_IN_A_LEASE:
            self._renewed = time.monotonic()
            with suppress(UnavailableError):
                with self._database.write() as tx:
                    is_own = outbox.renew(tx, entry, self._holder, self._lease)
                if not is_own:
                    raise _BrokenOff

    def _give_up(self, entry: Entry, problem: str) -> Callable[[Transaction], None]:
        self._said.pop(entry.id, "")
        self._log_failure(entry, problem, "it is given up")
        return partial(outbox.remove, entry=entry)

    def _warn(self, entry: Entry, problem: str, sequel: str) -> None:
        if self._said.get(entry.id) != problem:
            self._said[entry.id] = problem
            self._log_failure(entry, problem, sequel)

    def _log_failure(self, entry: Entry, problem: str, sequel: str) -> None:
        study = entry.event["study"]
        extra = {"event": "notification_failed", "study": study}
        log.warning("cannot tell notifier `%s` of study `%s`: %s; %s", self._name, study, problem, sequel, extra=extra)


def is_mail(url: str) -> bool:
    return url.lower().startswith(("mailto://", "mailtos://"))
