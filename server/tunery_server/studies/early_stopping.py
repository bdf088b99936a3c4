"""Puts a trial's standing to the study's early-stopping rule.

A rule that fails stops nothing, and the study says so.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tunery_server.collectors.points.builder import MAX_CHECKS
from tunery_server.search import Progress, Standing, Stopper
from tunery_server.search.forecast import Curve, Finished
from tunery_server.search.training_length import aligned
from tunery_server.store import points, trials
from tunery_server.store.records import TrialRecord, TrialState
from tunery_server.studies import observations
from tunery_server.studies.results import ranking
from tunery_server.studies.results.curves import Curves, Objective, Series
from tunery_server.studies.transaction import StudyTransaction, one_line

log = logging.getLogger(__name__)

STOPPED_EARLY = "stopped early"
"""How the message of a trial begins that a rule has stopped."""
TROUBLE = "no trial is stopped early: "
_BEST_PEERS = 8
_LATEST_PEERS = 6


def note_problem(transaction: StudyTransaction) -> None:
    if problem := transaction.definition.stopper_problem:
        transaction.study.message = transaction.study.message or one_line(TROUBLE + problem)


def due_metric(
    transaction: StudyTransaction, curves: Curves, before: Mapping[str, tuple[int, float | None]]
) -> str | None:
    """The objective at whose step the rule wants to decide now, if any.

    `before` has the objectives with a newly settled point, each with its count of points and its step before that.
    """
    stopper = transaction.definition.stopper
    if stopper is None:
        return None
    # Only what is reported most often measures progress. An objective that comes once, at the end, stops nothing.
    most = max(curves[name].points for name in stopper.objectives)
    metric = next((name for name in before if curves[name].points == most), None)
    if metric is None or any(curves[name].last is None for name in stopper.objectives):
        return None
    count, step = before[metric]
    progress = Progress(curves[metric].step or 0, most, step, count)
    return metric if _ask(transaction, lambda: stopper.is_due(progress)) else None


def reason_to_stop(
    transaction: StudyTransaction, trial: TrialRecord, curves: Curves, metric: str, *, is_printed: bool
) -> str | None:
    """The trial's points must have been stored. The caller must stop it if there is a reason."""
    stopper, series = transaction.definition.stopper, curves[metric]
    assert stopper is not None
    # Where its peers went on to print steps, a first value with none is a check before the training.
    may_be_check = is_printed and not trial.gave_step and series.points <= MAX_CHECKS
    standings = _standings(transaction, trial, curves, stopper, series, may_be_check)
    if transaction.study.message.startswith(TROUBLE):
        transaction.study.message = ""
    step = series.step or 0
    reason = _ask(transaction, lambda: stopper.decide(step, standings))
    if reason and stopper.detects_convergence:
        trial.timed_out = True
    return f"{STOPPED_EARLY} at step {step:.15g}: {reason}" if reason else None


def _ask(transaction: StudyTransaction, question: Callable[[], object]) -> object:
    try:
        return question()
    except Exception as error:
        name = transaction.definition.spec.early_stopping.name
        log.exception("the stopping rule %s failed", name)
        transaction.study.message = transaction.study.message or one_line(f"{TROUBLE}`{name}` failed: {error!r}")
        return None


def _standings(
    transaction: StudyTransaction,
    trial: TrialRecord,
    curves: Curves,
    stopper: Stopper,
    leading: Series,
    may_be_check: bool,
) -> list[Standing]:
    tx, bounds = transaction.sql, transaction.definition.bounds
    objectives = [
        objective for objective in transaction.definition.objectives if objective.metric in stopper.objectives
    ]
    # With one value a fold, a trial is as good as its mean so far, and one hard fold says little.
    is_mean = stopper.needs_peers and all(curves[each.metric].has_one_point_a_fold for each in objectives)
    at = points.Location(leading.step or 0, leading.restart, leading.position, is_mean)
    found = [
        points.peers(tx, trial, transaction.study.total, objective.metric, at, with_metrics=bool(bounds))
        if stopper.needs_peers
        else {}
        for objective in objectives
    ]
    # One that breaks a constraint must not set the bar for those that keep it.
    numbers = [
        number
        for number, peer in found[0].items()
        if all(number in each for each in found[1:])
        and not (may_be_check and peer.gave_step)
        and all(bound.excess(peer.metrics) <= 0 for bound in bounds if bound.metric in peer.metrics)
    ]
    standings = []
    for objective, peers in zip(objectives, found, strict=True):
        metric, series = objective.metric, curves[objective.metric]
        assert series.last is not None
        values = [peers[number].value for number in numbers]
        rivals = [peers[number].value for number in numbers if peers[number].came_so_far]
        count = min(stopper.needs_recent, series.points - series.before_training)
        recent = points.latest_values(tx, trial, metric, count) if count else ()
        best = objective.best_of(series.training_best if series.before_training else series.earlier_best, series.last)
        latest = series.last
        if is_mean:
            latest = best = series.value(objective) or 0
        standings.append(Standing(metric, objective.maximize, latest, best, values, rivals, recent))
    return _with_curves(transaction, trial, curves, objectives, standings) if stopper.needs_curves else standings


def _with_curves(
    transaction: StudyTransaction,
    trial: TrialRecord,
    curves: Curves,
    objectives: Sequence[Objective],
    standings: Sequence[Standing],
) -> list[Standing]:
    tx, finished, filled = transaction.sql, _finished_peers(transaction, trial), []
    for objective, standing in zip(objectives, standings, strict=True):
        metric, series = objective.metric, curves[objective.metric]
        # Past its first fold, a step of its own says nothing about where a peer was at that step.
        is_comparable = not series.before_training or series.has_one_point_a_fold
        peers = [
            (peer.parameters, Finished(observations.curve(tx, peer, objective), objective.loss(peer.metrics[metric])))
            for peer in finished
        ]
        own = observations.curve(tx, trial, objective, series) if is_comparable else Curve()
        noise = transaction.study.noise.get(metric, {}).get("own_std", 0)
        filled.append(replace(standing, curve=own, finished=aligned(trial.parameters, peers), noise=noise))
    return filled


def _finished_peers(transaction: StudyTransaction, trial: TrialRecord) -> list[TrialRecord]:
    """The best trials and the latest, of those that had all their training and meet the constraints. No repeats."""
    tx, study, objectives = transaction.sql, transaction.study, transaction.definition.objectives
    numbers = [*transaction.front.numbers(limit=_BEST_PEERS), *trials.latest_succeeded(tx, study.id, _LATEST_PEERS)]
    peers = trials.numbered(tx, study.id, [number for number in dict.fromkeys(numbers) if number != trial.number])
    return [
        peer
        for peer in peers
        if (peer.state == TrialState.SUCCEEDED or peer.timed_out)
        and not peer.repeat_of
        and not peer.violation
        and ranking.result_of(peer, objectives)
    ]
