"""Notices a program that does the same whatever its parameters are."""

from tunery_server.store import points
from tunery_server.store.records import TrialRecord, TrialState
from tunery_server.studies.transaction import StudyTransaction

TRIALS = 3
MOST_POINTS = 1000


def warning(transaction: StudyTransaction, trial: TrialRecord) -> str:
    """For the message of a trial that is about to succeed. A study gets it once, when it has its first few results."""
    needed = min(TRIALS, transaction.definition.spec.budget.max_trials or TRIALS)
    if needed < 2 or transaction.study.succeeded != needed - 1:
        return ""
    others = [other for other in transaction.in_states(TrialState.SUCCEEDED) if other.point != trial.point]
    if not others:
        return ""
    own = _curves(transaction, trial)
    if not all(own) or any(_curves(transaction, other) != own for other in others):
        return ""
    numbers = " and ".join(str(other.number) for other in others)
    return (
        f"the program may be ignoring its parameters: with other values, trial{'s' * (len(others) > 1)} {numbers} "
        "gave the very same curve; check that the command passes them, and that the program uses them"
    )


def _curves(transaction: StudyTransaction, trial: TrialRecord) -> list[list[tuple[float, float]]]:
    objectives = transaction.definition.objectives
    return [points.of_curve(transaction.sql, trial, each.metric, MOST_POINTS) for each in objectives]
