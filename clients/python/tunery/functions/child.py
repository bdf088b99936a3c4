"""One child process of `optimize`, as its parent holds it: how it starts, what it prints, and how it ends."""

import codecs
import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from multiprocessing import Pipe
from typing import IO

from tunery.functions.process_main import Reply, Setup, Task

READ_BYTES = 1 << 16
MOST_READS = 16
"""At one time, so that a process which prints without end holds up no other."""

_MAIN = "from tunery.functions.process_main import main; main()"
# Its standard input ends when the parent dies, however that happens. A thread in the child would need the GIL.
_WATCHDOG = 'read -r _; kill -s KILL -- "-$1"; rm -f -- "$2"'


class OutputRelay:
    """Passes a child's output to `sys.stdout` or `sys.stderr`, which a notebook shows, in whole lines."""

    def __init__(self, pipe: IO[bytes], stream: str) -> None:
        self._pipe = pipe
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._rest = ""
        self.is_open = True
        os.set_blocking(pipe.fileno(), False)

    def fileno(self) -> int:
        return self._pipe.fileno()

    def pass_on(self, *, is_last: bool = False) -> None:
        """With `is_last`, also a line that has no end yet."""
        with suppress(BlockingIOError):
            for _ in range(MOST_READS):
                if not (data := os.read(self.fileno(), READ_BYTES)):
                    self.is_open = False
                    break
                self._rest += self._decoder.decode(data)
        if is_last and self._rest and not self._rest.endswith("\n"):
            self._rest += "\n"
        # A progress bar starts each frame with a carriage return.
        end = max(self._rest.rfind("\n") + 1, self._rest.rfind("\r"))
        text, self._rest = self._rest[:end], self._rest[end:]
        if text and (stream := getattr(sys, self._stream)):
            encoding = getattr(stream, "encoding", None) or "utf-8"
            stream.write(text.encode(encoding, "replace").decode(encoding))


class Child:
    """A new Python, never a fork: gRPC, OpenMP and CUDA do not survive one, and the user's script is not run again."""

    def __init__(self, setup: Setup, function_file: str, environment: Mapping[str, str]) -> None:
        self.channel, theirs = Pipe()
        self.has_loaded = False
        with theirs:
            self._process = subprocess.Popen(
                # With -P, a user's own `random.py` in the working directory does not shadow the standard one.
                [sys.executable, "-P", "-u", "-c", _MAIN, str(theirs.fileno()), function_file],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=(theirs.fileno(),),
                env={**environment, "PYTHONIOENCODING": "utf-8:backslashreplace"},
                # Ctrl-C is for the parent. And all that the function starts can then be ended together.
                start_new_session=True,
            )
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "tunery-watchdog", str(self._process.pid), function_file],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._process.stdout
        assert self._process.stderr
        self.outputs = [OutputRelay(self._process.stdout, "stdout"), OutputRelay(self._process.stderr, "stderr")]
        self.send(setup)

    @property
    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def send(self, message: Setup | Task) -> None:
        with suppress(ConnectionError):  # It has died, which `has_exited` will show.
            self.channel.send(message)

    def receive(self) -> Reply | None:
        """Does not wait."""
        try:
            return self.channel.recv() if not self.channel.closed and self.channel.poll() else None
        except (EOFError, OSError):
            self.channel.close()
            return None

    def pass_output_on(self, *, is_last: bool = False) -> None:
        for output in self.outputs:
            output.pass_on(is_last=is_last)

    def ask_to_exit(self, *, is_busy: bool) -> None:
        """A busy one gets `KeyboardInterrupt`, so that the function's `finally` blocks run."""
        self.channel.close()
        if not self.has_loaded:
            self._process.kill()
        elif is_busy:
            self._process.send_signal(signal.SIGINT)

    def kill(self) -> None:
        """Also whatever the function has left running."""
        # macOS refuses a group that holds only zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._watchdog.kill()
        with ExitStack() as parts:  # Each closes its pipes, and waits.
            for part in (self._process, self._watchdog):
                parts.enter_context(part)
            self.channel.close()

    def describe_exit(self) -> str:
        code = self._process.returncode
        if code >= 0:
            return f"its process exited with code {code}"
        name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
        return f"its process was killed by {name}" + " (out of memory?)" * (name == "SIGKILL")
