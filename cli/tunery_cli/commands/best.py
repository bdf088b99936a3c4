"""`tunery best`."""

import sys
from typing import TYPE_CHECKING

import click

from tunery.errors import FailedPreconditionError
from tunery_cli.options import Connect, format_option, manager_arguments, with_manager
from tunery_cli.output.outcomes import no_result, note_if_one_of_many
from tunery_cli.output.terminal import note

if TYPE_CHECKING:
    from tunery import Study, Trial


@click.command()
@click.argument("study")
@format_option("table", "command", "config", "requirements")
@with_manager
def best(connect: Connect, study: str, form: str) -> None:
    """Show the best trial.

    Where results are noisy, it says what to expect on a new seed. With several objectives, it shows the Pareto set.
    `--format command` prints the command that trains it again, `config` its config file or else its parameters, and
    `requirements` the Python packages that it had.
    """
    from tunery_cli.output.trial_rows import print_trials

    found = connect().get_study(study)
    front = found.best_trials()
    if form == "command":
        for trial in front:
            if not (command := trial.command()):
                raise FailedPreconditionError(f"trial {trial.number} has no `command`: a client or a template ran it")
            click.echo(f"# trial {trial.number}\n{command}" if len(front) > 1 else command)
    elif form not in ("config", "requirements"):
        print_trials(form, found.last_status, front)
    elif front:
        note_if_one_of_many(found.last_status, front)
        click.echo(front[0].config() if form == "config" else _requirements(front[0]), nl=False)
    if form == "table":
        _note_noise(found, front)
    if not front:
        note(no_result(found.last_status))
        sys.exit(1)


def _note_noise(study: "Study", front: "list[Trial]") -> None:
    from tunery.analysis.estimates import is_noisy, result_text
    from tunery_cli.output.winner import luck_warning

    sys.stdout.flush()  # In one pipe with the notes, the table still comes first.
    if len(front) == 1 and is_noisy(front[0]):
        note(f"trial {front[0].number}: {result_text(front[0])}")
    for line in luck_warning(study, front, manager_arguments()):
        note(line)


def _requirements(trial: "Trial") -> str:
    if not ((had := trial.environment()) and had.interpreter):
        raise FailedPreconditionError(
            f"trial {trial.number} has no record of packages: its command did not start Python"
        )
    where = f" in {had.image}" if had.image else f" on {had.host}"
    lines = [f"# Python {had.python_version}, {had.interpreter}{where}", *map("==".join, had.packages.items())]
    return "".join(f"{line}\n" for line in lines)
