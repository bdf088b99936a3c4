"""What the `ssh` kind adds to its base: hosts as machines, with their GPUs."""

import asyncio
from collections.abc import Sequence
from typing import Any

from tunery_workers.gpus import gpus_problem
from tunery_workers.interface import Job, Machine, SettingsError, WorkerContext
from tunery_workers.shell.event_loop import spawn
from tunery_workers.shell.poller import combine_errors
from tunery_workers.shell.worker import ShellWorker, slow
from tunery_workers.ssh.host import SshHost
from tunery_workers.ssh.settings import SshSettings

VERIFY_WAIT_SECONDS = 5.0


class SshWorker(ShellWorker[SshSettings, SshHost]):
    """Runs jobs as processes on a list of hosts."""

    settings_type = SshSettings

    def __init__(self, settings: SshSettings, context: WorkerContext) -> None:
        super().__init__(settings, context, [SshHost(entry, settings, context) for entry in settings.hosts])

    def render(self, job: Job) -> dict[str, Any]:
        return {"name": job.name, "hosts": [job.machine] if job.machine else list(self._hosts), **super().render(job)}

    def verify(self, job: Job) -> None:
        super().verify(job)
        self._loop.call(self._verify())

    def machines(self, group: str = "") -> Sequence[Machine]:
        return [host.probe.machine() for host in self._hosts.values()]

    def is_away(self, machine: str) -> str:
        # The jobs of a host that has left the settings count as lost, or they would be waited for for ever.
        return self._poller.away.get(machine, "")

    def output_location(self, outputs: str, machine: str = "") -> str:
        if machine and machine not in self._hosts:
            return f"{machine}:{self.output_dir(outputs)}"
        if not machine and len(self._hosts) > 1:
            return self.output_dir(outputs)
        host = self._host(machine)
        return f"{host.entry.bracketed}:{self._output_path(host.connection.home or '~', outputs)}"

    def machines_share_outputs(self) -> bool:
        return self.settings.shared_folder

    def image_of(self, job: Job) -> str:
        return ""

    async def _verify(self) -> None:
        for host in self._hosts.values():
            host.connection.end_pause()
        attempts = {host: spawn(host.discover()) for host in self._hosts.values()}
        await asyncio.wait(attempts.values(), timeout=VERIFY_WAIT_SECONDS)
        if wrong := [each for each in self.machines() if each.gpus_problem and each.gpus is not None]:
            raise SettingsError(gpus_problem(wrong))
        errors = [error for host, attempt in attempts.items() if (error := _discovery_error(host, attempt))]
        if len(errors) == len(attempts):
            raise combine_errors(errors)


def _discovery_error(host: SshHost, attempt: asyncio.Task[None]) -> BaseException | None:
    """A host that has let the manager in is well, even while its GPUs are still being looked for."""
    if attempt.done():
        return attempt.exception()
    return None if host.connection.is_up else slow(host)
