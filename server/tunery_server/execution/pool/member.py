"""One worker of the config file, with what the manager keeps about it."""

import threading
from dataclasses import replace
from typing import Any

from tunery import host
from tunery_server.config import WorkerEntry
from tunery_server.execution.pool.gpu_queue import GpuQueue
from tunery_server.execution.pool.health import WorkerHealth
from tunery_server.execution.used_folders import UsedFolders
from tunery_server.tokens import AgentGrant
from tunery_workers import Worker, WorkerContext
from tunery_workers.agents import ReuseWorker
from tunery_workers.broken import BrokenWorker


class PoolMember:
    def __init__(self, entry: WorkerEntry, context: WorkerContext, signing_key: bytes) -> None:
        self.name = context.name
        self.kind = entry.kind
        self.slots = entry.settings.slots
        self.host = host.name(context.home) if entry.worker_type.on_manager_host else ""
        """Set for a worker that runs its jobs on the manager's own machine."""
        self.wake = threading.Event()
        """Starts its reconciler's next pass at once."""
        self.poll_now = threading.Event()
        self.gpu_queue = GpuQueue()
        self.used_folders = UsedFolders(context.home)
        self.worker = _make(entry, replace(context, notify=self.notify), signing_key)
        self.health = WorkerHealth(self.worker.settings.queue_timeout)

    def notify(self) -> None:
        """Has the worker polled at once."""
        self.poll_now.set()
        self.wake.set()


def _make(entry: WorkerEntry, context: WorkerContext, signing_key: bytes) -> Worker[Any]:
    """One that cannot be made keeps no other from working."""
    if entry.problem:
        return BrokenWorker(entry.problem, context)
    try:
        if entry.settings.reuse:
            return ReuseWorker(
                entry.worker_type,
                entry.settings,
                context,
                lambda name: AgentGrant(context.name, name).token(signing_key),
            )
        return entry.worker_type(entry.settings, context)
    except Exception as error:
        return BrokenWorker(str(error) or type(error).__name__, context)
