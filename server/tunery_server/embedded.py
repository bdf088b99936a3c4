"""The manager that a client starts as its child: `python -m tunery_server.embedded PARENT_PID [CONFIG]`.

It answers with one JSON line, its address and token or an error, and ends when its parent does. Further lines say
that it has work to finish first.
"""

import atexit
import gc
import json
import logging
import os
import select
import signal
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

from tunery.errors import TuneryError
from tunery.home import home
from tunery.startup import importing
from tunery.transport.addresses import Address
from tunery.transport.grpc_log import quieten_grpc

PORT_FILE = "embedded-port"
HTTP_PORT_FILE = "embedded-http-port"


def main() -> None:
    to_parent = os.dup(1)
    os.dup2(2, 1)  # A plug-in may print.
    with importing():
        from tunery_server.config import load_config
        from tunery_server.manager import Manager

    atexit.register(gc.freeze)  # The parent waits for its end, and Python's last collection is slow.
    parent, config_file = int(sys.argv[1]), Path(sys.argv[2]) if sys.argv[2:] else None
    quieten_grpc()
    logging.basicConfig(format="tunery: %(message)s")
    # Raising from the handler would cut short a stop that has already begun.
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    # Jobs that outlive a manager still hold its address, and open pages that of its dashboard. So the next one takes
    # the same ports where it can.
    http_port = _stored_port(HTTP_PORT_FILE) or _free_port()
    listen, http = _preferring(_stored_port(PORT_FILE)), _preferring(http_port)
    try:
        config = load_config(config_file, home())
        manager = Manager(home=home(), config=config, listen=listen, http=http, embedded=True)
    except TuneryError as error:
        _answer(to_parent, {"code": error.code, "error": str(error)})
        return
    with manager:
        for name, port in (PORT_FILE, manager.address.port), (HTTP_PORT_FILE, http_port):
            # On a full disk the manager still starts.
            with suppress(OSError):
                if not _stored_port(name):
                    (home() / name).write_text(str(port))
        _answer(to_parent, {"address": str(manager.address), "token": manager.token})
        # A forked copy of the parent keeps the pipe open, so its end alone would not show the parent's.
        while not stopping.is_set() and os.getppid() == parent and not select.select([sys.stdin], [], [], 0.2)[0]:
            pass
        manager.finish_sending(lambda: _answer(to_parent, {"busy": "sending"}))


def _stored_port(name: str) -> int:
    """0 for none."""
    with suppress(OSError, ValueError):
        if 0 < (port := int((home() / name).read_text())) < 65536:
            return port
    return 0


def _free_port() -> int:
    """HTTP is opened only on demand, but its port is chosen at once, to be stored."""
    with suppress(OSError), socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])
    return 0


def _preferring(port: int) -> list[Address]:
    return [Address("127.0.0.1", each) for each in dict.fromkeys((port, 0))]


def _answer(pipe: int, answer: dict[str, str]) -> None:
    with suppress(BrokenPipeError):
        os.write(pipe, json.dumps(answer).encode() + b"\n")


if __name__ == "__main__":
    main()
