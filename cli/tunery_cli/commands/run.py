"""`tunery run`."""

import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from tunery.errors import TuneryError
from tunery_cli.interrupts import pausing_on_interrupt
from tunery_cli.options import Connect, manager_arguments, name_option, with_manager
from tunery_cli.output.links import dashboard_link
from tunery_cli.output.outcomes import note_if_no_manager, trial_list
from tunery_cli.output.terminal import command_line, note, say

if TYPE_CHECKING:
    from tunery import Study
    from tunery.client import Applied

LOG_LINES = 15


@click.command()
@click.argument("file")
@name_option
@click.option("--detach", is_flag=True, help="Store the study, and leave it to a served manager.")
@click.option("--update", is_flag=True, help="Update a study of this name that came from another folder or a program.")
@click.option("--dry-run", is_flag=True, help="Print what a first trial would send to each worker, and store nothing.")
@with_manager
def run(connect: Connect, file: str, name: str | None, detach: bool, update: bool, dry_run: bool) -> None:
    """Create or resume the study in a file, and follow it.

    If the file has changed, so does the study. Exits 0 if the study succeeded.
    """
    from tunery import loader
    from tunery.warning import warn
    from tunery_cli.output.progress import follow
    from tunery_cli.output.tables import print_json
    from tunery_cli.user_scripts.bool_options import bool_warnings

    loaded = loader.load(file)
    if loaded.converted and loaded.converted.obstacle:
        raise loaded.converted.obstacle
    warn(bool_warnings(loaded.spec))
    client = connect()
    if dry_run:
        print_json(client.preview_study(loaded, name=name)._asdict())
        return
    applied = client.apply_study(loaded, name=name, take_over=update)
    study = applied.study
    again = command_line("run", file, *(["--name", name] if name else []), *manager_arguments())
    with pausing_on_interrupt(client, study, again):
        _start_or_resume(applied)
        # An embedded manager ends with this command. A served one may have no dashboard, and the study needs none.
        if not (client.embedded and (detach or study.last_status.state.ended)):
            with suppress(TuneryError):
                say(f"dashboard: {dashboard_link(client, study.name)}")
        if detach:
            note_if_no_manager(client, study.last_status)
            return
        follow(client, study)
    _print_outcome(study)
    sys.exit(0 if study.last_status.state == "succeeded" else 1)


def _start_or_resume(applied: "Applied") -> None:
    from tunery.replies import Code

    study = applied.study
    status, managed = study.last_status, study.last_status.spec.HasField("run")
    if applied.created:
        why = f": {status.algorithm_reason}" if status.algorithm_reason else ""
        say(f"created study `{study.name}`, searched with {status.algorithm}{why}")
    if applied.changes:
        say(f"updated study `{study.name}`:")
    for change in applied.changes:
        say(f"  {change}")
    snapshot = status.spec.run.snapshot
    if snapshot.summary and (applied.created or any(each.startswith("run.directory") for each in applied.changes)):
        say(f"pinned the code as {Code.of(snapshot.code)}: {snapshot.summary}")
    if status.state in ("paused", "stopped"):
        study.resume()
        status = study.last_status
    # What was mended may lie outside the study's folder, like a missing package.
    if managed and status.state == "failed" and status.limit != "max_duration" and (queued := study.retry(failed=True)):
        say(f"the study had failed; queued again: {trial_list(queued)}")
        status = study.last_status
    if not applied.created and not status.state.ended:
        say(f"resuming study `{study.name}`, with {status.done} trial(s) done")
    if not managed and not status.state.ended:
        note("the file has no `run` section, so nothing is launched: clients run this study's trials")


def _print_outcome(study: "Study") -> None:
    from tunery.analysis.cost import spent_text
    from tunery_cli.output.winner import luck_warning, say_best

    status = study.last_status
    counts = ", ".join(f"{count} {state}" for state, count in status.tally.items())
    say(f"study `{study.name}` {status.state}: {status.message}")
    say(f"trials: {counts or 'none'}")
    if spent := spent_text(status):
        say(f"cost: {spent}")
    front = study.best_trials()
    say_best(study, front, manager_arguments())
    for line in luck_warning(study, front, manager_arguments()):
        say(line)
    if front:
        _print_short_summary(study)
    if status.state == "failed" and (failed := study.list_trials("failed")):
        last = max(failed, key=lambda trial: trial.end_time or trial.create_time)
        # With Python's heading, the program's crash would read as tunery's own.
        if lines := [line for line in last.logs().splitlines()[-LOG_LINES:] if not line.startswith("Traceback (")]:
            whole = command_line("logs", study.name, last.number, *manager_arguments())
            note(f"the end of trial {last.number}'s log ({whole}):")
            for line in lines:
                note(f"  | {click.unstyle(line).expandtabs()[:500]}")
        note("once that is mended, the same command carries on")


def _print_short_summary(study: "Study") -> None:
    from tunery_cli.output.documents import print_blocks

    # The result stands without this, as with a manager that is too busy to fit the models.
    with suppress(TuneryError):
        if blocks := study.summary().brief_blocks(manager_arguments()):
            say("")
            print_blocks(blocks, is_spaced=False)
            say(f"The whole summary: {command_line('summary', study.name, *manager_arguments())}")
