"""`tunery pause` and `tunery resume`."""

import sys

import click

from tunery_cli.jobs import wait_for_jobs
from tunery_cli.options import Connect, with_manager
from tunery_cli.output.outcomes import note_if_no_manager, say_state
from tunery_cli.output.terminal import note


@click.command()
@click.argument("study")
@click.option("--interrupt", is_flag=True, help="Also end its local jobs. Their trials run again on resuming.")
@with_manager
def pause(connect: Connect, study: str, interrupt: bool) -> None:
    """Make a study start no more trials until it is resumed."""
    client = connect()
    found = client.get_study(study)
    if interrupted := found.pause(interrupt=interrupt):
        wait_for_jobs(found, interrupted)
    say_state(found.last_status)
    note_if_no_manager(client, found.last_status)


@click.command()
@click.argument("study")
@with_manager
def resume(connect: Connect, study: str) -> None:
    """Make a paused or stopped study active again. The trials that a stop cut short run again."""
    client = connect()
    found = client.get_study(study)
    found.resume()
    say_state(status := found.last_status)
    if status.state.ended:
        note("a limit ended it; lift that limit in its file, and run the file again")
        sys.exit(1)
    note_if_no_manager(client, status)
