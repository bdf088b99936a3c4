"""`tunery export` and `tunery import`."""

from pathlib import Path

import click

from tunery.errors import TuneryError
from tunery_cli.database import file_argument, force_option, open_database
from tunery_cli.options import db_option
from tunery_cli.output.outcomes import trial_list
from tunery_cli.output.terminal import command_line, note, say


@click.command()
@click.argument("study")
@file_argument
@db_option
@force_option
def export(study: str, file: Path, db: str | None, force: bool) -> None:
    """Copy one study, whole, to a file for `import`.

    For a table of its trials, see `tunery trials --format csv`.
    """
    from tunery_server.store.backup import export_study, share_outputs

    if "://" in study:
        raise click.BadParameter("this is a URL, not a study's name; a database goes after --db", param_hint="STUDY")
    with open_database(db, must_exist=True) as database:
        row = export_study(database, study, file, overwrite=force)
        try:
            share_outputs(database, row)
        except TuneryError as error:
            note(f"the export could not be recorded: {error}")
            note("so deleting the study here would remove the outputs that an import of it uses")
    say(f"exported study `{study}`, with {row['total']} trial(s), to {file}")
    if row["running"] or row["needs_driver"]:
        note("it carries on here, and what happens from now on is not in the file;")
        note(f"to move it, run `{command_line('pause', study)}`, let its trials end, and export it again")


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
