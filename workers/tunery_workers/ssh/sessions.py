"""Runs sh on a connection. The login shell sees only a fixed line that every shell reads alike; the rest is stdin."""

import asyncio
import uuid
from typing import IO, NamedTuple, Self

import asyncssh

# For a start-up file that asks a question.
_SPARE_LINES = b"\n" * 4


class Reply(NamedTuple):
    code: int | None
    output: bytes

    @property
    def last_line(self) -> str:
        return self.output.decode(errors="replace").strip().rpartition("\n")[2][:300] or f"exit code {self.code}"


class Shell:
    """One sh that stays, so that a poll pays for no login shell. It takes one command at a time."""

    def __init__(self, process: asyncssh.SSHClientProcess[bytes]) -> None:
        self._process = process

    @classmethod
    async def open(cls, connection: asyncssh.SSHClientConnection, definitions: str) -> Self:
        process = await _start(connection, "exec sh")
        process.stdin.write(encode(definitions + "\n"))
        await (shell := cls(process)).run(":")  # Takes away what the start-up files printed.
        return shell

    async def run(self, script: str) -> Reply:
        """The parentheses keep a script that is cut off from running at all."""
        mark = uuid.uuid4().hex
        self._process.stdin.write(encode(f'({script}\n) </dev/null 2>&1; echo "{mark}$?{mark}"\n'))
        received = bytearray()
        while not received.endswith(encode(f"{mark}\n")):
            if not (data := await self._process.stdout.read(1 << 18)):
                raise ConnectionError(f"its shell ended ({Reply(self._process.returncode, bytes(received)).last_line})")
            received += data
        output, code, _ = bytes(received).rsplit(encode(mark), 2)
        return Reply(int(code), output)


async def run_once(connection: asyncssh.SSHClientConnection, line: str, data: IO[bytes] | None = None) -> Reply:
    """Runs one line in a session of its own, with `data` as its input. Unlike sh itself, `read` never reads ahead."""
    process = await _start(connection, """exec sh -c 'while read -r line; do eval "$line"; done'""")
    output = asyncio.create_task(process.stdout.read())
    try:
        try:
            process.stdin.write(encode(f"{line}; exit\n"))
            while data and (piece := data.read(1 << 18)):
                process.stdin.write(piece)
                await process.stdin.drain()
            process.stdin.write_eof()
        except BrokenPipeError:  # It has failed, and its output says why.
            pass
        await output
        await process.wait_closed()
        return Reply(process.returncode, output.result())
    finally:
        output.cancel()
        process.close()


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


async def _start(connection: asyncssh.SSHClientConnection, command: str) -> asyncssh.SSHClientProcess[bytes]:
    process: asyncssh.SSHClientProcess[bytes] = await connection.create_process(
        command, encoding=None, request_pty=False, stderr=asyncssh.STDOUT
    )
    process.stdin.write(_SPARE_LINES)
    return process
