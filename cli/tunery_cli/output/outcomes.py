"""What a command says of the study and the trials that it has read or changed."""

from typing import TYPE_CHECKING

from tunery_cli.output.terminal import note, pairs, say

if TYPE_CHECKING:
    from tunery import Client, StudyStatus, Trial


def say_trial(trial: "Trial") -> None:
    details = " ".join(filter(None, (pairs(trial.metrics), trial.message and f"({trial.message})")))
    say(f"trial {trial.number} is {trial.state}" + (f": {details}" if details else ""))


def say_changes(changes: list[str], before: "StudyStatus", after: "StudyStatus") -> None:
    for line in changes or ["nothing changed"]:
        say(line)
    if after.best_trial != before.best_trial:
        say(f"the best trial is now {after.best_trial or 'none'}")
    if after.state != before.state:
        say(f"study `{after.name}` is now {after.state}" + (f": {after.message}" if after.message else ""))


def say_state(status: "StudyStatus") -> None:
    why = status.message if status.limit else ""
    say(f"study `{status.name}` is {status.state}" + (f": {why}" if why else ""))


def note_if_no_manager(client: "Client", status: "StudyStatus") -> None:
    if client.embedded and status.needs_driver and not status.driver:
        note("no manager has taken this study on yet; `tunery serve` does, or `tunery run` on its file")


def trial_list(numbers: list[int]) -> str:
    return f"trial{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers))}"


def no_result(status: "StudyStatus") -> str:
    within = " within the constraints" if status.spec.constraints else ""
    return f"no trial of study `{status.name}` has a result{within} yet"


def note_if_one_of_many(status: "StudyStatus", front: "list[Trial]") -> None:
    if len(front) > 1:
        first = status.objectives[0]
        note(f"of the {len(front)} trials in the Pareto set, trial {front[0].number} is the best on `{first}`")
