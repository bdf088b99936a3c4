"""Meters what a trial costs: its runs' seconds times their GPUs, or what they report as the `cost_metric`. Pure."""

import math

from tunery.v1.spec_pb2 import RunSpec
from tunery_server.store.records import TrialRecord

MAX_REPORTED = 1e100
"""So that a study's sum stays finite."""


def gpus(run: RunSpec) -> int:
    """Over all replicas, or 1 where there are none."""
    roles = [each.count * (each if each.HasField("resources") else run).resources.gpu for each in run.replicas.values()]
    return (sum(roles) if roles else run.resources.gpu) or 1


def begin_run(trial: TrialRecord, now: float) -> None:
    stop(trial, now)
    trial.earlier_cost, trial.cost_time = trial.cost, now


def start(trial: TrialRecord, rate: int, at: float) -> None:
    """No time counts twice, nor any from before the run began: a platform's clock may differ from the database's."""
    if not trial.cost_rate:
        trial.cost_rate, trial.cost_time = rate, max(at, trial.cost_time)


def stop(trial: TrialRecord, at: float) -> None:
    if trial.cost_rate:
        at = max(at, trial.cost_time)
        trial.cost, trial.cost_rate, trial.cost_time = trial.cost_at(at), 0, at


def note_reported(trial: TrialRecord, cost_metric: str) -> None:
    """Takes in the latest run's last value, unless that is no cost."""
    if cost_metric and 0 <= (value := trial.metrics.get(cost_metric, math.nan)) < MAX_REPORTED:
        trial.cost = trial.earlier_cost + value


def measure_again(trial: TrialRecord, cost_metric: str, rate: int, *, is_running: bool) -> None:
    """After the unit has changed. Only the latest run's cost is known in the new one."""
    trial.cost = trial.earlier_cost = trial.cost_rate = 0
    if cost_metric:
        note_reported(trial, cost_metric)
    elif trial.start_time is not None and (is_running or trial.end_time is not None):
        trial.cost_rate, trial.cost_time = rate, trial.start_time
        if not is_running:
            stop(trial, trial.end_time or 0)
