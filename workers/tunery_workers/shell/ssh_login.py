"""Logs in with OpenSSH's own `ssh`, so that a config file, a key or an agent that works there works here."""

import asyncio
import contextlib
import re
import uuid
from collections.abc import Sequence

from tunery_workers.interface import SettingsError, WorkerError
from tunery_workers.shell.login import Login, shell_ended
from tunery_workers.shell.process import READ_BYTES, SSH_FAILED, ShellProcess, run
from tunery_workers.shell.settings import Destination, ShellSettings, destination
from tunery_workers.shell.ssh_config import ConfigFolder, destination_arguments
from tunery_workers.shell.ssh_errors import Hop, LoginRefusedError, login_error, summary

MAX_JUMPS = 8
# For a start-up file that asks a question.
_SPARE_LINES = "\n" * 4
# What a config file may set up for a person's sessions. Each is passed only to an ssh that knows it.
_PLAIN_SESSION = {
    "clearallforwardings": "yes",
    "remotecommand": "none",
    "sessiontype": "default",
    "stdinnull": "no",
    "forkafterauthentication": "no",
    "channeltimeout": "none",
}


class SshLogin(Login):
    """One connection. Its first session makes it, and later ones share it through its control socket.

    That session reads from the manager, so the connection does not outlive a manager that is killed. Files are read
    anew for each login, so a mended one needs no restart.
    """

    def __init__(self, host: Destination, settings: ShellSettings) -> None:
        super().__init__()
        self._host, self._settings = host, settings
        self._folder: ConfigFolder | None = None
        self._hops: list[Hop] = []
        self._destination: list[str] = []
        self._is_borrowed = False

    async def open(self, command: str) -> ShellProcess:
        self._folder = await asyncio.to_thread(ConfigFolder, self._host, self._settings)
        self._destination = await asyncio.to_thread(destination_arguments, self._host)
        await self._resolve(self._host, self._destination, is_first_hop=True, depth=0)
        try:
            return await self._start(command, "-M")
        except LoginRefusedError:
            # The user may have a connection open, for which they typed a password or a one-time code.
            if "controlpath" not in self._hops[0].options or (await self._ask("-O", "check", *self._destination))[0]:
                raise
        self._is_borrowed = True
        return await self._start(command)

    async def _open_another(self, command: str) -> ShellProcess:
        if self._folder is None:
            raise ConnectionError("it was cut off")
        if not self._folder.config.exists():  # Old temporary files get cleaned away. ssh then logs in again.
            self._folder = ConfigFolder(self._host, self._settings)
        return await self._start(command)

    def close(self) -> None:
        super().close()
        if self._folder:
            self._folder.remove()
        self._folder = None

    async def _ask(self, *arguments: str) -> tuple[int, str, str]:
        assert self._folder
        code, output, errors = await run("-F", str(self._folder.config), *arguments)
        return code, output, self._folder.with_real_paths(errors)

    async def _resolve(self, entry: Destination, arguments: Sequence[str], is_first_hop: bool, depth: int) -> None:
        """Follows ProxyJump before ssh does, which would start processes without end if it led in a circle."""
        code, output, errors = await self._ask("-G", *arguments)
        if code and "Could not resolve" in errors:
            raise WorkerError(f"cannot reach {entry.name}: {summary(errors)}")
        if code:
            raise SettingsError(f"mend the ssh config of {entry.name}: {errors.strip().splitlines()[0]}")
        options = dict(re.findall(r"(?m)^(\w+) (.*)$", output))
        self._hops.append(Hop(entry, options))
        if not is_first_hop or "proxyjump" not in options:
            return
        if depth >= MAX_JUMPS:
            raise SettingsError(f"the ProxyJump of {self._host.name} leads in a circle; mend the ssh config file")
        tokens = {"%h": options["hostname"], "%n": entry.host, "%p": options["port"], "%r": options["user"]}
        for index, hop in enumerate(options["proxyjump"].split(",")):
            with contextlib.suppress(ValueError):
                jump = Destination(**destination(re.sub("%.", lambda token: tokens.get(token[0], "%"), hop)))
                # Only the first of a list is reached through jump hosts of its own.
                await self._resolve(jump, destination_arguments(jump), index == 0, depth + 1)

    async def _start(self, command: str, *options: str) -> ShellProcess:
        """Returns once `command`, which must run the lines of its input, has taken over from the start-up files.

        What they printed serves only to say why a login failed. Their standard error never joins the output: sshd keeps
        no order between the two streams, so a warning could arrive in the middle of a reply.
        """
        assert self._folder
        arguments = ["-F", str(self._folder.config), *options]
        arguments += [] if self._is_borrowed else ["-S", str(self._folder.socket)]
        arguments += [f"-o{name}={value}" for name, value in _PLAIN_SESSION.items() if name in self._hops[0].options]
        process = await ShellProcess.start(["ssh", *arguments, *self._destination, command])
        self._processes.add(process)
        try:
            if self._folder is None:
                raise ConnectionError("it was cut off")
            mark, printed = uuid.uuid4().hex, b""
            process.stdin.write(f"{_SPARE_LINES}printf {mark}\n".encode())
            while mark.encode() not in printed:
                if not (data := await process.stdout.read(READ_BYTES)):
                    raise await self._failure(process, printed)
                printed = printed[-1000:] + data
        except BaseException:
            self._end(process)
            raise
        return process

    async def _failure(self, process: ShellProcess, printed: bytes) -> Exception:
        code, errors = await process.wait(), await process.errors()
        if code == SSH_FAILED and not printed:
            return login_error(errors, self._hops, self._settings)
        return shell_ended(printed, errors.encode())
