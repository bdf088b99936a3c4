"""A clock that stands still while this process is frozen, or its machine sleeps.

Whoever waits for another to call, or to finish, measures by it. Otherwise it would wake up and blame the other for
the time in which it was not listening itself.
"""

import threading
import time
from collections import deque
from collections.abc import Callable

TICK = 0.25
PAUSE = 1.0
"""A tick that is this late shows that the process has not been running."""


class AwakeClock:
    """Thread-safe. It begins to watch when it is first read."""

    def __init__(self, read: Callable[[], tuple[float, float]] = lambda: (time.monotonic(), time.time())) -> None:
        self._read = read
        self._lock = threading.Lock()
        self._ticker: threading.Thread | None = None
        self._ticked = (0.0, 0.0)
        """By the monotonic clock and the wall clock. Only the second goes on while a machine sleeps."""
        self._frozen = 0.0
        self._pauses: deque[tuple[float, float]] = deque(maxlen=1000)

    def now(self) -> float:
        """In place of `time.monotonic`."""
        with self._lock:
            monotonic, _ = self._tick()
            return monotonic - self._frozen

    def paused_in_last(self, seconds: float) -> float:
        """For how much of that much time on the wall this clock has stood still."""
        with self._lock:
            _, wall = self._tick()
            return sum(max(0, end - max(start, wall - seconds)) for start, end in self._pauses)

    def _tick(self) -> tuple[float, float]:
        """Every reader ticks, since after a pause it may run before the ticker does."""
        (last_monotonic, last_wall), self._ticked = self._ticked, self._read()
        monotonic, wall = self._ticked
        if not (self._ticker and self._ticker.is_alive()):
            self._ticker = threading.Thread(target=self._keep_ticking, name="clock", daemon=True)
            self._ticker.start()
            return self._ticked
        if monotonic - last_monotonic > PAUSE:
            self._frozen += monotonic - last_monotonic - TICK
        if wall - last_wall > PAUSE:
            self._pauses.append((last_wall + TICK, wall))
        return self._ticked

    def _keep_ticking(self) -> None:
        while True:
            time.sleep(TICK)
            self.now()


AWAKE = AwakeClock()
