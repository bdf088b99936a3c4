"""The one connection to a host, made when it is needed and again after a growing pause."""

import asyncio
import shlex
from collections.abc import Callable
from typing import IO

from tunery.transport.backoff import Backoff
from tunery_workers.interface import SettingsError, WorkerError
from tunery_workers.launch.packaged import packaged_script
from tunery_workers.shell.login import Login, connection_errors
from tunery_workers.shell.sessions import Reply, Shell, run_once

SHORTEST_PAUSE, LONGEST_PAUSE = 0.05, 30.0
EXTRA_SESSIONS = 3
"""Beside the shell. sshd allows 10 at once by default, and may be slow to forget one that has closed."""

SCRIPT = "".join(packaged_script(__package__, name) for name in ("disk.sh", "job_log.sh", "host.sh"))


def defining(script: str) -> str:
    """The line that defines a script's functions, and keeps their text for the supervisor."""
    return f'TUNERY_DEFINITIONS={shlex.quote(script)}; eval "$TUNERY_DEFINITIONS"'


class HostConnection:
    def __init__(
        self, name: str, new_login: Callable[[], Login], timeout: float, *, shell: str = "exec sh", more: str = ""
    ) -> None:
        """`shell` starts the sh that stays, and `more` is a script for it to read after `SCRIPT`."""
        self.name, self.new_login, self.timeout = name, new_login, timeout
        self._shell_command, self._more = shell, more
        self._login: Login | None = None
        self._shell: Shell | None = None
        self._lock = asyncio.Lock()
        self._sessions = asyncio.Semaphore(EXTRA_SESSIONS)
        self._backoff = Backoff(SHORTEST_PAUSE, LONGEST_PAUSE)
        self._login_was_refused = False
        self._failure: WorkerError | None = None
        self.home = ""
        self.logins = 0

    async def run(self, script: str) -> Reply:
        """Runs a quick script, which may call the functions of `host.sh`. Scripts run in the order of the calls."""
        async with self._lock:
            if self._failure and self._backoff.remaining:
                raise type(self._failure)(str(self._failure))
            try:
                async with connection_errors(self.name, self.timeout):
                    reply = await (self._shell or await self._log_in()).run(script)
            except WorkerError as error:
                self.close()
                # Many refused logins in a row get an address banned.
                self._login_was_refused |= isinstance(error, SettingsError)
                self._backoff.fail(at_least=LONGEST_PAUSE if self._login_was_refused else 0)
                self._failure = error
                raise
            except asyncio.CancelledError:  # Its reply would be taken for the next one's.
                self.close()
                raise
            self._failure, self._login_was_refused = None, False
            self._backoff.reset()
            return reply

    async def run_in_new_session(self, line: str, data: IO[bytes] | None = None, timeout: float | None = None) -> Reply:
        """For what may be slow, and must not hold up polls."""
        async with self._sessions:
            if not self._shell:
                await self.run(":")
            assert self._login
            async with connection_errors(self.name, timeout):
                reply = await run_once(self._login, line, data)
                if reply.code is None:
                    raise ConnectionError("it was cut off")
                return reply

    @property
    def is_up(self) -> bool:
        return self._shell is not None

    def end_pause(self) -> None:
        """Lets the next call try at once."""
        self._failure = None

    def close(self) -> None:
        if self._login:
            self._login.close()
        self._login = self._shell = None

    async def _log_in(self) -> Shell:
        self._login = self.new_login()
        shell = await Shell.open(self._login, self._shell_command, f"{defining(SCRIPT)}\n{self._more}")
        if (check := await shell.run("check_host")).code:
            raise SettingsError(f"{self.name} cannot run jobs: {check.last_line}")
        self._shell, self.home = shell, check.output.decode(errors="surrogateescape")
        self.logins += 1
        return shell
