"""`tunery confirm`."""

import sys

import click

from tunery.errors import FailedPreconditionError
from tunery_cli.interrupts import pausing_on_interrupt
from tunery_cli.options import Connect, manager_arguments, with_manager
from tunery_cli.output.outcomes import no_result, trial_list
from tunery_cli.output.terminal import command_line, note, say

_COUNT = click.IntRange(min=1)


@click.command()
@click.argument("study")
@click.option("--top", type=_COUNT, metavar="N", default=3, show_default=True, help="How many of the leading points.")
@click.option("--repeats", type=_COUNT, metavar="N", default=5, show_default=True, help="On how many new seeds each.")
@with_manager
def confirm(connect: Connect, study: str, top: int, repeats: int) -> None:
    """Run the leaders again on new seeds.

    It also works after the study has ended. It follows the repeats, and then shows what to expect of each leader, and
    whether the winner has changed. Exits 1 if no repeat gave a result.
    """
    from tunery_cli.output.leaders import say_leaders
    from tunery_cli.output.progress import follow

    client = connect()
    found = client.get_study(study)
    if not (winner := found.last_status.best_trial):
        raise FailedPreconditionError(f"{no_result(found.last_status)}, so there is nothing to confirm")
    queued = set(found.confirm(top, repeats, wait=False))
    status, reach = found.last_status, manager_arguments()
    leaders = list(dict.fromkeys(t.repeat_of for t in found.list_trials() if t.number in queued and t.repeat_of))
    say(f"queued {len(queued)} repeat{'s' * (len(queued) != 1)} of {trial_list(leaders)}")
    if not status.spec.HasField("run"):
        note("the study has no `run` section, so they wait for its clients, which get them from `suggest`")
        note(f"once they have ended: {command_line('best', study, *reach)}")
        return
    if status.state == "paused":
        note(f"the study is paused, so they wait until it is resumed: {command_line('resume', study, *reach)}")
        return
    with pausing_on_interrupt(client, found, "`tunery run` on its file"):
        follow(client, found, queued)
    trials = {trial.number: trial for trial in found.list_trials()}
    failed = [number for number in sorted(queued) if trials[number].state != "succeeded"]
    if failed:
        note(f"{len(failed)} of the {len(queued)} repeats did not succeed: {trial_list(failed)}")
        note(f"to see why: {command_line('logs', study, failed[0], *reach)}")
    if len(failed) == len(queued):
        sys.exit(1)
    say_leaders(found, [trials[number] for number in leaders], winner, reach)
