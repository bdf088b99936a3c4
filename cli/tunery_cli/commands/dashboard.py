"""`tunery dashboard`."""

import os
import signal
import sys
from typing import TYPE_CHECKING

import click

from tunery_cli.options import Connect, manager_arguments, with_manager
from tunery_cli.output.links import dashboard_link
from tunery_cli.output.terminal import command_line, note, say

if TYPE_CHECKING:
    from tunery import Client


@click.command()
@click.argument("study", default="")
@click.option("--no-open", is_flag=True, help="Print the link, and start no browser.")
@with_manager
def dashboard(connect: Connect, study: str, no_open: bool) -> None:
    """Open the dashboard in a browser.

    An embedded manager serves it until Ctrl-C, and runs the studies that you create or resume there.
    """
    import webbrowser

    client = connect()
    say(f"dashboard: {dashboard_link(client, study)}")
    try:
        if not no_open and _has_browser():
            # With a ticket of its own, so that the printed link still works.
            webbrowser.open(client.dashboard_url(study, sign_in=True))
        elif not sys.stdout.isatty():
            note("only a link that is printed on a terminal signs you in; for this one, the page asks for a token")
        if client.embedded:
            note("serving until Ctrl-C")
            while True:
                signal.pause()
    except KeyboardInterrupt:
        _say_what_stops(client)
        raise


def _has_browser() -> bool:
    """With no screen, Python would start a text browser, which cannot run the page."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


def _say_what_stops(client: "Client") -> None:
    for status in (study.last_status for study in client.list_studies()):
        if status.driver and client.drives(status):
            again = command_line("dashboard", status.name, *manager_arguments())
            note(f"study `{status.name}` starts no more trials, and its running jobs finish; to carry on: {again}")
