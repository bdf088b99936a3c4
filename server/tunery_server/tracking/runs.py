"""A study and its trials as a tracker's runs. Pure."""

import hashlib
import math
from collections.abc import Iterable, Mapping
from typing import Any

from tunery.values import canonical
from tunery_server.store.points import PointRecord
from tunery_server.store.records import StudyRecord, StudyState, TrialRecord, TrialState
from tunery_server.studies.results.curves import series_of
from tunery_server.studies.spec.definition import Definition
from tunery_server.tracking.messages import Point, Run, RunName

MAX_STEP = 2**62

_STUDY_STATUS: dict[str, Any] = {
    StudyState.ACTIVE: "RUNNING",
    StudyState.PAUSED: "SCHEDULED",
    StudyState.SUCCEEDED: "FINISHED",
    StudyState.FAILED: "FAILED",
    StudyState.STOPPED: "KILLED",
}
_TRIAL_STATUS: dict[str, Any] = {
    TrialState.PENDING: "SCHEDULED",
    TrialState.RUNNING: "RUNNING",
    TrialState.SUCCEEDED: "FINISHED",
    TrialState.FAILED: "FAILED",
    TrialState.INFEASIBLE: "FAILED",
    TrialState.STOPPED: "KILLED",
}


def study_name(study: StudyRecord, definition: Definition, experiment: str) -> RunName:
    title = definition.spec.name
    return RunName(experiment=experiment or title, key=study.uid, title=title, start_time=study.create_time)


def trial_name(parent: RunName, trial: TrialRecord) -> RunName:
    """A trial that starts over is a new edition. So is a client's whose parameters are corrected.

    A worker's keeps its run, which may hold the only copy of its model.
    """
    digest = "" if trial.worker else hashlib.sha256(canonical(trial.parameters).encode()).hexdigest()[:16]
    return RunName(
        experiment=parent.experiment,
        key=f"{parent.key}/{trial.timeline}/{trial.number}",
        edition=f"{abs(trial.curve_key)}/{digest}",
        title=f"{parent.title} {trial.number}",
        start_time=trial.start_time or trial.create_time,
        parent=parent,
    )


def study_run(name: RunName, study: StudyRecord, definition: Definition, best: TrialRecord | None) -> Run:
    """Its winner is in tags, since a parameter cannot change."""
    tags = {"tunery.study": name.title, "tunery.state": study.state, "tunery.message": study.message}
    tags |= {"tunery.owner": study.owner, "mlflow.note.content": definition.spec.description}
    if best:
        tags |= {"tunery.best.trial": str(best.number), "tunery.best.parameters": canonical(best.parameters)}
    values = _objective_values(best, definition, "best/")
    results = {name: Point(study.total, value, study.update_time) for name, value in values.items()}
    end_time = study.update_time if study.ended else None
    return Run(name=name, status=_STUDY_STATUS[study.state], end_time=end_time, tags=tags, results=results)


def trial_run(
    name: RunName, trial: TrialRecord, definition: Definition, points: Iterable[PointRecord], changed_at: float
) -> Run:
    """A result is dated `changed_at`, so that a corrected one is the later."""
    metrics: dict[str, list[Point]] = {}
    for point in points:
        step = math.floor(max(-MAX_STEP, min(point.step, MAX_STEP)))
        metrics.setdefault(point.metric, []).append(Point(step, point.value, point.time))
    values = {metric: value for metric, value in trial.metrics.items() if not series_of(trial, metric).points}
    values |= _objective_values(trial, definition, "result/")
    tags = {
        "tunery.study": definition.spec.name,
        "tunery.trial": trial.number,
        "tunery.state": trial.state,
        "tunery.message": "; ".join(filter(None, (trial.message, trial.violation))),
        "tunery.seed": trial.seed,
        "tunery.repeat_of": trial.repeat_of,
        "tunery.worker": trial.worker,
        "tunery.corrected_parameters": canonical(trial.parameters) if trial.suggested else None,
        "tunery.code.digest": trial.code.get("digest"),
        "tunery.code.dirty": trial.code.get("dirty"),
        "mlflow.source.git.commit": trial.code.get("commit"),
        "mlflow.note.content": trial.note,
    }
    return Run(
        name=name,
        status=_TRIAL_STATUS[trial.state],
        end_time=trial.end_time,
        parameters=_texts(trial.parameters),
        tags=_texts({key: "" if value is None else value for key, value in tags.items()}),
        metrics=metrics,
        results={name: Point(0, value, changed_at) for name, value in values.items()},
    )


def _objective_values(trial: TrialRecord | None, definition: Definition, prefix: str) -> dict[str, float]:
    """NaN where it has no result. A result need not be its curve's last point, which a tracker's tables show."""
    metrics = trial.metrics if trial and trial.loss is not None else {}
    return {prefix + each.metric: metrics.get(each.metric, math.nan) for each in definition.objectives}


def _texts(values: Mapping[str, Any]) -> dict[str, str]:
    """As `mlflow.log_param` writes them."""
    return {name: str(value) for name, value in values.items()}
