"""The child process that holds MLflow's client for one tracker.

That library takes seconds to import, and reads its login from the process's variables. A child also cannot hang the
manager.
"""

import os
import select
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tunery_server.collectors.mask import Mask
from tunery_server.config import TrackerSettings
from tunery_server.studies.transaction import one_line
from tunery_server.tracking.messages import Failure, Reply, Request
from tunery_workers import SettingsError
from tunery_workers.secrets import read_login

HEARTBEAT = 0.5

_DEFAULTS = {"MLFLOW_HTTP_REQUEST_TIMEOUT": "10", "MLFLOW_DISABLE_TELEMETRY": "true"}
_LOGIN_VARIABLES = ("MLFLOW_TRACKING_TOKEN", "MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD")
_REQUIRED = {
    # A request that timed out may have been carried out, so only the manager repeats one, after a look.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_ENABLE_ASYNC_LOGGING": "false",
    "MLFLOW_ALLOW_FILE_STORE": "true",
}


class TrackerError(Exception):
    """The tracker cannot be reached, or will not let the manager in."""


class RejectedError(Exception):
    """The tracker works, and will never take what it was sent."""


class TrackerProcess:
    """For one thread. It starts at the first request, and again once its login has changed."""

    def __init__(self, settings: TrackerSettings, folder: Path) -> None:
        self._settings = settings
        self._folder = folder
        self._process: subprocess.Popen[bytes] | None = None
        self._logins: dict[str, str] = {}

    def send(self, request: Request, while_waiting: Callable[[], None]) -> str:
        """Returns the run's page. If `while_waiting` raises, the request is broken off."""
        try:
            reply = self._exchange(request, while_waiting)
        except BaseException:
            self.close()
            raise
        if reply.failure:
            reason = one_line(Mask(self._logins.values()).text(reply.reason))
            raise (RejectedError if reply.failure is Failure.REJECTED else TrackerError)(reason)
        return reply.url

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()

    def _exchange(self, request: Request, while_waiting: Callable[[], None]) -> Reply:
        process = self._running()
        assert process.stdin is not None
        assert process.stdout is not None
        with suppress(BrokenPipeError):
            process.stdin.write(request.model_dump_json().encode() + b"\n")
            process.stdin.flush()
        while not select.select([process.stdout], [], [], HEARTBEAT)[0]:
            while_waiting()
        if not (line := process.stdout.readline()):
            raise TrackerError(f"MLflow's client ended with exit code {process.wait()}")
        return Reply.model_validate_json(line)

    def _running(self) -> subprocess.Popen[bytes]:
        logins = self._read_logins()
        if self._process is None or logins != self._logins:
            self.close()
            self._logins, settings = logins, self._settings
            user = {"MLFLOW_TRACKING_USERNAME": settings.username} if settings.username else {}
            # The manager's own variables may hold the login to another tracker.
            inherited = {name: value for name, value in os.environ.items() if name not in _LOGIN_VARIABLES}
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tunery_server.tracking.mlflow"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=self._folder,
                env=_DEFAULTS | inherited | _REQUIRED | user | logins | {"MLFLOW_TRACKING_URI": settings.uri},
                start_new_session=True,
            )
        return self._process

    def _read_logins(self) -> dict[str, str]:
        sources = {"token": self._settings.token, "password": self._settings.password}
        try:
            return {f"MLFLOW_TRACKING_{key.upper()}": read_login(key, each) for key, each in sources.items() if each}
        except SettingsError as error:
            raise TrackerError(str(error)) from None
