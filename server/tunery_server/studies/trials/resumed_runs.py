"""Joins a resumed run's reports to its trial's curve, and gives a run that has started over a curve of its own.

Each run's points stay in its own log. The joined curve is stored once more, so that it is read like any other.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from tunery_server.collectors import Report
from tunery_server.collectors.points.builder import MAX_CHECKS
from tunery_server.collectors.report import SUMMARY, AlignedStep
from tunery_server.store import points
from tunery_server.store.records import TrialRecord, TrialState
from tunery_server.studies.results import curves, resumption
from tunery_server.studies.results.curves import Curves, series_of
from tunery_server.studies.results.resumption import NO_FOLD, Position, Resumption, Start
from tunery_server.studies.transaction import StudyTransaction

_SUMMARY_FIELDS = ("series", "metrics", "step", "gave_step")


class RunJoiner:
    """For one batch of a run's reports. The trial's record has its state only after `save`."""

    def __init__(self, transaction: StudyTransaction, trial: TrialRecord) -> None:
        self._transaction, self._trial = transaction, trial
        self._objectives = transaction.definition.objectives
        self._state = Resumption.of(trial)

    def decide(self, reports: Sequence[Report]) -> Sequence[Report]:
        """Stores those that leave it open whether the run has resumed, and returns the rest."""
        state, trial, transaction = self._state, self._trial, self._transaction
        if state.start != Start.UNDECIDED:
            return reports
        own = replace(trial, curve_run=None, series={}, metrics={}, step=None, gave_step=False)
        own = replace(own, **state.own)
        own_curves, held = Curves(own, self._objectives, transaction.definition.wanted_metrics), 0
        for report in reports:
            if (start := self._start_shown_by(report, own_curves)) is not Start.UNDECIDED:
                state.start = start
                break
            for metric in report.discards:
                own_curves.discard(metric)
                points.discard(transaction.sql, own, metric)
            own_curves.add(report)
            held += 1
        points.put(transaction.sql, own, own_curves.points, transaction.now)
        own_curves.save()
        if state.start in (Start.NEW, Start.RESTARTED):
            self._start_curve(own)
            return reports[held:]
        state.own = {name: getattr(own, name) for name in _SUMMARY_FIELDS}
        if own_curves.reported and (not trial.ended or trial.state == TrialState.STOPPED):
            # A run that finds its training done may only print the result.
            results = own_curves.reported - self._repeated_checks(own)
            curves.set_values(trial, self._objectives, {name: own.metrics[name] for name in results})
            if trial.ended:
                transaction.rank(trial)
        if state.start == Start.RESUMED:
            self._join(reports[held])
        return reports[held:]

    def align(self, report: Report) -> Report:
        """Gives it the step, the place and the fold that it would have had in a run that was never cut off."""
        state = self._state
        if state.start != Start.RESUMED:
            # A run that an older release began to read has no opening, and its later steps are none.
            if state.opening or not self._trial.gave_step:
                resumption.extend_opening(state.opening, report)
            return report
        place, step, fold, offset = report.place, report.step, report.fold, state.fold_offset
        if place and step is not None:
            if state.epoch_offset is None:
                self._find_epoch_offset(place, step)
            offset = state.epoch_offset or offset
        if state.folds_done:
            restart, position = place or (0, step or 0)
            place = AlignedStep(restart + state.folds_done, position)
            fold = fold if fold in (None, SUMMARY) else (fold or 0) + state.folds_done
        elif place and not place.restart and state.steps_span_epochs:
            place = None
        return replace(report, step=None if step is None else step + offset, place=place, fold=fold)

    def rewind_for(self, report: Report, trial_curves: Curves) -> None:
        """A resumed run goes back to its checkpoint, so a metric's first point replaces those from its step on."""
        state = self._state
        for metric in report.metrics if state.start == Start.RESUMED else ():
            if metric not in state.joined_at:
                step = state.joined_at[metric] = trial_curves.step_for(report, metric)
                self._rewind(metric, step, trial_curves)

    def discard(self, metric: str, trial_curves: Curves) -> None:
        """Drops the run's own points of the metric."""
        points.discard(self._transaction.sql, self._trial, metric)
        if self._state.start != Start.RESUMED:
            trial_curves.discard(metric)
        elif (step := self._state.joined_at.pop(metric, None)) is not None:
            self._rewind(metric, step, trial_curves)

    def was_judged(self, metric: str, step: float) -> bool:
        """Whether the curve had passed this step before it was started over."""
        return step <= self._state.judged.get(metric, -math.inf)

    def save(self) -> None:
        self._state.save(self._trial)

    def _start_shown_by(self, report: Report, own: Curves) -> Start:
        state, trial = self._state, self._trial
        if resumption.extend_opening(state.own_opening, report):
            return resumption.by_steps(state.opening, state.own_opening, curves.furthest_step(trial))
        if report.step is not None:
            return Start.UNDECIDED
        objectives = [each.metric for each in self._objectives if each.metric in report.metrics]
        if any(own[metric].points >= MAX_CHECKS for metric in objectives):
            return Start.NEW
        if state.opening:
            return Start.UNDECIDED
        firsts = [metric for metric in report.metrics if metric not in own and series_of(trial, metric).points > 1]
        if objectives and all(series_of(trial, metric).points < 2 for metric in objectives) and not firsts:
            return Start.NEW if any(metric in trial.series for metric in objectives) else Start.UNDECIDED
        telling = [metric for metric in firsts if metric in objectives] or firsts
        ends = ((points.ends(self._transaction.sql, trial, metric), report.metrics[metric]) for metric in telling)
        return resumption.by_values((*both, value) for both, value in ends if both)

    def _repeated_checks(self, own: TrialRecord) -> set[str]:
        """The objectives of which the run gave only the curve's first point, as of a model that is not yet loaded."""
        found = set()
        for metric in (each.metric for each in self._objectives if own.gave_step):
            series, start = series_of(own, metric), points.of_curve(self._transaction.sql, self._trial, metric, 2)
            if len(start) > 1 and series.step == start[0][0] and not series.is_replaced:
                found.add(metric)
        return found

    def _start_curve(self, own: TrialRecord) -> None:
        state, trial = self._state, self._trial
        # Anything less is a guess: a curve that overfits returns to its first values, and a checkpoint may be early.
        repeats_opening = bool(state.opening) and state.own_opening == state.opening
        if not repeats_opening:
            curves.inherit_best(own, trial, self._objectives)
        if state.start == Start.RESTARTED and state.losses:
            for metric in (each.metric for each in self._objectives):
                if (step := series_of(trial, metric).step) is not None:
                    state.judged[metric] = max(step, state.judged.get(metric, step))
        for name in _SUMMARY_FIELDS:
            setattr(trial, name, getattr(own, name))
        trial.curve_run, state.seconds = None, 0
        state.opening, state.own_opening, state.own = state.own_opening, [], {}

    def _join(self, first: Report) -> None:
        state, trial, tx = self._state, self._trial, self._transaction.sql
        points.join(tx, trial)
        trial.resumed_seconds, state.own_opening, state.own = state.seconds, [], {}
        first_fold = next((fold for each in state.opening if (fold := Position(*each).fold) != NO_FOLD), None)
        if first.fold_label is not None and first_fold is not None:
            state.folds_done = max(0, int(first.fold_label - first_fold) - (first.fold or 0))
        if state.folds_done and first.step is not None:
            state.fold_offset = points.last_step_before(tx, trial, state.folds_done, None) or 0

    def _find_epoch_offset(self, place: AlignedStep, step: float) -> None:
        """The collector adds up steps that restart in each epoch, but only from the start of the run's own log."""
        state = self._state
        state.epoch_offset = 0
        if place.restart:
            return
        done = points.last_step_before(self._transaction.sql, self._trial, state.folds_done, math.floor(place.position))
        if done is not None and (step <= done or state.folds_done):
            state.epoch_offset = done
        else:
            state.steps_span_epochs = done is not None

    def _rewind(self, metric: str, step: float, trial_curves: Curves) -> None:
        tx, trial = self._transaction.sql, self._trial
        if metric in trial_curves and (count := points.cut(tx, trial, metric, step)):
            trial_curves.rewind(metric, count, points.tail(tx, trial, metric))
