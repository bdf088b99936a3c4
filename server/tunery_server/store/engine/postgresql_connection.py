"""A psycopg connection that never waits for ever.

TCP's own time-outs notice lost packets. They do not notice a proxy, or a frozen server, whose system still answers.
"""

import os
import socket
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any

import psycopg

from tunery.clock import AWAKE


class BoundedConnection(psycopg.Connection[Any]):
    silence: float = 5.0
    may_wait_on: Callable[[float], bool] | None = None
    """Asked after each `silence`, with the length of the whole silence so far."""
    _silent_for: float | None = None

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        """Every exchange with the server passes through here."""
        try:
            return super().wait(self._watched(gen), *args, **options)
        except psycopg.OperationalError:
            if self._silent_for is None:
                raise
            raise psycopg.OperationalError(f"it has not answered for {self._silent_for:.0f} s") from None

    def _watched(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg resumes the steps ten times a second, with a false value where the socket is not ready."""
        since: float | None = None
        ask_at, is_hopeless = self.silence, False
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    since, ask_at, is_hopeless = None, self.silence, False
                elif since is None:
                    since = AWAKE.now()
                elif is_hopeless:
                    # One look later, since the answer may have come while the question was asked.
                    self._hang_up(AWAKE.now() - since)
                elif (silent_for := AWAKE.now() - since) >= ask_at:
                    is_hopeless = not (self.may_wait_on and self.may_wait_on(silent_for))
                    ask_at = AWAKE.now() - since + self.silence
                wanted = steps.send(ready)
        except StopIteration as end:
            return end.value

    def _hang_up(self, silent_for: float) -> None:
        """libpq then fails as it does for any broken connection."""
        self._silent_for = silent_for
        with suppress(OSError), socket.socket(fileno=os.dup(self.pgconn.socket)) as same:
            same.shutdown(socket.SHUT_RDWR)
