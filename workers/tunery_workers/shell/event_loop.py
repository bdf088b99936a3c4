"""The thread on which all connections live, and tasks that outlast the call that began them."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from tunery_workers.interface import WorkerError

T = TypeVar("T")
_tasks: set[asyncio.Task[Any]] = set()


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """A task that nobody has to wait for. asyncio itself would let it be collected, or log its error."""
    _tasks.add(task := asyncio.create_task(work))
    task.add_done_callback(_tasks.discard)
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    return task


class EventLoopThread:
    """Starts at its first call."""

    def __init__(self, name: str, threads: int) -> None:
        self._name, self._threads = name, threads
        self._lock = threading.Lock()
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None
        self._closed = False

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        with self._lock:
            if self._closed:
                work.close()
                raise WorkerError("the worker is closed")
            self._running = self._running or self._start()
            future = asyncio.run_coroutine_threadsafe(work, self._running[0])
        try:
            return future.result()
        except concurrent.futures.CancelledError:
            raise WorkerError("the worker is closed") from None

    def close(self, disconnect: Callable[[], None]) -> None:
        with self._lock:
            running, self._running, self._closed = self._running, None, True
        if running:
            loop, thread = running
            asyncio.run_coroutine_threadsafe(_shut_down(disconnect), loop).result()
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()

    def _start(self) -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
        loop = asyncio.new_event_loop()
        loop.set_default_executor(concurrent.futures.ThreadPoolExecutor(self._threads, self._name))
        (thread := threading.Thread(target=loop.run_forever, name=self._name, daemon=True)).start()
        return loop, thread


async def _shut_down(disconnect: Callable[[], None]) -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    disconnect()
    if others:
        await asyncio.wait(others, timeout=2)
    await asyncio.sleep(0.001)  # A socket closes some turns of the loop after its connection.
