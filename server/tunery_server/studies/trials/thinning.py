"""Bounds the points that are stored of a run's output. A trial's result is summed up apart from them, and is exact."""

from collections.abc import Mapping

from tunery_server.store import points
from tunery_server.store.records import TrialRecord
from tunery_server.studies.transaction import StudyTransaction

WHOLE_POINTS = 200_000
"""So many of a curve's first points are never thinned."""
WHOLE_POINTS_IN_ALL = 1_000_000
"""Shared by the metrics that are neither objectives nor constraints."""


def counts(trial: TrialRecord) -> dict[str, int]:
    return {metric: series[0] for metric, series in trial.series.items()}


def thin_long_curves(transaction: StudyTransaction, trial: TrialRecord, before: Mapping[str, int]) -> None:
    """`before` has the `counts` before the latest reports. A curve is thinned each time it has grown by a tenth."""
    definition = transaction.definition
    for metric, count in counts(trial).items():
        whole, recent = WHOLE_POINTS, definition.stopper.needs_recent if definition.stopper else 0
        if metric not in definition.wanted_metrics:
            whole, recent = min(whole, WHOLE_POINTS_IN_ALL // len(trial.series)), 0
        if count > whole and count // (whole // 10) > before.get(metric, 0) // (whole // 10):
            points.thin(transaction.sql, trial, metric, first=whole, between=whole // 40, last=max(whole // 40, recent))
