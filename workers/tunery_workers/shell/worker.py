"""Hands each call to the host that it concerns, and waits only so long that the other hosts do not suffer."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, Generic, TypeVar

from tunery_workers.interface import (
    CodeLimit,
    Job,
    JobStatus,
    LogChunk,
    PendingError,
    Worker,
    WorkerContext,
    WorkerError,
)
from tunery_workers.launch.checks import JOB_NAME, checked_key
from tunery_workers.reading import OutputReader
from tunery_workers.secrets import known_values, read_secrets
from tunery_workers.shell import launch
from tunery_workers.shell.event_loop import EventLoopThread, spawn
from tunery_workers.shell.host import Host
from tunery_workers.shell.outputs import open_outputs
from tunery_workers.shell.poller import HostPoller, combine_errors
from tunery_workers.shell.settings import ShellSettings
from tunery_workers.shell.upload import DirectoryUploader

T = TypeVar("T")
SettingsT = TypeVar("SettingsT", bound=ShellSettings)
HostT = TypeVar("HostT", bound=Host)
HOST_WAIT_SECONDS = 2.0
"""Seconds that a call waits for one host among several. Its work goes on after that."""


class ShellWorker(Worker[SettingsT], Generic[SettingsT, HostT]):
    """A kind gives its hosts. A job with no `machine` goes to the first."""

    enforces_timeout = makes_working_folders = True

    def __init__(self, settings: SettingsT, context: WorkerContext, hosts: Sequence[HostT]) -> None:
        super().__init__(settings, context)
        self._hosts = {host.name: host for host in hosts}
        self._poller = HostPoller(hosts, context.notify)
        self._uploader = DirectoryUploader(self.code_limit())
        self._uploads: dict[str, asyncio.Task[str]] = {}
        self._starts: dict[str, asyncio.Task[None]] = {}
        self._host_wait = HOST_WAIT_SECONDS if len(self._hosts) > 1 else settings.timeout + HOST_WAIT_SECONDS
        # A name that is slow to resolve keeps a thread.
        self._loop = EventLoopThread(f"tunery-shell-{context.name}", threads=len(self._hosts) + 4)

    def check(self, job: Job) -> list[str]:
        launch.check(job)
        read_secrets(self.settings.secrets, job.secrets)
        return []

    def render(self, job: Job) -> dict[str, Any]:
        hidden = dict.fromkeys([*job.secrets, *job.private_env], "***")
        return {
            "name": job.name,
            "command": list(job.command),
            "directory": self._folder_on_host(job) or f"a copy of {job.directory}",
            **({"working_folder": job.working_folder.path} if job.working_folder else {}),
            "env": {**self.settings.env, **job.env, **hidden},
            "output_dir": self.output_dir(job.outputs),
            "timeout": job.timeout,
        }

    def verify(self, job: Job) -> None:
        if job.directory and not (job.workdir or self.path_in_job(job.directory)):
            with open(os.devnull, "wb") as nowhere:
                self._uploader.pack(job.directory, nowhere)

    def submit(self, job: Job) -> None:
        launch.check(job)
        self._loop.call(self._submit(job, self._host(job.machine)))

    def poll(self) -> dict[str, JobStatus]:
        return self._loop.call(self._poller.poll())

    def read_log(self, name: str, cursor: str) -> LogChunk:
        return self.read_replica_log(name, "", cursor)

    def read_replica_log(self, name: str, replica: str, cursor: str) -> LogChunk:
        if any(host.is_queued(name) for host in self._hosts.values()):
            return LogChunk(b"", cursor)
        offset = int(cursor or 0)
        data = self._loop.call(self._read_log(name, f"{name}/{replica}" if replica else name, offset))
        return LogChunk(data, str(offset + len(data)) if data else cursor)

    def skip_log(self, name: str, cursor: str) -> str:
        return str(max([int(cursor or 0), *self._loop.call(self._tail_offsets(name))]))

    def cancel(self, name: str) -> None:
        self._loop.call(self._change(name, lambda host: host.cancel(name)))

    def clean_up(self, name: str) -> None:
        self._loop.call(self._change(name, lambda host: host.clean_up(name)))

    def output_dir(self, outputs: str) -> str:
        return self._output_path("~", outputs)

    def output_dir_on(self, machine: str, outputs: str) -> str:
        host = self._host(machine)
        if not (host.connection.home or self.settings.folder.startswith("/")):
            self._loop.call(self._ask(host, host.home))
        return self._output_path(host.connection.home, outputs)

    def path_in_job(self, folder: Path) -> str | None:
        return str(folder.absolute()) if self.settings.shared_storage else None

    def code_limit(self) -> CodeLimit:
        return CodeLimit(self.settings.max_directory_size, "raise the worker's `max_directory_size`")

    def why_no_parents(self) -> str:
        return ""

    def open_outputs(
        self, outputs: str, machine: str, is_wanted: Callable[[], bool]
    ) -> AbstractContextManager[OutputReader]:
        return open_outputs(self._host(machine).connection, self.output_dir_on(machine, outputs))

    def delete_outputs(self, outputs: str) -> None:
        self._loop.call(self._delete_outputs(checked_key(outputs)))

    def secret_values(self) -> list[str]:
        return [
            *known_values(self.settings.secrets),
            *(each for host in self._hosts.values() for each in host.masks.values),
        ]

    def close(self) -> None:
        def disconnect() -> None:
            for host in self._hosts.values():
                host.connection.close()

        self._loop.close(disconnect)

    def _host(self, machine: str) -> HostT:
        if host := self._hosts.get(machine or next(iter(self._hosts))):
            return host
        raise WorkerError(f"{machine} is not among the worker's `hosts`")

    def _output_path(self, home: str, key: str) -> str:
        return f"{launch.from_home(home, self.settings.folder)}/outputs/{checked_key(key)}"

    def _folder_on_host(self, job: Job) -> str | None:
        """Where the program runs; None where that is a copy of its directory."""
        if job.workdir or not job.directory:
            return job.workdir or "~"
        return None if job.working_folder else self.path_in_job(job.directory)

    async def _submit(self, job: Job, host: Host) -> None:
        if any(job.name in each.jobs for each in self._hosts.values()):
            self._starts.pop(job.name, None)
            return
        self._require(host)
        secrets = read_secrets(self.settings.secrets, job.secrets)
        if (directory := self._folder_on_host(job)) is None:
            assert job.directory
            folder, study = job.directory, job.outputs.partition("/")[0]
            upload = self._uploads.get(job.name) or spawn(self._uploader.upload(folder, host, study))
            self._uploads[job.name] = upload
            if not await self._ends_soon(upload):
                raise PendingError(f"sending the directory to {host.name}")
            if upload.exception():
                del self._uploads[job.name]
            directory = upload.result()
        start = self._starts.get(job.name) or spawn(host.start(job, directory, secrets))
        self._starts[job.name] = start
        if not await self._ends_soon(start):
            raise PendingError(f"starting on {host.name}")
        self._uploads.pop(job.name, None)
        self._starts.pop(job.name).result()

    async def _read_log(self, name: str, log: str, offset: int) -> bytes:
        for host in self._hosts_of(name):
            data = host.fetched_log(log, offset)
            if data is None:
                data = await self._ask(host, host.read_log, log, offset)
            if data:
                return data
        return b""

    async def _tail_offsets(self, name: str) -> list[int]:
        return [await self._ask(host, host.tail_offset, name) for host in self._hosts_of(name)]

    async def _change(self, name: str, change: Callable[[Host], Coroutine[Any, Any, None]]) -> None:
        self._uploads.pop(name, None)
        # A start that is under way must not come after its cancel.
        if (start := self._starts.get(name)) and not await self._ends_soon(start):
            raise PendingError(f"the job {name} is still starting")
        self._starts.pop(name, None)
        for outcome in await asyncio.gather(
            *(self._ask(host, change, host) for host in self._hosts_of(name)), return_exceptions=True
        ):
            if outcome:
                raise outcome

    async def _delete_outputs(self, key: str) -> None:
        hosts = list(self._hosts.values())
        outcomes = await asyncio.gather(*(self._ask(h, h.delete_outputs, key) for h in hosts), return_exceptions=True)
        failed = {host: error for host, error in zip(hosts, outcomes, strict=True) if error}
        # One dead host must not keep the others' disks from being trimmed. What it misses goes with the study.
        if failed and ("/" not in key or len(failed) == len(hosts)):
            raise combine_errors(list(failed.values()))
        for host in failed:
            host.pending_deletions.add(key)

    def _hosts_of(self, name: str) -> list[HostT]:
        """Where the job was last seen, or else wherever it can be looked for."""
        hosts = self._hosts.values() if JOB_NAME.fullmatch(name) else ()
        return [h for h in hosts if name in h.jobs] or [h for h in hosts if not self._poller.is_overdue(h)]

    def _require(self, host: Host) -> None:
        if self._poller.is_overdue(host):
            raise combine_errors([self._poller.problem(host)])

    async def _ask(self, host: Host, work: Callable[..., Coroutine[Any, Any, T]], *arguments: object) -> T:
        self._require(host)
        if not await self._ends_soon(task := spawn(work(*arguments))):
            raise slow(host)
        return task.result()

    async def _ends_soon(self, task: asyncio.Task[Any]) -> bool:
        """One that does not is left to go on."""
        await asyncio.wait([task], timeout=self._host_wait)
        return task.done()


def slow(host: Host) -> PendingError:
    return PendingError(f"{host.name} is slow to answer")
