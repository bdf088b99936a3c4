"""The commands for a shell script that runs trials itself."""

import json
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from tunery_cli.options import TRIAL_NUMBER, Connect, format_option, name_option, split_pairs, with_manager
from tunery_cli.steering import say_what_is_left
from tunery_cli.terminal import note, pairs, say

if TYPE_CHECKING:
    from tunery import Trial


@click.command()
@click.argument("file")
@name_option
@with_manager
def create(connect: Connect, file: str, name: str | None) -> None:
    """Store the study in a file."""
    from tunery import studyfile

    loaded = studyfile.load(file)
    client = connect()
    study = client.create_study(loaded, name=name)
    say(f"study `{study.name}` is {study.last_status.state}")
    say_what_is_left(client, study.last_status)


@click.command()
@click.argument("study")
@click.option("-n", "--count", type=click.IntRange(1, 1000), default=1, show_default=True, help="How many trials.")
@click.option("--client-id", default="", metavar="ID", help="Gets this caller's unfinished trials back first.")
@click.option("--algorithm", default="", metavar="NAME", help="In place of the study's own, for this call.")
@click.option("--service", default="", metavar="HOST:PORT", help="A SuggestionService to ask, for this call.")
@format_option("json")
@with_manager
def suggest(connect: Connect, study: str, count: int, client_id: str, algorithm: str, service: str, form: str) -> None:
    """Get trials to run.

    They have no lease, and may take as long as they need. The list is empty once there is nothing more to try.
    """
    from tunery_cli.trial_rows import print_trials

    found = connect().get_study(study)
    if found.last_status.state == "paused":
        note("the study is paused; waiting until it is resumed")
    other = {"name": algorithm, "service": service} if algorithm or service else None
    trials = found.suggest_many(count, lease=None, client_id=client_id, algorithm=other)
    print_trials(form, found.last_status, trials)
    if not trials:
        note(f"nothing more to try: {found.message}")


@click.command()
@click.argument("words", metavar="[STUDY NUMBER] NAME=VALUE...", nargs=-1, required=True)
@click.option("--step", type=float, help="The step, such as the epoch.")
@with_manager
def report(connect: Connect, words: tuple[str, ...], step: float | None) -> None:
    """Report metrics. Prints `continue`, or `stop`.

    Inside a trial, STUDY and NUMBER may be left out.
    """
    study, number, metrics = _trial_and_metrics(words)
    if not metrics:
        raise click.UsageError("give a metric to report, such as loss=0.25")
    trial = connect().get_study(study).get_trial(number)
    say("stop" if trial.report(metrics, step) else "continue")


@click.command()
@click.argument("words", metavar="[STUDY NUMBER] [NAME=VALUE]...", nargs=-1)
@click.option("--fail", "failure", metavar="WHY", help="End it as failed.")
@click.option("--infeasible", metavar="WHY", help="End it as one whose parameters cannot work.")
@with_manager
def complete(connect: Connect, words: tuple[str, ...], failure: str | None, infeasible: str | None) -> None:
    """End a trial, with its result.

    Inside a trial, STUDY and NUMBER may be left out.
    """
    study, number, metrics = _trial_and_metrics(words)
    if bool(metrics) + (failure is not None) + (infeasible is not None) > 1:
        raise click.UsageError("give only one of a result, --fail and --infeasible")
    trial = connect().get_study(study).get_trial(number)
    if failure is not None:
        trial.fail(failure)
    elif infeasible is not None:
        trial.infeasible(infeasible)
    else:
        trial.complete(metrics)
    _say_trial(trial)


@click.command()
@click.argument("study")
@click.argument("parameters", metavar="NAME=VALUE...", nargs=-1, required=True)
@click.option("-m", "--metric", "metrics", metavar="NAME=VALUE", multiple=True, help="Its result. May be repeated.")
@with_manager
def add(connect: Connect, study: str, parameters: tuple[str, ...], metrics: tuple[str, ...]) -> None:
    """Add a point to try next or, with --metric, a known result."""
    texts, result = split_pairs(parameters), _numbers(metrics)
    client = connect()
    found = client.get_study(study)
    space = found.spec["parameters"]
    point = {name: _value(text, space.get(name, {}).get("values", [])) for name, text in texts.items()}
    _say_trial(found.add_trial(point, result or None))
    say_what_is_left(client, found.status())


@click.command("run-trial")
@click.argument("study")
@click.argument("number", type=TRIAL_NUMBER)
@click.argument("command", metavar="[-- COMMAND...]", nargs=-1)
@click.option("--worker", help="Where to run it.  [default: the study's workers, or local]")
@click.option("--job", metavar="NAME", help="Follow this job, which you launched yourself on --worker's platform.")
@click.option("--directory", metavar="FOLDER", help="The program's folder.  [default: with a COMMAND, this one]")
@click.option("--image", help="The container image.")
@click.option("--env", metavar="NAME=VALUE", multiple=True, help="A variable for the program. May be repeated.")
@click.option("--timeout", metavar="DURATION", help="How long it may run, such as 30m.")
@click.option("--detach", is_flag=True, help="Do not wait for it to end.")
@with_manager
def run_trial(
    connect: Connect,
    study: str,
    number: int,
    command: tuple[str, ...],
    env: tuple[str, ...],
    job: str | None,
    detach: bool,
    **run: Any,
) -> None:
    """Have the manager run a suggested trial.

    A COMMAND of one argument is a shell script. What is not given comes from the study's `run` section.
    """
    run |= {"env": split_pairs(env), "command": command[0] if len(command) == 1 else list(command)}
    if job is not None and [key for key, value in run.items() if value] != ["worker"]:
        raise click.UsageError("--job needs --worker, and takes no COMMAND, --directory, --image, --env or --timeout")
    client = connect()
    found = client.get_study(study)
    if command and not found.last_status.spec.run.directory:
        run["directory"] = run["directory"] or os.getcwd()
    trial = found.get_trial(number)
    if job is not None:
        trial.register(job, worker=run["worker"])
    else:
        trial.run(**{key: value for key, value in run.items() if value})
        if found.last_status.state == "paused":
            note("the study is paused, so the trial waits until it is resumed")
    _say_trial(trial if detach else trial.wait())
    if detach and client.embedded:
        note("this manager ends now; `tunery serve` runs or follows the job")
    if trial.state == "failed" or not (detach or trial.state.ended):
        sys.exit(1)


def _trial_and_metrics(words: tuple[str, ...]) -> tuple[str, int, dict[str, float]]:
    if len(words) < 2 or "=" in words[1]:
        if "TUNERY_STUDY" not in os.environ or "TUNERY_TRIAL" not in os.environ:
            raise click.UsageError("give the study's name and the trial's number first")
        words = (os.environ["TUNERY_STUDY"], os.environ["TUNERY_TRIAL"], *words)
    return words[0], TRIAL_NUMBER(words[1]), _numbers(words[2:])


def _numbers(items: tuple[str, ...]) -> dict[str, float]:
    numbers = {}
    for name, text in split_pairs(items).items():
        try:
            numbers[name] = float(text)
        except ValueError:
            raise click.UsageError(f"{name}: {text!r} is not a number, such as 0.25 or 1e-3") from None
    return numbers


def _value(text: str, choices: list[Any]) -> Any:
    """A shell has only text, so the parameter's own values say what is meant. JSON settles a tie: `"1"` or `1`."""
    from tunery.values import as_text

    if len(matches := [choice for choice in choices if as_text(choice) == text]) == 1:
        return matches[0]
    for read in (json.loads, float):
        with suppress(ValueError, RecursionError):
            return read(text)
    return text


def _say_trial(trial: "Trial") -> None:
    details = " ".join(filter(None, (pairs(trial.metrics), trial.message and f"({trial.message})")))
    say(f"trial {trial.number} is {trial.state}" + (f": {details}" if details else ""))
