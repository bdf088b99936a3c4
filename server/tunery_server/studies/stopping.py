"""Puts a trial's standing to the study's early-stopping rule."""

import logging
from collections.abc import Callable

from tunery_server.search import Progress, Standing, Stopper
from tunery_server.store import points
from tunery_server.store.records import TrialRecord
from tunery_server.studies import results
from tunery_server.studies.change import Change, one_line
from tunery_server.studies.results import Objective, Series

log = logging.getLogger(__name__)

TROUBLE = "no trial is stopped early: "


def reason_to_stop(change: Change, trial: TrialRecord, metric: str, before: Series) -> str | None:
    """After a report of this objective. A rule that fails stops nothing, and the study's message says so."""
    study, definition = change.study, change.definition
    now = results.series_of(trial, metric)
    if problem := definition.stopper_problem:
        study.message = study.message or one_line(TROUBLE + problem)
    if (stopper := definition.stopper) is None or now.step is None:
        return None
    if any(results.series_of(trial, objective.metric).last is None for objective in definition.objectives):
        return None
    if not _ask(change, lambda: stopper.is_due(Progress(now.step or 0, now.points, before.step, before.points))):
        return None
    standings = [_standing(change, trial, stopper, objective, now.step) for objective in definition.objectives]
    if study.message.startswith(TROUBLE):
        study.message = ""
    reason = _ask(change, lambda: stopper.decide(now.step or 0, standings))
    return f"stopped early at step {now.step:.15g}: {reason}" if reason else None


def _ask(change: Change, question: Callable[[], object]) -> object:
    try:
        return question()
    except Exception as error:
        name = change.definition.spec.early_stopping.name
        log.exception("the stopping rule %s failed", name)
        change.study.message = change.study.message or one_line(f"{TROUBLE}`{name}` failed: {error!r}")
        return None


def _standing(change: Change, trial: TrialRecord, stopper: Stopper, objective: Objective, step: float) -> Standing:
    tx, metric = change.tx, objective.metric
    latest = results.series_of(trial, metric).last
    assert latest is not None
    peers = points.peer_values(tx, trial.study_id, trial.number, metric, step) if stopper.needs_peers else []
    return Standing(
        metric,
        objective.maximize,
        latest,
        results.best_so_far(trial, objective),
        peers=[value for value, _ in peers],
        rivals=[value for value, came_so_far in peers if came_so_far],
        recent=points.latest_values(tx, trial, metric, stopper.needs_recent) if stopper.needs_recent else (),
    )
