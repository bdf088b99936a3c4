"""Where a connection finds its manager: one that is served at an address, or one started as a child of this process."""

import json
import os
import subprocess
import sys
import weakref
from collections.abc import Sequence
from contextlib import suppress

from tunery.errors import InvalidArgumentError, TuneryError, UnavailableError, error_of
from tunery.home import TOKEN_FILE, home
from tunery.transport.addresses import Address
from tunery.transport.tls import Credentials

STOP_SECONDS = 10


class ManagerEndpoint:
    """A served manager, and the `others` that share its database. `address` is the one in use."""

    others: tuple[Address, ...] = ()
    tls = Credentials()

    def __init__(
        self, address: Address, token: str | None, others: Sequence[Address] = (), tls: Credentials | None = None
    ) -> None:
        self.address, self.others = address, tuple(others)
        self._token = token
        if tls or any(each.tls for each in (address, *others)):
            self.tls = tls or Credentials.of_client()

    def token(self) -> str:
        """The token file is shown to no other host. It is read late, since a new manager may still be making it."""
        token = self._token or os.environ.get("TUNERY_TOKEN", "")
        if not token and all(address.is_loopback for address in (self.address, *self.others)):
            with suppress(OSError):
                token = (home() / TOKEN_FILE).read_text(encoding="utf-8-sig", errors="replace")
        token = token.strip()
        if not (token.isascii() and token.isprintable()):
            raise InvalidArgumentError("the token has a line break or a character that is not ASCII; copy it again")
        return token

    def recover(self) -> None:
        """Called when the manager at `address` does not answer."""
        if self.others:
            self.address, self.others = self.others[0], (*self.others[1:], self.address)

    def close(self) -> None:
        """Called when the client is done."""


class EmbeddedEndpoint(ManagerEndpoint):
    """A child process, which ends when this one does."""

    def __init__(self, config: str | os.PathLike[str] | None) -> None:
        self._arguments = [] if config is None else [os.path.abspath(os.path.expanduser(config))]
        self._home = home()
        self._process: subprocess.Popen[bytes] | None = None
        self._start()

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_process": None, "_stop": None}

    def recover(self) -> None:
        """A copy in another process starts a manager of its own: any number may share the database."""
        if self._process is None or self._owner != os.getpid() or self._process.poll() is not None:
            self._start()

    def close(self) -> None:
        if self._process:
            self._stop()

    def _start(self) -> None:
        self._owner = os.getpid()
        process = subprocess.Popen(
            # With -P, a user's own `random.py` in the working directory does not shadow the standard one.
            [sys.executable, "-P", "-m", "tunery_server.embedded", str(self._owner), *self._arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"TUNERY_HOME": str(self._home)},
            # Ctrl-C is for this process, which still needs the manager to stop its trials.
            start_new_session=True,
        )
        self._process, self.pid = process, process.pid
        self._stop = weakref.finalize(self, _stop, process, self._owner)
        assert process.stdout is not None
        try:
            answer = next((json.loads(line) for line in process.stdout if line.startswith(b'{"')), None)
            if answer is None:
                raise UnavailableError(f"the embedded manager did not start (exit code {process.wait()})")
            if "error" in answer:
                raise error_of(answer["code"])(answer["error"])
        except (TuneryError, KeyboardInterrupt):
            self._stop()
            raise
        self.address, self._token = Address.parse(answer["address"]), answer["token"]


def _stop(process: subprocess.Popen[bytes], owner: int) -> None:
    """It is killed once it has been silent for a while."""
    assert process.stdin is not None
    assert process.stdout is not None
    process.stdin.close()
    with process.stdout as output:
        if owner != os.getpid():
            return
        process.terminate()
        os.set_blocking(output.fileno(), False)
        while process.poll() is None:
            try:
                process.wait(STOP_SECONDS)
            except subprocess.TimeoutExpired:
                if not output.read():
                    process.kill()
