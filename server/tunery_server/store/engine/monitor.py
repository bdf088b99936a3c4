"""Probes the database every second, so that health checks and metrics can tell its state without waiting for it."""

import logging
import threading
from collections.abc import Callable

from tunery.clock import AWAKE
from tunery_server.store.engine.outages import Fault

log = logging.getLogger(__name__)

INTERVAL = 1.0
PATIENCE = 3.0
"""A probe that has had no answer for this long counts as failed, though it goes on waiting."""


class Monitor:
    """Thread-safe."""

    def __init__(self, probe: Callable[[], Fault | None], clean_up: Callable[[], None]) -> None:
        """Both are called in the monitor's own thread, which may be waiting for the database at any time."""
        self._probe = probe
        self._clean_up = clean_up
        self.found: Fault | None = None
        """By the last probe that has ended."""
        self._probing_since: float | None = None
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_probing, name="database monitor", daemon=True)

    @property
    def fault(self) -> Fault | None:
        since = self._probing_since
        return Fault.UNAVAILABLE if since is not None and AWAKE.now() > since + PATIENCE else self.found

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join(INTERVAL)

    def _keep_probing(self) -> None:
        while not self._stopped.is_set():
            self._probing_since = AWAKE.now()
            try:
                self.found = self._probe()
            except Exception:
                # Were this thread to end, the manager would count as unhealthy for good.
                if self.found is not Fault.UNAVAILABLE:
                    log.exception("cannot probe the database")
                self.found = Fault.UNAVAILABLE
            self._probing_since = None
            self._stopped.wait(INTERVAL)
        self._clean_up()
