"""Stores a trial's reports one by one, so that how they were batched decides nothing."""

import functools
from collections.abc import Sequence

from tunery_server.collectors import CollectorError, Report
from tunery_server.collectors.report import COUNTED, Finality
from tunery_server.store import points
from tunery_server.store.records import Cancel, TrialRecord, TrialState
from tunery_server.studies import cost, early_stopping
from tunery_server.studies.results.curves import Curves, series_of
from tunery_server.studies.transaction import StudyTransaction
from tunery_server.studies.trials import result_checks, thinning
from tunery_server.studies.trials.resumed_runs import RunJoiner


def record(
    transaction: StudyTransaction, trial: TrialRecord, reports: Sequence[Report], *, may_stop: bool = True
) -> None:
    """For a caller's reports. All are stored, also those after one that stops the trial."""
    _record(transaction, trial, reports, may_stop=may_stop, is_output=False)


def record_output(
    transaction: StudyTransaction, trial: TrialRecord, reports: Sequence[Report], *, may_stop: bool
) -> None:
    """For a job's output, of which nothing counts after a stop. Raises CollectorError where units differ."""
    before = thinning.counts(trial)
    _record(transaction, trial, reports, may_stop=may_stop, is_output=True)
    thinning.thin_long_curves(transaction, trial, before)


def _record(
    transaction: StudyTransaction, trial: TrialRecord, reports: Sequence[Report], *, may_stop: bool, is_output: bool
) -> None:
    if trial.abandoned:
        return
    joiner = RunJoiner(transaction, trial)
    reports = joiner.decide(reports)
    _ReportWriter(transaction, trial, joiner, may_stop=may_stop, is_output=is_output).take(reports)


class _ReportWriter:
    def __init__(
        self, transaction: StudyTransaction, trial: TrialRecord, joiner: RunJoiner, *, may_stop: bool, is_output: bool
    ) -> None:
        self._joiner = joiner
        definition = transaction.definition
        self._transaction, self._trial, self._is_output = transaction, trial, is_output
        self._curves = Curves(trial, definition.objectives, definition.wanted_metrics)
        self._may_stop = may_stop and not trial.ended and trial.repeat_of is None
        self._watched = list(definition.stopper.objectives) if definition.stopper and self._may_stop else []

    def take(self, reports: Sequence[Report]) -> None:
        transaction, trial, curves = self._transaction, self._trial, self._curves
        if self._may_stop:
            early_stopping.note_problem(transaction)
        reason = None
        try:
            for report in map(self._joiner.align, reports):
                reason = reason or self._judge_what_it_settles(report)
                if reason and self._is_output:
                    break
                for metric in report.discards:
                    self._store_points()
                    self._joiner.discard(metric, curves)
                self._joiner.rewind_for(report, curves)
                before = {name: (curves[name].points, curves[name].step) for name in self._watched}
                curves.add(report)
                if self._watched and not reason:
                    reason = self._judge(report, before)
        finally:
            self._store_points()
            curves.save()
            self._joiner.save()
            cost.note_reported(trial, transaction.definition.cost_metric)
        if reason:
            transaction.stop_trial(trial, reason, Cancel.STOP)
        elif trial.state == TrialState.STOPPED and not curves.reported.isdisjoint(
            transaction.definition.wanted_metrics
        ):
            transaction.rank(trial)

    def _judge_what_it_settles(self, report: Report) -> str | None:
        """A point that the program might have replaced is final once the program has moved on."""
        for metric in self._watched:
            series = self._curves[metric]
            if series.unjudged_since and report.step not in (None, series.step):
                since, series.unjudged_since = series.unjudged_since, None
                if report.finality != Finality.UNJUDGED and (reason := self._ask({metric: since}, report)):
                    return reason
        return None

    def _judge(self, report: Report, before: dict[str, tuple[int, float | None]]) -> str | None:
        settled = {}
        for metric in self._watched:
            series = self._curves[metric]
            if metric not in report.metrics or report.finality == Finality.UNJUDGED:
                continue
            if self._may_be_replaced(metric, report):
                series.unjudged_since = series.unjudged_since or before[metric]
            else:
                settled[metric], series.unjudged_since = series.unjudged_since or before[metric], None
        return self._ask(settled, report) if settled else None

    def _may_be_replaced(self, metric: str, report: Report) -> bool:
        stopper = self._transaction.definition.stopper
        if report.finality == Finality.STATED or report.step is None or not (stopper and stopper.needs_settled):
            return False
        if report.finality == Finality.RUNNING or self._curves[metric].is_replaced:
            return True
        # In its first step, only other trials can tell how often the program prints.
        best = self._best_trial if self._curves[metric].points == 1 else None
        return bool(best and series_of(best, metric).is_replaced)

    def _ask(self, before: dict[str, tuple[int, float | None]], report: Report) -> str | None:
        if (marker := self._transaction.definition.final_marker) and marker in self._curves:
            return None
        metric = early_stopping.due_metric(self._transaction, self._curves, before)
        if metric is None or self._has_passed(metric) or self._may_count_batches(metric):
            return None
        for each in self._watched if self._is_output else ():
            if problem := result_checks.unit_change(each, self._curves[each], self._best_trial):
                raise CollectorError(problem)
        self._store_points()
        is_printed = report.finality != Finality.STATED
        return early_stopping.reason_to_stop(
            self._transaction, self._trial, self._curves, metric, is_printed=is_printed
        )

    def _may_count_batches(self, metric: str) -> bool:
        """Counted points are steps only if a trial has been seen to end without giving any."""
        if self._curves[metric].restart != COUNTED:
            return False
        return not (self._best_trial and series_of(self._best_trial, metric).restart == COUNTED)

    def _has_passed(self, metric: str) -> bool:
        """A lost run must not cost a trial what it had won, against peers that have come since."""
        stopper = self._transaction.definition.stopper
        compares = bool(stopper and (stopper.needs_peers or stopper.needs_curves))
        return compares and self._joiner.was_judged(metric, self._curves[metric].step or 0)

    def _store_points(self) -> None:
        points.put(self._transaction.sql, self._trial, self._curves.points, self._transaction.now)
        self._curves.points = {}

    @functools.cached_property
    def _best_trial(self) -> TrialRecord | None:
        return self._transaction.best_besides(self._trial)
