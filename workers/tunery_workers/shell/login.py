"""A way to start sh on a host, and the way for the manager's own."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Mapping

from tunery_workers.interface import WorkerError
from tunery_workers.shell.process import ShellProcess


class Login(ABC):
    """A session's `command` is a line that every shell reads alike, and that runs the lines of its input."""

    def __init__(self) -> None:
        self._processes: set[ShellProcess] = set()

    @abstractmethod
    async def open(self, command: str) -> ShellProcess:
        """Starts the first session. Close the login even if this fails."""

    @contextlib.asynccontextmanager
    async def session(self, command: str) -> AsyncIterator[ShellProcess]:
        process = await self._open_another(command)
        try:
            yield process
        finally:
            self._end(process)

    def close(self) -> None:
        for process in list(self._processes):
            self._end(process)

    async def _open_another(self, command: str) -> ShellProcess:
        return await self.open(command)

    def _end(self, process: ShellProcess) -> None:
        self._processes.discard(process)
        process.close()


class LocalLogin(Login):
    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__()
        self._env = env

    async def open(self, command: str) -> ShellProcess:
        # The manager's own folder may be deleted meanwhile.
        self._processes.add(process := await ShellProcess.start(["/bin/sh", "-c", f"cd /; {command}"], self._env))
        return process


@contextlib.asynccontextmanager
async def connection_errors(host: str, timeout: float | None) -> AsyncIterator[None]:
    """Silence for that long, or a broken connection, is a `WorkerError`."""
    try:
        async with asyncio.timeout(timeout):
            yield
    except TimeoutError:
        raise WorkerError(f"{host} did not answer within {timeout or 0:g}s") from None
    except OSError as error:
        raise WorkerError(f"lost the connection to {host}: {error}") from None


def shell_ended(*outputs: bytes) -> ConnectionError:
    said = "; ".join(filter(None, map(last_line, outputs)))
    return ConnectionError(f"its shell ended ({said})" if said else "its shell ended")


def last_line(output: bytes) -> str:
    return output.decode(errors="replace").strip().rpartition("\n")[2][:300]
