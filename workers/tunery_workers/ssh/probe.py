"""What a person who logs in to a host finds there: a PATH, and GPUs."""

import asyncio
import re
import shlex

from tunery_workers import gpus
from tunery_workers.interface import Machine, WorkerError
from tunery_workers.shell.connection import HostConnection
from tunery_workers.shell.event_loop import spawn
from tunery_workers.ssh.settings import HostSettings, SshSettings

_NAMES = ("PATH", *gpus.VARIABLES)
_PRINT_VARIABLES = "echo; " + "; ".join(f'echo "${{{name}+tunery {name}=${name}}}"' for name in _NAMES)
# sshd reads no profile for a command. The line goes to the input, since tcsh takes no other option beside -l.
_PRINT_LOGIN_VARIABLES = (
    f"""{_PRINT_VARIABLES}; echo {shlex.quote(f"exec sh -c '{_PRINT_VARIABLES}'")} | "${{SHELL:-sh}}" -l 2>/dev/null"""
)


class HostProbe:
    """Asks once a login, and apart from polls: a profile or nvidia-smi may be slow, or hang."""

    def __init__(self, host: HostSettings, settings: SshSettings, connection: HostConnection) -> None:
        self._host, self._settings, self._connection = host, settings, connection
        self.gpus = gpus.GpuDiscovery(host.gpus)
        self._probed_login = 0
        self._variables: asyncio.Task[dict[str, str]] | None = None
        self._discovery: asyncio.Task[None] | None = None

    def machine(self) -> Machine:
        host, found = self._host, self.gpus.gpus
        slots = host.slots or max(len(found or host.gpus or ()) * host.trials_per_gpu, 1)
        return Machine(
            name=host.name, slots=slots, gpus=found, trials_per_gpu=host.trials_per_gpu, gpus_problem=self.gpus.problem
        )

    def refresh(self) -> asyncio.Task[dict[str, str]]:
        """Begins whatever is due. Returns the task that finds the variables."""
        if not self._variables or self._probed_login != self._connection.logins:
            self._probed_login = self._connection.logins
            self._variables = spawn(self._find_variables())
            self._discover(self._variables)
        elif self.gpus.is_due:
            self._discover(self._variables)
        return self._variables

    async def verify(self) -> None:
        """Asks at once if the GPUs are not known, and waits for the answer."""
        variables = self.refresh()
        if self.gpus.is_unsettled:
            self._discover(variables)
        assert self._discovery
        await asyncio.shield(self._discovery)

    async def wait(self, seconds: float) -> None:
        """For an answer that is on its way."""
        if self._discovery:
            await asyncio.wait([self._discovery], timeout=seconds)

    def _discover(self, variables: asyncio.Task[dict[str, str]]) -> None:
        if not self._discovery or self._discovery.done():
            self._discovery = spawn(self._find_gpus(variables))

    async def _find_variables(self) -> dict[str, str]:
        try:
            return {**await login_variables(self._connection, self._settings.timeout), **self._settings.env}
        except WorkerError as error:
            self._probed_login = 0
            raise WorkerError(
                f"cannot read the login PATH: {error}; check that its profile waits for nothing"
            ) from None

    async def _find_gpus(self, variables: asyncio.Task[dict[str, str]]) -> None:
        found = await variables
        if self._host.gpus == ():
            return
        try:
            # No time-out here: the query has its own, and giving up on one that hangs would leave it a session.
            reply = await self._connection.run_in_new_session(self.gpus.begin(found.get("PATH")))
        except WorkerError as error:
            self.gpus.fail(str(error))
        else:
            self.gpus.end(reply.text, found)


async def login_variables(connection: HostConnection, timeout: float) -> dict[str, str]:
    """PATH, and those of the GPUs' variables that are set."""
    output = (await connection.run_in_new_session(_PRINT_LOGIN_VARIABLES, timeout=timeout)).output.decode(
        errors="surrogateescape"
    )
    found = re.findall(rf"(?m)^tunery ({'|'.join(_NAMES)})=(.*)$", output)
    folders = [folder for name, value in reversed(found) if name == "PATH" for folder in value.split(":")]
    return {**dict(found), "PATH": ":".join(dict.fromkeys(folders))} if folders else {}
