"""`tunery fetch`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from tunery.analysis.escaping import printable
from tunery.errors import FailedPreconditionError
from tunery_cli.options import TRIAL_NUMBER, Connect, format_option, with_manager
from tunery_cli.output.outcomes import no_result, note_if_one_of_many
from tunery_cli.output.terminal import note, say

if TYPE_CHECKING:
    from tunery import Study, Trial


@click.command()
@click.argument("study")
@click.argument("which", metavar="best|NUMBER")
@click.argument("places", nargs=-1, metavar="FOLDER [PATH]...")
@click.option("--list", "only_list", is_flag=True, help="List the outputs, or those at each PATH. It takes no FOLDER.")
@click.option("--overwrite", is_flag=True, help="Replace files in FOLDER that differ.")
@click.option("--code", is_flag=True, help="Copy the code that the trial ran, in place of its outputs.")
@format_option()
@with_manager
def fetch(
    connect: Connect,
    study: str,
    which: str,
    places: tuple[str, ...],
    only_list: bool,
    overwrite: bool,
    code: bool,
    form: str,
) -> None:
    """Copy a trial's outputs from its worker into a folder.

    Each PATH is a file, a folder or a quoted glob in the trial's output folder, such as 'checkpoint-*/*.safetensors'.
    """
    if which.lower() != "best" and not which.isdecimal():
        raise click.UsageError(f"write `best` or a trial's number after the study's name, not {which!r}")
    number = TRIAL_NUMBER(which) if which.isdecimal() else None
    if not (only_list or (places and places[0])):
        raise click.UsageError("name the FOLDER to copy into, or use --list")
    from rich.filesize import decimal

    from tunery.analysis.csv_export import columns_of
    from tunery_cli.output.tables import print_rows

    found = connect().get_study(study)
    trial = found.get_trial(number) if number else _best(found)
    with _progress(trial) as progress:
        if only_list:
            outputs = trial.list_outputs(places, code=code)
        else:
            outputs = trial.fetch(places[0], places[1:], overwrite=overwrite, code=code, progress=progress)
    if only_list or form != "table":
        print_rows(form, [vars(each) for each in outputs], columns_of("path", "kind", "size", "update_time", "target"))
    elif outputs:
        sizes = [each.size for each in outputs if each.kind == "file"]
        count = f"{len(sizes):,} file{'s' * (len(sizes) != 1)}"
        what = f"the code of trial {trial.number} ({trial.code})" if code else f"trial {trial.number}"
        say(f"fetched {count} ({decimal(sum(sizes))}) of {what} into {places[0]}")
    if not outputs:
        where = "its working folder or " if trial.code else ""
        lacks = (
            "pinned no file"
            if code
            else f"has no outputs; a program keeps them by writing in {where}$TUNERY_OUTPUT_DIR"
        )
        note(f"trial {trial.number} {lacks}")
        sys.exit(0 if only_list else 1)


def _best(study: "Study") -> "Trial":
    if not (front := study.best_trials()):
        raise FailedPreconditionError(no_result(study.last_status))
    note_if_one_of_many(study.last_status, front)
    return front[0]


@contextmanager
def _progress(trial: "Trial") -> Iterator[Callable[[int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(f"trial {trial.number} from {trial.worker}"), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
