"""`tunery serve`."""

import os
import re
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

from tunery.errors import InvalidArgumentError, UnavailableError
from tunery.home import TOKEN_FILE, home
from tunery.startup import importing
from tunery.studyfile.durations import parse_duration
from tunery.transport.addresses import DEFAULT_PORT, Address, reachable_url
from tunery_cli.options import config_option, db_option
from tunery_cli.output.log_format import FORMATS, LEVELS, set_up
from tunery_cli.output.terminal import note, say
from tunery_cli.service import set_up_service

T = TypeVar("T")

STOP_SECONDS = 8.0
"""Less than the 10 s that Docker allows."""


@click.command()
@click.option(
    "--listen",
    metavar="HOST:PORT",
    default=f"127.0.0.1:{DEFAULT_PORT}",
    show_default=True,
    help="Port 0 picks a free one.",
)
@click.option(
    "--http",
    metavar="HOST:PORT|off",
    help="For the dashboard and the HTTP API.  [default: the port after that of --listen, or else a free one]",
)
@db_option
@config_option
@click.option("--no-auth", is_flag=True, help="Ask for no token. For loopback only.")
@click.option(
    "--tls-cert", metavar="FILE", help="Serve gRPC and HTTP over TLS, with this PEM certificate and its chain."
)
@click.option("--tls-key", metavar="FILE", help="The certificate's key.")
@click.option("--tls-ca", metavar="FILE", help="Its private authority's certificate, which jobs are given to trust.")
@click.option("--tls-client-ca", metavar="FILE", help="Also ask clients for a certificate that this one has signed.")
@click.option("--insecure", is_flag=True, help="Listen beyond loopback without TLS.")
@click.option("--wait", metavar="DURATION", default="0s", help="How long to wait for a database that is not up yet.")
@click.option(
    "--log-format",
    type=click.Choice(FORMATS, case_sensitive=False),
    default="text",
    show_default=True,
    help="Of the log, on standard error.",
)
@click.option(
    "--log-level",
    type=click.Choice(LEVELS, case_sensitive=False),
    default="info",
    show_default=True,
    help="The least that is logged.",
)
def serve(
    listen: str,
    http: str | None,
    db: str | None,
    config: str | None,
    no_auth: bool,
    tls_cert: str | None,
    tls_key: str | None,
    tls_ca: str | None,
    tls_client_ca: str | None,
    insecure: bool,
    wait: str,
    log_format: str,
    log_level: str,
) -> None:
    """Run a manager, for any number of clients.

    It drives every study whose workers it has. SIGTERM or Ctrl-C stops it; jobs carry on, for the next one to adopt.
    """
    address, tls_files = Address.parse(listen), (tls_cert, tls_key, tls_client_ca, tls_ca)
    http_choices = None if http is None else _http_addresses(http)
    for each in address, *(http_choices or ()):
        _check_exposure(each, no_auth, insecure, has_tls=any(tls_files))
    deadline = time.monotonic() + parse_duration(wait, "--wait")
    stopping = set_up_service()
    threading.Thread(target=_end_in_time, args=(stopping,), name="stop", daemon=True).start()
    start_logging = set_up(log_format, log_level)
    with importing():
        from tunery_server.api.tls import ServerTls
        from tunery_server.config import load_config
        from tunery_server.manager import Manager

    start = partial(
        Manager,
        home=home(),
        config=load_config(Path(config).expanduser() if config else None, home()),
        listen=[address],
        http=http_choices,
        open_http=True,
        database=db,
        auth=not no_auth,
        tls=ServerTls.read(*tls_files) if any(each is not None for each in tls_files) else None,
        extra_token=os.environ.get("TUNERY_TOKEN", "").strip(),
    )
    with _once_available(start, deadline, stopping) as manager:
        say(f"listening on {manager.address}")
        if http_choices != []:
            links = manager.dashboard.links()
            say(f"dashboard: {reachable_url(links.sign_in_url if sys.stdout.isatty() else links.url)}")
        say(f"database: {manager.database.name}")
        say("no token is needed" if no_auth else f"token: in {home() / TOKEN_FILE}")
        start_logging()
        # With no time-out, the wait would miss a signal that another thread received.
        while not stopping.wait(0.2):
            pass
    say("stopped")


def _end_in_time(stopping: threading.Event) -> None:
    """Ending at any point loses nothing. An orderly stop only hands the studies over sooner."""
    stopping.wait()
    time.sleep(STOP_SECONDS)
    with suppress(OSError):
        os.write(sys.stdout.fileno(), b"stopped, without waiting any longer for the database or a worker\n")
    os._exit(0)


def _http_addresses(text: str) -> list[Address]:
    if text.strip().lower() == "off":
        return []
    # Without its port, an address has that of gRPC.
    if not re.search(r":[0-9]+$", text.strip()):
        raise InvalidArgumentError(f"write HOST:PORT, as in 127.0.0.1:{DEFAULT_PORT + 1}, or `off`", "--http")
    return [Address.parse(text)]


def _check_exposure(address: Address, no_auth: bool, insecure: bool, *, has_tls: bool) -> None:
    if address.tls and not has_tls:
        raise InvalidArgumentError(f"{address} needs --tls-cert and --tls-key")
    if not address.is_loopback and no_auth:
        raise InvalidArgumentError(f"--no-auth is for loopback only: on {address}, anyone could run commands here")
    if not address.is_loopback and not (insecure or has_tls):
        raise InvalidArgumentError(
            f"{address} is beyond loopback, and the token would travel unencrypted; "
            "give --tls-cert and --tls-key, or pass --insecure on a network that you trust"
        )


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
