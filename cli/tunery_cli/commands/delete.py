"""`tunery delete`."""

import sys

import click

from tunery_cli.options import Connect, with_manager
from tunery_cli.output.terminal import note, say


@click.command()
@click.argument("study")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first. It asks only on a terminal.")
@click.option("--shared-outputs", is_flag=True, help="Also remove the outputs that it shares through an export.")
@with_manager
def delete(connect: Connect, study: str, yes: bool, shared_outputs: bool) -> None:
    """Remove a study with its trials, logs, jobs and outputs."""
    found = connect().get_study(study)
    if not yes and sys.stdin.isatty() and sys.stderr.isatty():
        total = found.last_status.counts["total"]
        outputs = "their outputs, also those that an import of it uses" if shared_outputs else "their outputs"
        click.confirm(f"Delete study `{study}`, its {total} trial(s) and {outputs}?", abort=True, err=True)
    done = found.delete(shared_outputs=shared_outputs)
    say(f"deleted study `{study}`")
    if not done:
        note("jobs or outputs are left; `tunery serve` with the study's workers in its config file removes them")
