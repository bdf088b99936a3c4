"""A host on which jobs start at once."""

import urllib.parse
from functools import partial

from tunery_workers import parents
from tunery_workers.interface import Job, JobStatus, WorkerContext
from tunery_workers.shell import launch, status
from tunery_workers.shell.connection import HostConnection
from tunery_workers.shell.host import Host
from tunery_workers.shell.ssh_login import SshLogin
from tunery_workers.ssh.probe import HostProbe
from tunery_workers.ssh.settings import HostSettings, SshSettings


class SshHost(Host):
    def __init__(self, entry: HostSettings, settings: SshSettings, context: WorkerContext) -> None:
        connection = HostConnection(entry.name, partial(SshLogin, entry, settings), settings.timeout)
        # Hosts often share their home folders, and each can vouch only for its own processes.
        super().__init__(connection, settings, context, urllib.parse.quote(entry.name, safe=""))
        self.entry = entry
        self.probe = HostProbe(entry, settings, connection)

    async def discover(self) -> None:
        await self.connection.run(":")
        await self.probe.verify()

    async def poll(self) -> None:
        await super().poll()
        self.probe.refresh()

    async def await_machine(self, seconds: float) -> None:
        await self.probe.wait(seconds)

    async def start(self, job: Job, directory: str, secrets: dict[str, str]) -> None:
        root = await self.root()
        found = await self.probe.refresh()
        variables = {**found, **job.env, **self.probe.gpus.variables(job.gpus), **secrets, **job.private_env}
        copy = parents.copy_command(job, lambda key: f"{root}/outputs/{key}")
        guard = await self.masks.guard(job.name, f"{await self._folder()}/{job.name}/masks", secrets, found)
        directory = launch.from_home(self.connection.home, directory)
        script = launch.script(job, directory, variables, copy, first=guard.text())
        outputs = f"{root}/outputs/{job.outputs}"
        reply = await self._run("start", job.name, *launch.limits(job, self._settings), outputs, script)
        self._check(reply, "start", job.name, outputs)
        self._note_started(job.name, status.STARTING)

    def _statuses(self, listing: str) -> dict[str, JobStatus]:
        return status.parse(listing)
