"""Puts a trial's standing to the study's early-stopping rule."""

import logging
from collections.abc import Callable, Mapping, Sequence

from tunery_server.search import Progress, Standing, Stopper
from tunery_server.store import points
from tunery_server.store.records import TrialRecord
from tunery_server.studies import results
from tunery_server.studies.change import Change, one_line
from tunery_server.studies.results import Objective, Series

log = logging.getLogger(__name__)

TROUBLE = "no trial is stopped early: "


def reason_to_stop(change: Change, trial: TrialRecord, before: Mapping[str, Series]) -> str | None:
    """`before` has the objectives that were just reported. A rule that fails stops nothing, and the study says so."""
    study, definition = change.study, change.definition
    if problem := definition.stopper_problem:
        study.message = study.message or one_line(TROUBLE + problem)
    # An NNI program that has given its final result is done, though it may still be saving its model.
    if (stopper := definition.stopper) is None or (definition.spec.run.nni and "nni/final" in trial.series):
        return None
    objectives = [objective for objective in definition.objectives if objective.metric in stopper.objectives]
    series = {objective.metric: results.series_of(trial, objective.metric) for objective in objectives}
    # Only what is reported most often measures progress. An objective that comes once, at the end, stops nothing.
    most = max(each.points for each in series.values())
    metric = next((name for name in before if name in series and series[name].points == most), None)
    if metric is None or any(each.last is None for each in series.values()):
        return None
    step = series[metric].step or 0
    if not _ask(change, lambda: stopper.is_due(Progress(step, most, before[metric].step, before[metric].points))):
        return None
    standings = _standings(change, trial, stopper, objectives, step)
    if study.message.startswith(TROUBLE):
        study.message = ""
    reason = _ask(change, lambda: stopper.decide(step, standings))
    return f"stopped early at step {step:.15g}: {reason}" if reason else None


def _ask(change: Change, question: Callable[[], object]) -> object:
    try:
        return question()
    except Exception as error:
        name = change.definition.spec.early_stopping.name
        log.exception("the stopping rule %s failed", name)
        change.study.message = change.study.message or one_line(f"{TROUBLE}`{name}` failed: {error!r}")
        return None


def _standings(
    change: Change, trial: TrialRecord, stopper: Stopper, objectives: Sequence[Objective], step: float
) -> list[Standing]:
    tx, bounds = change.tx, change.definition.bounds
    found = [
        points.peers(tx, trial, change.study.total, objective.metric, step, with_metrics=bool(bounds))
        if stopper.needs_peers
        else {}
        for objective in objectives
    ]
    # One that breaks a constraint must not set the bar for those that keep it.
    numbers = [
        number
        for number, peer in found[0].items()
        if all(number in each for each in found)
        and all(bound.excess(peer.metrics) <= 0 for bound in bounds if bound.metric in peer.metrics)
    ]
    standings = []
    for objective, peers in zip(objectives, found, strict=True):
        metric, latest = objective.metric, results.series_of(trial, objective.metric).last
        assert latest is not None
        values = [peers[number].value for number in numbers]
        rivals = [peers[number].value for number in numbers if peers[number].came_so_far]
        recent = points.latest_values(tx, trial, metric, stopper.needs_recent) if stopper.needs_recent else ()
        best = results.best_so_far(trial, objective)
        standings.append(Standing(metric, objective.maximize, latest, best, values, rivals, recent))
    return standings
