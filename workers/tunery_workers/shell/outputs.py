"""Reads outputs over a connection and a thread of their own, so that gigabytes of them hold up no poll."""

from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from tunery.artifacts.chunk_reader import CHUNK_BYTES
from tunery_workers.reading import OutputReader
from tunery_workers.reading.shell import ShellReader
from tunery_workers.shell.connection import HostConnection
from tunery_workers.shell.event_loop import EventLoopThread
from tunery_workers.shell.login import connection_errors

T = TypeVar("T")
READ_TIMEOUT = 300
"""Seconds. A folder on a slow disk may take long to list; a dead host is noticed sooner, by its keep-alives."""


@contextmanager
def open_outputs(host: HostConnection, folder: str) -> Iterator[OutputReader]:
    loop = EventLoopThread(f"tunery-fetch-{host.name}", threads=2)
    login = host.new_login()

    def call(work: Coroutine[Any, Any, T], timeout: float) -> T:
        async def with_errors() -> T:
            async with connection_errors(host.name, timeout):
                return await work

        return loop.call(with_errors())

    async def send(data: bytes) -> None:
        shell.stdin.write(data)

    try:
        shell = call(login.open("exec sh"), host.timeout)
        yield ShellReader(
            lambda data: call(send(data), READ_TIMEOUT),
            lambda: call(shell.stdout.read(CHUNK_BYTES), READ_TIMEOUT),
            folder,
        )
    finally:
        loop.close(login.close)
