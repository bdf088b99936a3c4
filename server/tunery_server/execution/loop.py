"""A background thread that repeats one step, and outlasts its errors."""

import logging
import threading
from collections.abc import Callable

from tunery.errors import UnavailableError

log = logging.getLogger(__name__)

PAUSE_AFTER_ERROR = 0.5


class Loop:
    def __init__(self, name: str, step: Callable[[], float], wake: threading.Event | None = None) -> None:
        """`step` returns the seconds to wait before the next; setting `wake` cuts that short."""
        self._step = step
        self._wake = wake or threading.Event()
        self._stopping = False
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def join(self, timeout: float) -> None:
        self._thread.join(timeout)

    def _run(self) -> None:
        last_error = ""
        while True:
            self._wake.clear()
            if self._stopping:
                return
            try:
                pause, last_error = self._step(), ""
            except Exception as error:
                if repr(error) != last_error:
                    log.warning("%s: %s", self._thread.name, error, exc_info=not isinstance(error, UnavailableError))
                pause, last_error = PAUSE_AFTER_ERROR, repr(error)
            self._wake.wait(pause)
