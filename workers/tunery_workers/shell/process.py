"""One `ssh` or `sh` process, with streams for the event loop."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence
from typing import Self

from tunery_workers.interface import SettingsError
from tunery_workers.shell.event_loop import spawn

READ_BYTES = 1 << 18
SSH_FAILED = 255
"""The exit code of ssh itself, when it could not log in or was cut off."""
_KEPT_ERROR_BYTES = 4000


class ShellProcess:
    """asyncio's own subprocesses cannot be ended without a running loop, and log an error when they outlive theirs."""

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader

    def __init__(self, child: subprocess.Popen[bytes]) -> None:
        self._child = child
        self._writers: list[asyncio.StreamWriter] = []
        self._errors = b""
        self._reading_errors: asyncio.Task[None] | None = None

    @classmethod
    async def start(cls, command: Sequence[str], env: Mapping[str, str] | None = None) -> Self:
        """It has a session of its own, so that it finds no terminal to ask at, and Ctrl-C does not reach it."""
        with contextlib.ExitStack() as on_failure:
            with contextlib.ExitStack() as handed_over:
                ours, theirs = [], []
                for _ in range(3):
                    near, far = socket.socketpair()
                    ours.append(on_failure.enter_context(near))
                    theirs.append(handed_over.enter_context(far).fileno())
                try:
                    child = subprocess.Popen(
                        command, env=env, stdin=theirs[0], stdout=theirs[1], stderr=theirs[2], start_new_session=True
                    )
                except FileNotFoundError:
                    advice = "; install OpenSSH" if command[0] == "ssh" else ""
                    raise SettingsError(f"the manager's machine has no `{command[0]}` on its PATH{advice}") from None
            on_failure.callback((process := cls(child)).close)
            readers = []
            for each in ours:
                reader, writer = await asyncio.open_connection(sock=each, limit=READ_BYTES)
                readers.append(reader)
                process._writers.append(writer)
            on_failure.pop_all()
        process.stdin, process.stdout = process._writers[0], readers[1]
        process._reading_errors = spawn(process._read_errors(readers[2]))
        return process

    async def wait(self) -> int:
        """For one whose output has ended, and that is about to exit."""
        while (code := self._child.poll()) is None:
            await asyncio.sleep(0.002)
        return code

    async def errors(self) -> str:
        """The last that ssh and the host wrote to standard error. A ProxyCommand may keep that open."""
        assert self._reading_errors
        await asyncio.wait([self._reading_errors], timeout=1)
        return self._errors.decode(errors="replace").replace("\r", "")

    def close(self) -> None:
        """Ends it at once, with its jump hosts' processes."""
        if self._child.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()
        while self._writers:
            self._writers.pop().transport.abort()

    async def _read_errors(self, stream: asyncio.StreamReader) -> None:
        """Reads to the end, since a stream that is left to fill holds up the other."""
        while data := await stream.read(READ_BYTES):
            self._errors = (self._errors + data)[-_KEPT_ERROR_BYTES:]


async def run(*arguments: str) -> tuple[int, str, str]:
    """An ssh that contacts no host. Returns its exit code, its output and its errors."""
    with contextlib.closing(await ShellProcess.start(["ssh", *arguments])) as process:
        process.stdin.write_eof()
        output = await process.stdout.read()
        return await process.wait(), output.decode(errors="surrogateescape"), await process.errors()
