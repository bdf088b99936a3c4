"""`tunery serve`."""

import logging
import os
import signal
import threading
from pathlib import Path

import click

from tunery.addresses import DEFAULT_PORT, Address
from tunery.errors import InvalidArgumentError
from tunery.home import TOKEN_FILE, home
from tunery.quiet import quieten_grpc
from tunery_cli.options import config_option
from tunery_cli.terminal import say


@click.command()
@click.option(
    "--listen",
    metavar="HOST:PORT",
    default=f"127.0.0.1:{DEFAULT_PORT}",
    show_default=True,
    help="Port 0 picks a free one.",
)
@click.option(
    "--db", metavar="URL", envvar="TUNERY_DB", help="The database.  [default: TUNERY_DB, or SQLite under TUNERY_HOME]"
)
@config_option
@click.option("--no-auth", is_flag=True, help="Ask for no token. For loopback only.")
@click.option("--insecure", is_flag=True, help="Listen beyond loopback, although nothing is encrypted.")
def serve(listen: str, db: str | None, config: str | None, no_auth: bool, insecure: bool) -> None:
    """Run a manager, for any number of clients.

    It drives every study whose workers it has. SIGTERM or Ctrl-C stops it; jobs carry on, for the next one to adopt.
    """
    address = Address.parse(listen)
    if not address.is_loopback and no_auth:
        raise InvalidArgumentError(f"--no-auth is for loopback only: on {address}, anyone could run commands here")
    if not address.is_loopback and not insecure:
        raise InvalidArgumentError(
            f"{address} is beyond loopback, and the token would travel unencrypted; "
            "pass --insecure on a network that you trust, or keep to loopback behind an SSH tunnel"
        )
    stopping = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: stopping.set())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    quieten_grpc()
    from tunery_server.config import load_config
    from tunery_server.manager import Manager

    with Manager(
        home=home(),
        config=load_config(Path(config).expanduser() if config else None, home()),
        listen=[address],
        database=db,
        auth=not no_auth,
        extra_token=os.environ.get("TUNERY_TOKEN", "").strip(),
    ) as manager:
        say(f"listening on {manager.address}")
        say(f"database: {manager.database.name}")
        say("no token is needed" if no_auth else f"token: in {home() / TOKEN_FILE}")
        # With no time-out, the wait would miss a signal that another thread received.
        while not stopping.wait(0.2):
            pass
    say("stopped")
