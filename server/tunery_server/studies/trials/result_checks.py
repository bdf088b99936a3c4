"""Why what was read from a run's output is no result. Pure."""

import itertools
import math

from tunery.v1.spec_pb2 import METRICS_SOURCE_MLFLOW, METRICS_SOURCE_PUSH, MetricsSpec
from tunery_server.collectors import ReaderState, diagnosis
from tunery_server.collectors.reader import FILE_SOURCES
from tunery_server.collectors.readings import units
from tunery_server.store.records import TrialRecord
from tunery_server.studies.results import ranking
from tunery_server.studies.results.curves import Series, series_of
from tunery_server.studies.spec.definition import Definition

_VERBS = {METRICS_SOURCE_PUSH: "reported", METRICS_SOURCE_MLFLOW: "logged"}


def why_unsure(
    definition: Definition, metrics: MetricsSpec, state: ReaderState, trial: TrialRecord, best: TrialRecord | None
) -> str:
    """At a run's end: a value that could not be read, or a change of unit. `best` is the study's best other trial."""
    whole_curves = {objective.metric for objective in definition.objectives if objective.use_best}
    for metric in definition.wanted_metrics:
        series = series_of(trial, metric)
        unread = diagnosis.unread(metrics, state, metric, needs_curve=metric in whole_curves or bool(series.folds))
        if problem := unread or unit_change(metric, series, best):
            return problem
    return ""


def why_missing(definition: Definition, metrics: MetricsSpec, state: ReaderState, trial: TrialRecord) -> str:
    """Empty if the run gave every objective."""
    missing = next(iter(ranking.missing(trial.metrics, definition.objectives) or sorted(state.provisional)), None)
    if missing is None:
        return ""
    if missing in trial.metrics:
        return f"printed `{missing}` only during the training"
    is_file = metrics.source in FILE_SOURCES
    verb = _VERBS.get(metrics.source, "wrote" if is_file else "printed")
    why = diagnosis.about_files(metrics, state) if is_file else ""
    if definition.spec.run.wandb and not trial.metrics:
        why = "nothing came from `wandb.log`; if the command sets PYTHONPATH, write PYTHONPATH=DIR:$PYTHONPATH"
    nearest = diagnosis.mention(metrics, state, missing)
    seen = ranking.seen(trial.metrics, missing) if trial.metrics or not (why or nearest) else ""
    return "; ".join(filter(None, (f"never {verb} `{missing}`", why, seen, nearest)))


def unit_change(metric: str, own: Series, best: TrialRecord | None) -> str:
    """Among a trial's own printed points, or against those of the study's best trial."""
    if not own.line:
        return ""
    samples = _samples(own)
    pairs = [(one, "also", other) for one, other in itertools.combinations(samples, 2)]
    if best:
        pairs += itertools.product(samples, [f"trial {best.number}"], _samples(series_of(best, metric)))
    for one, whose, other in pairs:
        if units.differ(one, other):
            return (
                f"`{metric}` changes its unit: it printed {units.describe(*one)}, and {whose} printed "
                f"{units.describe(*other)}; print it in one unit throughout. Its last line was `{own.line}`"
            )
    return ""


def _samples(series: Series) -> list[tuple[float, str]]:
    """For each of its units, the largest value."""
    largest = dict(series.earlier_units)
    if series.last is not None and abs(series.last) > abs(largest.get(series.unit, 0)):
        largest[series.unit] = series.last
    return [(value, unit) for unit, value in largest.items() if math.isfinite(value)]
