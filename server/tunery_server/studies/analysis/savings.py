"""What a study's early stopping saved."""

import math
from statistics import median

from tunery.v1 import manager_pb2 as pb
from tunery_server.search import Observation
from tunery_server.search.analysis.savings import savings
from tunery_server.store import points
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import TrialRecord, TrialState
from tunery_server.studies.analysis.sample import Sample
from tunery_server.studies.early_stopping import STOPPED_EARLY
from tunery_server.studies.repository import Repository

_TIMED_TRIALS = 10
_TIMED_POINTS = 200


def stopping_savings(repository: Repository, sample: Sample, seen: list[Observation]) -> pb.Savings | None:
    by_number = {trial.number: trial for trial in seen}
    stopped = [trial for trial in sample.comparable if trial.state == TrialState.STOPPED]
    by_rule = [by_number[trial.number] for trial in stopped if trial.message.startswith(STOPPED_EARLY)]
    finished = [trial for trial in sample.comparable if trial.state == TrialState.SUCCEEDED]
    if not (by_rule and finished):
        return None
    with repository.database.read() as tx:
        start_ups = [_start_up(tx, sample, trial) for trial in finished[-_TIMED_TRIALS:] if trial.run == 1]
    start_up = median([each for each in start_ups if each is not None] or [0])
    if not (found := savings(by_rule, [by_number[trial.number] for trial in finished], start_up)):
        return None
    scale = 1 if sample.is_whole else (sample.study.stopped - sample.study.abandoned) / len(stopped)
    return pb.Savings(trials=round(scale * len(by_rule)), share_skipped=found.share_skipped, cost=scale * found.cost)


def _start_up(tx: Transaction, sample: Sample, trial: TrialRecord) -> float | None:
    """What it had cost when its first step began: by the cost metric's curve, or else by the times of its points."""

    def curve(metric: str) -> list[points.PointRecord]:
        return points.page(
            tx, trial.study_id, trial.number, metric=metric, after=(-1, "", -math.inf), limit=_TIMED_POINTS
        )

    definition = sample.definition
    if definition.cost_metric and len(reported := curve(definition.cost_metric)) > 1:
        costs = [point.value for point in reported]
    elif trial.start_time and trial.end_time and trial.end_time > trial.start_time:
        reported, rate = curve(definition.objectives[0].metric), trial.cost / (trial.end_time - trial.start_time)
        costs = [(point.time - trial.start_time) * rate for point in reported]
    else:
        return None
    if len(costs) < 2:
        return None
    start_up = costs[0] - (costs[-1] - costs[0]) / (len(costs) - 1)
    return min(start_up, trial.cost) if start_up > 0 else 0
