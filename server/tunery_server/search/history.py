"""The bounded part of a study that a model sees."""

import heapq
from collections.abc import Iterable, Mapping

from tunery_server.search.algorithm import Observation


def remembered(trials: Iterable[Observation], best: int, latest: int) -> Mapping[int, Observation]:
    """The trials that `Algorithm.history` describes, by number, in order."""
    ordered = sorted(trials, key=lambda trial: trial.number)
    results = ((trial.losses[0], trial.number) for trial in ordered if trial.losses and not trial.pending)
    top = {number for _, number in heapq.nsmallest(best, results)}
    first_latest = len(ordered) - latest
    return {trial.number: trial for place, trial in enumerate(ordered) if place >= first_latest or trial.number in top}
