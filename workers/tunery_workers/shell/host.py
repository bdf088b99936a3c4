"""One host: its jobs as last seen, and the commands that change them. It lives on the loop's thread."""

import asyncio
import shlex
import time
import uuid
from abc import ABC, abstractmethod

from tunery_workers.errors import DiskFullError
from tunery_workers.interface import (
    MAX_CHUNK,
    WORKING_SUFFIX,
    Job,
    JobStatus,
    WorkerContext,
    WorkerError,
)
from tunery_workers.local.removed_jobs import PRUNE_SECONDS, REMEMBERED_DAYS
from tunery_workers.local.status import describe_shortfall
from tunery_workers.shell import launch
from tunery_workers.shell.connection import HostConnection
from tunery_workers.shell.event_loop import spawn
from tunery_workers.shell.logs import READ_AHEAD_BYTES, ReadAhead
from tunery_workers.shell.masks import JobMasks
from tunery_workers.shell.sessions import Reply
from tunery_workers.shell.settings import ShellSettings

_DISK_FULL = 75
"""The status with which `prepare` says so."""


class Host(ABC):
    """A kind's subclass starts jobs, and tells their states."""

    def __init__(self, connection: HostConnection, settings: ShellSettings, context: WorkerContext, place: str) -> None:
        """`place` names the folder of its jobs, among the worker's."""
        self.name, self.connection = connection.name, connection
        self.jobs: dict[str, JobStatus] = {}
        self.pending_deletions: set[str] = set()
        """Keys of outputs to delete once it answers."""
        self.masks = JobMasks(self.connection, context.key)
        self._settings = settings
        self._jobs_folder = f"jobs/{context.scope}/{context.name}/{place}"
        self._logs = ReadAhead()
        self._deletion: asyncio.Task[None] | None = None
        self._next_prune = 0.0

    @abstractmethod
    async def start(self, job: Job, directory: str, secrets: dict[str, str]) -> None:
        """Starts the job in that folder of the host, unless it exists."""

    @abstractmethod
    def _statuses(self, listing: str) -> dict[str, JobStatus]:
        """Reads the output of the function `statuses`, which a kind may define anew."""

    async def await_machine(self, seconds: float) -> None:  # noqa: B027
        """After the first poll, for what else a kind has asked of the host, such as its GPUs."""

    def is_queued(self, name: str) -> bool:
        """Whether the job had yet to start at the last poll, and so has no log to ask for. Any thread may call it."""
        return False

    async def home(self) -> str:
        if not self.connection.home:
            await self.connection.run(":")
        return self.connection.home

    async def root(self) -> str:
        return launch.from_home(await self.home(), self._settings.folder)

    async def poll(self) -> None:
        """One command, for every job and its new output. Logs are read last, so an ended job's is complete."""
        folder, mark = await self._folder(), uuid.uuid4().hex
        offsets = {log: at for log, at in self._logs.offsets.items() if not self.is_queued(log)}
        reads = (
            f"printf {mark}; read_log {shlex.quote(f'{folder}/{n}')} {at} {READ_AHEAD_BYTES}"
            for n, at in offsets.items()
        )
        stored = self._logs.newly_stored().items()
        removals = (shlex.join(["remove_segments", f"{folder}/{name}", str(count)]) for name, count in stored)
        reply = await self.connection.run("\n".join([f"statuses {shlex.quote(folder)}", *reads, *removals, ":"]))
        if reply.code:
            raise WorkerError(f"cannot list the jobs on {self.name}: {reply.last_line}")
        listing, *pieces = reply.output.split(mark.encode())
        jobs, before = self._statuses(listing.decode(errors="replace")), set(self.jobs)
        await self.masks.adopt(folder, jobs)
        # A start may have finished meanwhile.
        self.jobs = {name: self.jobs[name] for name in self.jobs.keys() - before} | jobs
        self._logs.fill({name: (offsets[name], data) for name, data in zip(offsets, pieces, strict=True)}, self.jobs)
        if self.pending_deletions and (not self._deletion or self._deletion.done()):
            self._deletion = spawn(self.delete_outputs(self.pending_deletions.pop()))

    def fetched_log(self, name: str, offset: int) -> bytes | None:
        if (data := self._logs.take(name, offset)) is not None:
            self._logs.offsets[name] = offset + len(data)
        return data

    async def read_log(self, name: str, offset: int) -> bytes:
        data = await self._call("read_log", name, str(offset), str(MAX_CHUNK))
        self._logs.offsets[name] = offset + len(data)
        return data

    async def tail_offset(self, name: str) -> int:
        return int(await self._call("tail_offset", name))

    async def cancel(self, name: str) -> None:
        await self._call("cancel", name)

    async def clean_up(self, name: str) -> None:
        await self._call("clean_up", name)
        if time.monotonic() >= self._next_prune:
            self._next_prune = time.monotonic() + PRUNE_SECONDS
            await self.connection.run(shlex.join(["prune_removed", await self._folder(), str(REMEMBERED_DAYS)]))
        self.jobs.pop(name, None)
        self._logs.forget(name)

    async def delete_outputs(self, key: str) -> None:
        root = await self.root()
        study, _, trial = key.partition("/")
        outputs, code = f"{root}/outputs/{key}", f"{root}/directories/{study}"
        paths = shlex.join([outputs, outputs + WORKING_SUFFIX] if trial else [outputs, code])
        # A link is removed and never followed. A copy of a read-only data set is read-only too.
        unlock = f"find {paths} -type d ! -perm -700 -exec chmod u+rwx {{}} \\; 2>/dev/null"
        guard = f"test -h {shlex.quote(f'{root}/outputs/{study}')} || " if trial else ""
        if (
            reply := await self.connection.run_in_new_session(
                f"{guard}rm -rf {paths} || {{ {unlock}; rm -rf {paths}; }}"
            )
        ).code:
            raise WorkerError(f"cannot delete the outputs of {key} on {self.name}: {reply.last_line}")

    def _note_started(self, name: str, status: JobStatus) -> None:
        self.jobs.setdefault(name, status)
        self._logs.offsets.setdefault(name, 0)

    async def _folder(self) -> str:
        return f"{await self.root()}/{self._jobs_folder}"

    async def _run(self, function: str, job: str, *arguments: str) -> Reply:
        """Calls a function of sh that takes the job's folder first."""
        return await self.connection.run(shlex.join([function, f"{await self._folder()}/{job}", *arguments]))

    async def _call(self, function: str, job: str, *arguments: str) -> bytes:
        return self._check(await self._run(function, job, *arguments), function, job)

    def _check(self, reply: Reply, function: str, job: str, outputs: str = "") -> bytes:
        if reply.code == _DISK_FULL:
            lacking, own = (int(kib) << 10 for kib in reply.last_line.split())
            raise DiskFullError(describe_shortfall(f"{self.name}:{outputs}", lacking, own))
        if reply.code:
            raise WorkerError(f"`{function}` failed for the job {job} on {self.name}: {reply.last_line}")
        return reply.output
