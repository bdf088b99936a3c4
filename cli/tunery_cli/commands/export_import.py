"""`tunery export` and `tunery import`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from tunery.errors import UnavailableError
from tunery_cli.database import file_argument, force_option, open_database
from tunery_cli.options import db_option
from tunery_cli.output.outcomes import trial_list
from tunery_cli.output.terminal import command_line, note, say

if TYPE_CHECKING:
    from tunery_server.store.backup import Row
    from tunery_server.store.engine.database import Database


@click.command()
@click.argument("study")
@file_argument
@db_option
@force_option
def export(study: str, file: Path, db: str | None, force: bool) -> None:
    """Copy one study, whole, to a file for `import`.

    For a table of its trials, see `tunery trials --format csv`.
    """
    from tunery_server.store.backup import export_study

    if "://" in study:
        raise click.BadParameter("this is a URL, not a study's name; a database goes after --db", param_hint="STUDY")
    with open_database(db, must_exist=True) as database:
        row = export_study(database, study, file, overwrite=force)
        about_outputs = _record(database, row)
    say(f"exported study `{study}`, with {row['total']} trial(s), to {file}")
    if about_outputs:
        note(about_outputs)
    if row["running"] or row["needs_driver"]:
        note("it carries on here, and what happens from now on is not in the file;")
        note(f"to move it, run `{command_line('pause', study)}`, let its trials end, and export it again")


def _record(database: "Database", exported: "Row") -> str:
    """Returns what becomes of the study's outputs."""
    from tunery_server.studies.study_export import UnrecordedError, record_export

    try:
        is_shared = record_export(database, exported)
    except UnrecordedError as reason:
        return f"this database {reason}, so deleting the original study would still remove the outputs an import uses"
    except UnavailableError as error:
        advice = "the file is written, but export again before you delete the study, or its outputs go with it"
        raise UnavailableError(f"{error}; {advice}") from None
    return "its outputs so far now stay for an import; only `delete --shared-outputs` removes them" if is_shared else ""


@click.command("import")
@file_argument
@click.option("--name", help="Import a copy under this name.  [default: the study's own]")
@db_option
def import_(file: Path, name: str | None, db: str | None) -> None:
    """Add the study in a file that `export` wrote."""
    from tunery_server.studies.study_import import import_study

    with open_database(db, must_exist=False) as database:
        study, interrupted = import_study(database, file, name)
    say(f"imported study `{study.name}`, with {study.total} trial(s), into {database.name}")
    if interrupted:
        note(f"to run again, since jobs do not travel: {trial_list(interrupted)}")
    if study.state == "paused":
        note(f"it is paused; once it runs nowhere else: {command_line('resume', study.name)}")
