"""Runs sh on a connection. The login shell sees only a fixed line that every shell reads alike; the rest is stdin."""

import asyncio
import contextlib
import uuid
from typing import IO, NamedTuple, Self

from tunery_workers.shell.login import Login, last_line, shell_ended
from tunery_workers.shell.process import READ_BYTES, SSH_FAILED, ShellProcess


class Reply(NamedTuple):
    code: int | None
    output: bytes

    @property
    def text(self) -> str:
        return self.output.decode(errors="replace")

    @property
    def last_line(self) -> str:
        return last_line(self.output) or f"exit code {self.code}"


class Shell:
    """One sh that stays, so that a poll pays for no login shell. It takes one command at a time."""

    def __init__(self, process: ShellProcess) -> None:
        self._process = process

    @classmethod
    async def open(cls, login: Login, command: str, definitions: str) -> Self:
        process = await login.open(command)
        process.stdin.write(encode(f"exec 2>&1\n{definitions}\n"))
        return cls(process)

    async def run(self, script: str) -> Reply:
        """The parentheses keep a script that is cut off from running at all.

        The marks keep out what something that a start-up file left running prints between commands. The colon
        keeps an output that starts with a dot from looking like the end.
        """
        mark = uuid.uuid4().hex
        self._process.stdin.write(encode(f'printf {mark}:; ({script}\n) </dev/null 2>&1; echo "{mark}$?{mark}."\n'))
        ending, received, data = encode(f"{mark}."), bytearray(), b""
        while ending not in received[-len(data) - len(ending) :]:
            if not (data := await self._process.stdout.read(READ_BYTES)):
                # Only sh's own words. The reply may hold a job's log, and so a secret.
                raise shell_ended(bytes(received).partition(encode(mark))[0])
            received += data
        _, output, code, _ = bytes(received).split(encode(mark))
        return Reply(int(code), output[1:])


async def run_once(login: Login, line: str, data: IO[bytes] | None = None) -> Reply:
    """Runs one line in a session of its own, with `data` as its input. Unlike sh itself, `read` never reads ahead."""
    async with login.session("""exec sh -c 'while read -r line; do eval "$line"; done'""") as process:
        output = asyncio.create_task(process.stdout.read())
        try:
            # If it takes no more input it has failed, and its output says why.
            with contextlib.suppress(ConnectionError):
                process.stdin.write(encode(f"exec 2>&1; {line}; exit\n"))
                while data and (piece := data.read(READ_BYTES)):
                    process.stdin.write(piece)
                    await process.stdin.drain()
                process.stdin.write_eof()
            await output
            code = await process.wait()
            return Reply(None if code == SSH_FAILED or code < 0 else code, output.result())
        finally:
            output.cancel()


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
