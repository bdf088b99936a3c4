"""What people say of trials afterwards: results in bulk, corrections, notes, and that one was abandoned."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from tunery.errors import FailedPreconditionError, InvalidArgumentError
from tunery.values import as_text, canonical
from tunery_server.search import point_key
from tunery_server.store.records import Cancel, Fault, Holder, TrialRecord, TrialState
from tunery_server.studies import budget, warm_start
from tunery_server.studies.results import curves, deviations, ranking
from tunery_server.studies.results.ranking import Result
from tunery_server.studies.suggest import flow
from tunery_server.studies.transaction import StudyTransaction, cut_short, one_line
from tunery_server.studies.trials import lifecycle, repeats

MAX_NOTE = 2000


@dataclass(frozen=True, kw_only=True)
class Correction:
    """What is said of one trial. What it leaves out stays as it is."""

    trial: int
    parameters: Mapping[str, Any]
    metrics: Mapping[str, float]
    state: TrialState | None
    abandon: bool
    note: str | None
    remove_metrics: Collection[str] = ()


@dataclass
class Corrections:
    """Call `take` for each account, and then `finish`. An account that is already true changes nothing."""

    transaction: StudyTransaction
    may_correct: bool
    may_complete: bool
    changes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _has_freed_points: bool = False
    _has_revised_endings: bool = False
    _new_failures: int = 0

    def take(self, correction: Correction) -> TrialRecord:
        trial = self.transaction.trial(correction.trial)
        if correction.abandon and correction.state:
            raise InvalidArgumentError("give only one of a state and `abandon`", "state")
        said = [self._move(trial, correction.parameters) if correction.parameters else ""]
        has_new_note = correction.note not in (None, trial.note)
        if correction.note is not None:
            trial.note = _checked_note(correction.note)
        if correction.abandon:
            said.append(self._abandon(trial))
        elif correction.state or correction.metrics or correction.remove_metrics:
            said.append(self._conclude(trial, correction))
        if has_new_note:
            said.append(f"note: {trial.note}" if trial.note else "note removed")
        if any(said):
            self.changes.append(one_line(f"trial {trial.number}: {'; '.join(filter(None, said))}"))
        return trial

    def finish(self) -> None:
        transaction, study = self.transaction, self.transaction.study
        if self._has_freed_points or self._has_revised_endings:
            study.corrections += 1
            transaction.reconsider_ending()
        if self._has_freed_points:
            study.sweep, study.exhausted = 0, False
            # The repeats of an abandoned trial give up its point too.
            transaction.recount()
            transaction.save()
            flow.note_exhaustion(transaction)
        if self._has_revised_endings:
            self._take_up_again()
            self._count_again()
            warm_start.renew_copies(transaction)

    def _move(self, trial: TrialRecord, given: Mapping[str, Any]) -> str:
        space, old = self.transaction.definition.space, trial.parameters
        new = deviations.really_used(space, old, given)
        if not (news := _differences(old, new)):
            return ""
        self._check_allowed(trial, news)
        _check_has_no_job(trial)
        if trial.state == TrialState.PENDING and not space.contains(new):
            raise FailedPreconditionError(
                f"trial {trial.number} has not started, so its parameters must lie in the search space"
            )
        suggested = trial.suggested or old
        trial.parameters, trial.suggested = new, suggested if _differences(suggested, new) else {}
        point = deviations.searched(space, trial)
        if not trial.abandoned:
            trial.point = point_key(point)
        repeats.regroup(self.transaction, trial)
        self._has_freed_points = True
        self._has_revised_endings |= trial.ended
        try:
            space.admit(point)
        except InvalidArgumentError as error:
            problem = f"{error.field}: {error.problem.partition(';')[0]}"
            self._warn(trial, f"{problem}; it is kept, but the search learns from it only once the space is widened")
        else:
            if rounded := [f"{name}={as_text(point[name])}" for name in new if new[name] != point[name]]:
                self._warn(trial, f"it is kept as given, and the search takes it as the nearest, {' '.join(rounded)}")
        return news

    def _abandon(self, trial: TrialRecord) -> str:
        if trial.abandoned:
            return ""
        if not self._awaits_result(trial):
            self._check_allowed(trial, f"{trial.state} -> abandoned")
        had = f"it had {_pairs(trial.metrics)}" if trial.metrics else ""
        before, end_time = trial.message if trial.ended else "", trial.end_time
        self._has_freed_points = True
        self._has_revised_endings |= trial.ended
        trial.abandoned, trial.point, trial.fault, trial.metrics = True, b"", Fault.NONE, {}
        curves.disown_points(trial)
        self.transaction.stop_trial(trial, "; ".join(filter(None, (before, "abandoned", had))), Cancel.STOP)
        trial.end_time = end_time or trial.end_time
        # A program that holds a lease is told to stop, and may still complete its run.
        if trial.holder == Holder.CLIENT and trial.lease is None:
            trial.holder = Holder.NOBODY
        return "; ".join(filter(None, ("abandoned", had)))

    def _conclude(self, trial: TrialRecord, correction: Correction) -> str:
        objectives, awaits = self.transaction.definition.objectives, self._awaits_result(trial)
        lifecycle.check_metrics(trial, correction.metrics)
        metrics = {name: value for name, value in trial.metrics.items() if name not in correction.remove_metrics}
        metrics |= correction.metrics
        has_result = any(objective.metric in correction.metrics for objective in objectives)
        stays = trial.ended and (not has_result or (trial.state == TrialState.STOPPED and trial.loss is not None))
        state = correction.state or (TrialState(trial.state) if stays else TrialState.SUCCEEDED)
        if state == TrialState.SUCCEEDED:
            lifecycle.check_result(metrics, objectives)
        is_infeasible = state in (TrialState.SUCCEEDED, TrialState.STOPPED) and ranking.not_finite(metrics, objectives)
        outcome = TrialState.INFEASIBLE if is_infeasible else state
        if outcome == trial.state and not _differences(trial.metrics, metrics):
            return ""
        if not (trial.ended or self.may_complete):
            raise FailedPreconditionError(f"trial {trial.number} is still {trial.state}; complete it instead")
        _check_has_no_job(trial)
        if awaits:
            trial.metrics = metrics
            self.transaction.end_trial(trial, state, "")
            said = f"{trial.state} with {_pairs(metrics)}" if metrics else trial.state
        else:
            said = self._revise(trial, metrics, state, outcome)
        trial.holder = Holder.NOBODY
        # Where results are pooled, it is the point's mean that must keep the constraints.
        if trial.violation and not self.transaction.study.has_repeats:
            self._warn(trial, f"it cannot be the best: {trial.violation}")
        return said

    def _revise(self, trial: TrialRecord, metrics: dict[str, float], state: TrialState, outcome: TrialState) -> str:
        transaction, old = self.transaction, trial.metrics
        was = "abandoned" if trial.abandoned else trial.state
        news = ", ".join(filter(None, (f"{was} -> {outcome}" * (was != outcome), _differences(old, metrics))))
        # A value that was missing contradicts nothing.
        if was != outcome or _differences(old, {name: metrics[name] for name in old.keys() & metrics.keys()}):
            self._check_allowed(trial, news)
            trial.message = one_line("; ".join(filter(None, (trial.message, f"corrected: {news}"))))
        if any(old.get(each.metric) != metrics.get(each.metric) for each in transaction.definition.objectives):
            curves.disown_points(trial)
        if trial.abandoned:
            trial.abandoned, trial.point = False, point_key(deviations.searched(transaction.definition.space, trial))
            self._has_freed_points = True
        if state != trial.state:
            trial.fault = Fault.TRIAL if state == TrialState.FAILED else Fault.NONE
            self._new_failures += state == TrialState.FAILED
        trial.state, trial.metrics = state, metrics
        transaction.rank(trial)
        self._has_revised_endings = True
        return news

    def _awaits_result(self, trial: TrialRecord) -> bool:
        """An experiment goes on though its study ends, and so the trial is stopped, meanwhile."""
        return not trial.ended or (trial.state == TrialState.STOPPED and trial.loss is None and not trial.abandoned)

    def _check_allowed(self, trial: TrialRecord, news: str) -> None:
        if not self.may_correct:
            raise FailedPreconditionError(
                f"trial {trial.number} is recorded differently, and would change ({news[:300]}); "
                "nothing was changed; if the new values are right, allow corrections (--correct)"
            )

    def _warn(self, trial: TrialRecord, text: str) -> None:
        self.warnings.append(one_line(f"trial {trial.number}: {text}"))

    def _take_up_again(self) -> None:
        """The trials that were stopped for a target which, it turns out, was not reached."""
        transaction = self.transaction
        if transaction.study.stop_reason is not None or ((limit := transaction.limit) and limit.stops_trials):
            return
        for trial in transaction.in_states(TrialState.STOPPED):
            if not (trial.message.startswith(cut_short("")) and trial.message.endswith(budget.REACHED_TARGET)):
                continue
            if trial.holder == Holder.CLIENT and trial.lease is None:
                transaction.give_back(trial)
            elif not trial.run:
                transaction.start_over(trial, "")

    def _count_again(self) -> None:
        """Plays the endings again, for the limits that depend on their order."""
        transaction, study = self.transaction, self.transaction.study
        ended = transaction.in_states(
            TrialState.SUCCEEDED, TrialState.STOPPED, TrialState.FAILED, TrialState.INFEASIBLE
        )
        front: list[Result] = []
        gainless = failures = outside = 0
        for trial in sorted(ended, key=lambda trial: (trial.end_time or 0, trial.number)):
            if trial.state == TrialState.FAILED:
                counts = transaction.counts_as_failure(trial)
                failures, outside = failures + (counts and trial.repeat_of is None), outside + (not counts)
                study.last_failure = budget.why_failed(trial)
            elif trial.loss is not None or trial.state == TrialState.INFEASIBLE:
                failures = 0
                if trial.repeat_of is not None:
                    continue
                entry = None if trial.violation else ranking.result_of(trial, transaction.definition.objectives)
                front = ranking.merge(front, entry) if entry else front
                is_counted = entry not in front and (trial.end_time or math.inf) > study.streak_start
                gainless = gainless + 1 if is_counted else 0
        study.gainless_streak, study.failed_outside = gainless, outside
        # A retry or a change to the study may have forgiven some.
        study.failure_streak = min(failures, study.failure_streak + self._new_failures)


def _check_has_no_job(trial: TrialRecord) -> None:
    if trial.holder == Holder.WORKER or (not trial.ended and trial.run_spec is not None):
        raise FailedPreconditionError(f"trial {trial.number} is with a worker; wait for it to end, or stop it first")


def _checked_note(note: str) -> str:
    if len(note) > MAX_NOTE:
        raise InvalidArgumentError(f"may have {MAX_NOTE:,} characters at most; this one has {len(note):,}", "note")
    if "\0" in note:
        raise InvalidArgumentError("must not hold a NUL", "note")
    return note


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    def shown(values: Mapping[str, Any], name: str) -> str:
        return canonical(values[name]) if name in values else "none"

    pairs = {name: (shown(old, name), shown(new, name)) for name in sorted({*old, *new})}
    return ", ".join(f"{name} {before} -> {after}" for name, (before, after) in pairs.items() if before != after)


def _pairs(metrics: Mapping[str, float]) -> str:
    return " ".join(f"{name}={metrics[name]:.15g}" for name in sorted(metrics))
