"""Holds Ctrl-C back while a trial changes hands, so that none is left with no owner."""

import signal
import threading
from types import FrameType
from typing import Self


class DeferredInterrupt:
    """A context in which the first SIGINT takes effect only at the end. A second does at once, in case a call hangs."""

    def __init__(self) -> None:
        self.is_pending = False
        self._handler = signal.getsignal(signal.SIGINT)
        # Python runs its handlers in the main thread alone.
        self._applies = callable(self._handler) and threading.current_thread() is threading.main_thread()

    def __enter__(self) -> Self:
        if self._applies:
            signal.signal(signal.SIGINT, self._defer)
        return self

    def __exit__(self, *_: object) -> None:
        if self._applies:
            signal.signal(signal.SIGINT, self._handler)
        if self.is_pending:
            self._deliver(None)

    def _defer(self, _: int, frame: FrameType | None) -> None:
        if self.is_pending:
            self._deliver(frame)
        else:
            self.is_pending = True

    def _deliver(self, frame: FrameType | None) -> None:
        assert callable(self._handler)
        self.is_pending = False
        self._handler(signal.SIGINT, frame)
