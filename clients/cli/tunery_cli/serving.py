"""The commands that a service is made of."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

import tunery
from tunery.addresses import DEFAULT_PORT, Address
from tunery.durations import parse_duration
from tunery.errors import InvalidArgumentError, UnavailableError
from tunery.home import TOKEN_FILE, home
from tunery.quiet import quieten_grpc
from tunery_cli.options import config_option
from tunery_cli.terminal import note, say

T = TypeVar("T")

address_option = click.option(
    "--address",
    metavar="HOST:PORT",
    envvar="TUNERY_ADDRESS",
    default=f"127.0.0.1:{DEFAULT_PORT}",
    help=f"The manager.  [default: TUNERY_ADDRESS, or 127.0.0.1:{DEFAULT_PORT}]",
)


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
@click.option("--wait", metavar="DURATION", default="0s", help="How long to wait for a database that is not up yet.")
def serve(listen: str, db: str | None, config: str | None, no_auth: bool, insecure: bool, wait: str) -> None:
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
    deadline = time.monotonic() + parse_duration(wait, "--wait")
    stopping = become_a_service()
    from tunery_server.config import load_config
    from tunery_server.manager import Manager

    start = partial(
        Manager,
        home=home(),
        config=load_config(Path(config).expanduser() if config else None, home()),
        listen=[address],
        database=db,
        auth=not no_auth,
        extra_token=os.environ.get("TUNERY_TOKEN", "").strip(),
    )
    with _once_available(start, deadline, stopping) as manager:
        say(f"listening on {manager.address}")
        say(f"database: {manager.database.name}")
        say("no token is needed" if no_auth else f"token: in {home() / TOKEN_FILE}")
        # With no time-out, the wait would miss a signal that another thread received.
        while not stopping.wait(0.2):
            pass
    say("stopped")


@click.command()
@address_option
@click.option("--kubeconfig", metavar="FILE", help="[default: KUBECONFIG, this Pod's own, or ~/.kube/config]")
@click.option("--context", metavar="NAME", help="The kubeconfig's context.")
@click.option("--namespace", "namespaces", metavar="NAME", multiple=True, help="May be repeated.  [default: all]")
@click.option("--cluster", metavar="NAME", default="kubernetes", help="Tells apart clusters that share a manager.")
def controller(
    address: str, kubeconfig: str | None, context: str | None, namespaces: tuple[str, ...], cluster: str
) -> None:
    """Run a cluster's StudyJobs on a manager."""
    stopping = become_a_service()
    try:
        import tunery_controller
    except ModuleNotFoundError as error:
        raise InvalidArgumentError(
            f"the controller needs the module `{error.name}`; install it with: pip install 'tunery[kubernetes]'"
        ) from None
    logging.getLogger(tunery_controller.__name__).setLevel(logging.INFO)
    logging.getLogger("tunery").setLevel(logging.ERROR)  # The controller logs a study's warnings with its name.
    say(f"running the StudyJobs of {', '.join(namespaces) or 'all namespaces'} on {Address.parse(address)}")
    tunery_controller.run(address, kubeconfig, context, namespaces, cluster, stopping)
    say("stopped")


@click.command()
@address_option
def health(address: str) -> None:
    """Exit 0 if a manager answers. It needs no token."""
    quieten_grpc()
    with tunery.connect(address, patience=0):
        say("serving")


def _once_available(start: Callable[[], T], deadline: float, stopping: threading.Event) -> T:
    said = ""
    while True:
        try:
            return start()
        except UnavailableError as error:
            if time.monotonic() < deadline and str(error) != said:
                note(f"waiting: {(said := str(error))}")
            if time.monotonic() >= deadline or stopping.wait(1):
                raise


def become_a_service() -> threading.Event:
    """Returns what SIGTERM and Ctrl-C set."""
    stopping = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: stopping.set())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    quieten_grpc()
    return stopping
