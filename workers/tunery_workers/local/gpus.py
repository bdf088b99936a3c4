"""Looks for this machine's GPUs in a thread, since nvidia-smi may hang."""

import os
import subprocess
import threading
from collections.abc import Callable

from tunery_workers import gpus


class LocalGpus(gpus.GpuDiscovery):
    """Thread-safe."""

    def __init__(self, listed: tuple[str, ...] | None, notify: Callable[[], None]) -> None:
        super().__init__(listed)
        self._notify = notify
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def refresh(self) -> None:
        """Begins a query if one is due. It waits a little for the first, so that a new manager lists its GPUs."""
        with self._lock:
            is_first = self._thread is None
            if self.is_due:
                self._start()
        if is_first:
            self._wait()

    def verify(self) -> None:
        """Asks at once if they are not known, and waits a little. Raises `SettingsError` if `gpus` cannot work."""
        with self._lock:
            if self.is_unsettled:
                self._start()
        self._wait()
        self.check_setting()

    def _wait(self) -> None:
        if self._thread and not self.is_slow:
            self._thread.join(gpus.WAIT_SECONDS)

    def _start(self) -> None:
        thread = threading.Thread(target=self._query, args=(self.begin(None),), name="tunery-gpus", daemon=True)
        thread.start()
        self._thread = thread

    def _query(self, line: str) -> None:
        try:
            done = subprocess.run(
                ["/bin/sh", "-c", line], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
            )
        except OSError as error:
            self.fail(f"cannot start sh ({error.strerror})")
        else:
            if done.returncode:
                self.fail(f"sh exited with code {done.returncode}")
            else:
                self.end(done.stdout.decode(errors="replace"), os.environ)
        if self.gpus:
            self._notify()
