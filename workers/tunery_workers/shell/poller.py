"""Polls all hosts at once, and does not wait for a slow one while another answers."""

import asyncio
from collections.abc import Callable, Collection, Sequence

from tunery_workers.interface import JobStatus, SettingsError, WorkerError
from tunery_workers.shell.event_loop import spawn
from tunery_workers.shell.host import Host

STRAGGLER_SECONDS = 0.25
"""Seconds that a poll waits for the other hosts once one has answered. A later answer serves the next poll."""
FIRST_PROBE_SECONDS = 2.0
"""How long the first poll waits for the hosts' GPUs, so that a manager that has just started can list them."""


class HostPoller:
    def __init__(self, hosts: Sequence[Host], notify: Callable[[], None]) -> None:
        self._hosts, self._notify = hosts, notify
        self._polls: dict[Host, asyncio.Task[None]] = {}
        self._answered: set[Host] = set()
        self._errors: dict[Host, WorkerError] = {}
        self._late: set[Host] = set()
        self._is_first_poll = True
        self.away = {host.name: f"{host.name} has not been reached yet" for host in hosts}

    def is_overdue(self, host: Host) -> bool:
        """Whether it has failed, or still owes the answer to an earlier poll."""
        is_silent = host in self._late and bool(self.away[host.name]) and host not in self._answered
        return host in self._errors or is_silent

    async def poll(self) -> dict[str, JobStatus]:
        for host in self._hosts:
            if host not in self._polls or self._polls[host].done():
                self._polls[host] = spawn(self._poll_host(host))
        while not self._answered and self._pending(but=self._errors):
            await asyncio.wait(self._pending(), return_when=asyncio.FIRST_COMPLETED)
        if prompt := self._pending(but={*self._errors, *self._late}):
            await asyncio.wait(prompt, timeout=STRAGGLER_SECONDS)
        if self._is_first_poll:
            self._is_first_poll = False
            await asyncio.gather(*(host.await_machine(FIRST_PROBE_SECONDS) for host in self._answered))
        self._late |= {host for host, poll in self._polls.items() if not poll.done()}
        seen, self._answered = self._answered, set()
        self.away = {host.name: "" if host in seen else str(self.problem(host)) for host in self._hosts}
        if not seen:
            raise combine_errors([self.problem(host) for host in self._hosts])
        return {name: status for host in seen for name, status in host.jobs.items()}

    def _pending(self, but: Collection[Host] = ()) -> list[asyncio.Task[None]]:
        return [poll for host, poll in self._polls.items() if host not in but and not poll.done()]

    async def _poll_host(self, host: Host) -> None:
        began = asyncio.get_running_loop().time()
        try:
            await host.poll()
        except WorkerError as error:
            self._errors[host] = error
            self._answered.discard(host)
            return
        self._errors.pop(host, None)
        self._answered.add(host)
        if host in self._late and self.away[host.name]:
            self._notify()
        if asyncio.get_running_loop().time() - began < STRAGGLER_SECONDS:
            self._late.discard(host)

    def problem(self, host: Host) -> WorkerError:
        return self._errors.get(host) or WorkerError(f"{host.name} is slow to answer")


def combine_errors(errors: Sequence[BaseException]) -> WorkerError:
    """The settings are to blame only where they are for every host."""
    kind = SettingsError if all(isinstance(error, SettingsError) for error in errors) else WorkerError
    more = f". {len(errors) - 3} more hosts failed" if len(errors) > 3 else ""
    return kind(". ".join(map(str, errors[:3])) + more)
