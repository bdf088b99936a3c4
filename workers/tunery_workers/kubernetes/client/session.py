"""Keeps the manager logged in to the API server. Any thread may use it."""

import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from tunery.transport.backoff import Backoff
from tunery_workers.interface import WorkerError
from tunery_workers.kubernetes.client.credentials import ClusterCredentials, Login

T = TypeVar("T")

MAX_PAUSE = 10.0
SLOW_PAUSE_FACTOR = 4
"""A plug-in that hangs may open a browser each time, so it rests for this many times as long as it ran."""


class LoginRejectedError(WorkerError):
    """The login is of no use any more, but a new one may be."""


def check_logged_in(status: int, answer: str) -> None:
    """A caller with no credentials gets 403, as does one who lacks a right. Only the answer tells them apart."""
    if status == 401 or (status == 403 and re.search(r'User \\?"system:(anonymous|unauthenticated)\\?"', answer)):
        raise LoginRejectedError(
            "the cluster does not accept the manager's credentials; log in again, or renew its token"
        )


class Session:
    def __init__(self, credentials: ClusterCredentials) -> None:
        self._credentials = credentials
        self._lock = threading.Lock()
        self._login: Login | None = None
        self._failure = WorkerError()
        self._backoff = Backoff(0.5, MAX_PAUSE)
        self.host = "the cluster"

    def call(self, attempt: Callable[[Login], T]) -> T:
        """Makes the attempt, and once more with a new login if it raises `LoginRejectedError`."""
        with suppress(LoginRejectedError):
            return self._call(attempt, is_last=False)
        return self._call(attempt, is_last=True)

    def close(self) -> None:
        if login := self._login:
            login.pool.clear()

    def _call(self, attempt: Callable[[Login], T], *, is_last: bool) -> T:
        login = self._current()
        try:
            result = attempt(login)
        except LoginRejectedError as error:
            with self._lock:
                # Another thread may have replaced it already.
                if self._login is login:
                    self._login = None
                    if is_last:
                        self._fail(error)
            raise
        if self._backoff.failures:
            with self._lock:
                if self._login is login:
                    self._backoff.reset()
        return result

    def _current(self) -> Login:
        with self._lock:
            if self._login and time.time() < self._login.expiry:
                return self._login
            self._login = None
            if self._backoff.remaining:
                raise type(self._failure)(str(self._failure))
            began = time.monotonic()
            try:
                self._login = self._credentials.load()
            except WorkerError as error:
                self._fail(error, SLOW_PAUSE_FACTOR * (time.monotonic() - began))
                raise
            self.host = self._login.configuration.host
            return self._login

    def _fail(self, error: WorkerError, at_least: float = 0) -> None:
        self._failure = error
        self._backoff.fail(at_least)
