"""`tunery backup`, `tunery restore` and `tunery promote`."""

from pathlib import Path

import click

from tunery_cli.database import file_argument, force_option, open_database
from tunery_cli.options import db_option
from tunery_cli.output.terminal import note, say


@click.command()
@file_argument
@db_option
@force_option
def backup(file: Path, db: str | None, force: bool) -> None:
    """Copy the whole database to a file, while managers run."""
    from tunery_server.store.backup import back_up

    with open_database(db, must_exist=True) as database:
        back_up(database, file, overwrite=force)
    say(f"backed up {database.name} to {file} ({file.stat().st_size:,} bytes)")


@click.command("restore")
@file_argument
@db_option
@click.option("--promote", "promotes", is_flag=True, help="It replaces the original, whose managers have stopped.")
def restore_backup(file: Path, db: str | None, promotes: bool) -> None:
    """Fill a new database from a backup.

    It may be SQLite or PostgreSQL, whichever the backup came from. Until it is promoted, it is a copy, which
    leaves the original's jobs and outputs alone.
    """
    from tunery_server.store import installation
    from tunery_server.store.backup import restore

    with open_database(db, must_exist=False) as database:
        count = restore(file, database, promote=promotes)
        with database.read() as tx:
            read_only = installation.read_only_studies(tx)
    say(f"restored {_studies(count)} into {database.name}")
    if read_only:
        note(f"it is a copy, with {_studies(read_only)} read-only, since the original's managers may still run there")
        note(f"if it replaces the original, stop those, and run: tunery promote{' --db ...' if db else ''}")


@click.command()
@db_option
def promote(db: str | None) -> None:
    """Make a copy of a database replace the original.

    Stop the managers of both first. Those that start afterwards adopt the original's jobs, and cancel newer ones.
    """
    from tunery_server.store import installation, schema

    with open_database(db, must_exist=True) as database:
        schema.prepare(database)
        with database.write() as tx:
            count = installation.promote(tx)
    say(f"{database.name} replaces its original, with {_studies(count)} no longer read-only; start its managers anew")


def _studies(count: int) -> str:
    return f"{count} {'study' if count == 1 else 'studies'}"
