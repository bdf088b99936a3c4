"""Turns stored trials into what algorithms and stopping rules see of them."""

from collections.abc import Iterable
from dataclasses import replace

from tunery_server.search import Observation
from tunery_server.search.algorithm import Spent
from tunery_server.search.forecast import MOST_POINTS, Curve
from tunery_server.store import points
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import Fault, StudyRecord, TrialRecord, TrialState
from tunery_server.studies.results import deviations, ranking
from tunery_server.studies.results.curves import Objective, Series, series_of
from tunery_server.studies.spec.definition import Definition


def read(tx: Transaction, trials: Iterable[TrialRecord], definition: Definition) -> list[Observation]:
    """With their curves, in the order of their numbers."""
    seen = []
    for trial in sorted(trials, key=lambda trial: trial.number):
        observation = without_curves(trial, definition)
        if observation.losses and trial.step is not None:
            observation = replace(observation, curves=tuple(curve(tx, trial, each) for each in definition.objectives))
        seen.append(observation)
    return seen


def spent(study: StudyRecord, now: float) -> Spent:
    unfinished = study.pending + study.running
    return Spent(study.spent, study.cost_at(now), study.active_time_at(now), study.gainless_streak, unfinished)


def curve(tx: Transaction, trial: TrialRecord, objective: Objective, series: Series | None = None) -> Curve:
    """`series` is for a trial whose record does not have its latest points yet."""
    series = series or series_of(trial, objective.metric)
    rows = points.finite_curve(tx, trial, objective.metric, series.points, MOST_POINTS) if series.points else ()
    losses = Curve(tuple(row[0] for row in rows), tuple(objective.loss(row[1]) for row in rows))
    return losses.running_best() if objective.use_best else losses


def without_curves(trial: TrialRecord, definition: Definition) -> Observation:
    point, objectives = deviations.searched(definition.space, trial), definition.objectives
    if not trial.ended:
        return Observation(
            trial.number, point, None, True, notes=trial.notes, repeat_of=trial.repeat_of, seed_index=trial.seed_index
        )
    result = ranking.result_of(trial, objectives)
    return Observation(
        trial.number,
        point,
        tuple(result.losses) if result else None,
        pending=False,
        failed=trial.state == TrialState.INFEASIBLE or (trial.state, trial.fault) == (TrialState.FAILED, Fault.TRIAL),
        excesses=tuple(bound.excess(trial.metrics) for bound in definition.bounds) if result else (),
        notes=trial.notes,
        state=trial.state,
        metrics=trial.metrics,
        abandoned=trial.abandoned,
        moved=bool(trial.suggested),
        step=trial.step,
        cost=trial.cost,
        cut_short=bool(result and (result.provisional or trial.is_cut_short)),
        repeat_of=trial.repeat_of,
        seed_index=trial.seed_index,
    )
