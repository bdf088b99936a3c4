"""How the leading points compare, once they have been repeated."""

import math

from tunery import Study, StudyStatus, Trial
from tunery.analysis.estimates import expected, is_noisy, result_text
from tunery.v1.spec_pb2 import GOAL_MAXIMIZE
from tunery_cli.output.outcomes import no_result
from tunery_cli.output.terminal import say
from tunery_cli.output.winner import say_best

CLEAR_LEAD = 2
"""In standard errors."""


def say_leaders(study: Study, leaders: list[Trial], earlier_winner: int, reach: list[str]) -> None:
    front, status = study.best_trials(), study.last_status
    metric = status.objectives[0]
    sign = -1 if status.spec.objectives[0].goal == GOAL_MAXIMIZE else 1
    ranked = sorted((trial for trial in leaders if trial.estimate), key=lambda trial: sign * expected(trial, metric))
    say("the leaders:")
    for trial in ranked:
        say(f"  trial {trial.number}: {result_text(trial)}")
    if status.noise and not any(status.noise.values()):
        say("every seed gave the same result: the program is exact, or does not use the trial's seed")
    say(_verdict(status, front[0], ranked, earlier_winner) if front else no_result(status))
    say_best(study, front, reach)


def _verdict(status: StudyStatus, winner: Trial, ranked: list[Trial], earlier_winner: int) -> str:
    metric = status.objectives[0]
    title = "the winner" if len(status.objectives) == 1 else f"the best on `{metric}`"
    if winner.number == earlier_winner:
        verdict = f"{title} is still trial {winner.number}"
    else:
        verdict = f"{title} has changed from trial {earlier_winner} to trial {winner.number}"
    rivals = [trial for trial in ranked if trial.number not in (winner.number, winner.repeat_of)]
    if not is_noisy(winner):
        return verdict
    if winner.estimate[metric].count == 1:
        return f"{verdict}, which has run only once; confirm again to repeat it"
    if rivals and not _is_clear(winner, rivals[0], metric):
        return f"{verdict}, but its lead over trial {rivals[0].number} is within the noise"
    return verdict


def _is_clear(winner: Trial, rival: Trial, metric: str) -> bool:
    first, second = winner.estimate[metric], rival.estimate[metric]
    return abs(first.mean - second.mean) >= CLEAR_LEAD * math.hypot(first.error or 0, second.error or 0)
