"""What a command says of a study's best trials. `reach` is the options that reach its manager again."""

from contextlib import suppress

from tunery import Study, Trial
from tunery.analysis.estimates import estimates_text, result_text
from tunery.errors import TuneryError
from tunery_cli.output.terminal import command_line, pairs, say

MOST_BEST = 10


def say_best(study: Study, front: list[Trial], reach: list[str]) -> None:
    for trial in front[:MOST_BEST]:
        say(f"best: trial {trial.number}, {result_text(trial)}")
        say(f"  {pairs(trial.parameters)}")
        if trial.state == "succeeded" and trial.message:
            say(f"  {trial.message}")
    if len(front) > MOST_BEST:
        say(f"and {len(front) - MOST_BEST} more: {command_line('best', study.name, *reach)}")
    if len(front) == 1 and front[0].outputs:
        say(f"  outputs: {front[0].outputs}")
    if study.last_status.tracker_url:
        say(f"tracked in: {study.last_status.tracker_url}")


def luck_warning(study: Study, front: list[Trial], reach: list[str]) -> list[str]:
    """Lines for a study that has repeated no point, if a model of its results sees noise."""
    status = study.last_status
    if front and not status.noise:
        # The result stands without this, as with a manager that is too busy to fit the model.
        with suppress(TuneryError):
            if predicted := study.predict_best():
                expectation = f"expect about {estimates_text(predicted, status.objectives)} on a new seed"
                return [
                    f"the results look noisy, so trial {front[0].number} was probably lucky: {expectation}",
                    f"to run the leaders on new seeds: {command_line('confirm', study.name, *reach)}",
                ]
    return []
