"""One transaction on one study: the moves that its trials can make, and what follows for the study."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from tunery.errors import NotFoundError
from tunery_server.search import point_key
from tunery_server.store import runs, studies, tracked_studies, trials
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import (
    STOP,
    UNFINISHED,
    Cancel,
    Fault,
    Holder,
    RunRecord,
    StudyRecord,
    StudyState,
    TrialRecord,
    TrialState,
)
from tunery_server.studies import budget, cost, run_state_machine
from tunery_server.studies.pareto_front import ParetoFront
from tunery_server.studies.pooled_ranking import PooledRanking
from tunery_server.studies.results import constraints, curves, deviations, ranking
from tunery_server.studies.results.ranking import Result
from tunery_server.studies.results.resumption import Resumption
from tunery_server.studies.run_state_machine import CancelAsked
from tunery_server.studies.spec.definition import Definition

MAX_MESSAGE = 500
ABSENCE = 3.0
"""A driver renews its lease every second, and is absent once it has not for this long."""


def one_line(text: str) -> str:
    line = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text[: 20 * MAX_MESSAGE]).strip()
    return line if len(line) <= MAX_MESSAGE else line[: MAX_MESSAGE - 3] + "..."


def cut_short(reason: str) -> str:
    """The message of a trial that its study's end has stopped."""
    return one_line(f"the study ended: {reason}")


def no_such_trial(study: StudyRecord, number: int) -> NotFoundError:
    has = f"its trials are numbered 1 to {study.total}" if study.total else "it has none yet"
    return NotFoundError(f"study `{study.name}` has no trial {number}; {has}")


class StudyTransaction:
    """Holds the study's lock. Rules change the records that it hands out, and `commit` writes what changed."""

    def __init__(
        self, tx: Transaction, study: StudyRecord, now: float, definitions: Callable[[int], Definition]
    ) -> None:
        self.sql = tx
        self.study = study
        self.now = now
        self._stored_definitions = definitions
        self.new_points: set[bytes] = set()
        self.reply: bytes | None = None
        """Stored with the request's id, for a repeat of it. While it is None, the request has not been carried out."""
        self.front = ParetoFront(tx, study)
        self.pooled = PooledRanking(tx, study, self.definition_at)
        self._definition: Definition | None = None
        self._trials: dict[int, TrialRecord] = {}
        self._counted: dict[int, tuple[str, ...]] = {}
        self._costs: dict[int, tuple[float, int]] = {}
        self._given_up: list[TrialRecord] = []
        """First trials whose waiting repeats are still to be dropped."""
        self._runs: dict[tuple[int, int], RunRecord] = {}
        self._wrote = False

    @property
    def definition(self) -> Definition:
        self._definition = self._definition or self._stored_definitions(self.study.revision)
        return self._definition

    def definition_at(self, revision: int) -> Definition:
        return self.definition if revision == self.study.revision else self._stored_definitions(revision)

    def redefine(self, definition: Definition) -> None:
        self._definition = definition
        self.study.revision += 1
        spec = definition.spec.SerializeToString(deterministic=True)
        studies.add_spec(self.sql, self.study.id, self.study.revision, spec, self.now)
        tracked_studies.set_tracker(self.sql, self.study.id, definition.spec.track)

    @property
    def limit(self) -> budget.Limit | None:
        self.recount()
        if self.study.has_repeats or self.definition.wants_repeats:
            winner: int | None = self.study.target_trial
        else:
            winner = self.front.meeting_target(self.definition.objectives)
        return budget.reached(self.study, self.definition, self.now, winner)

    def reconsider_ending(self) -> None:
        """After a change that may lift the limit at which a confirmed study is held. A stopped one stays so."""
        if self.study.stop_reason is None:
            self.study.ending = {}

    def trial(self, number: int) -> TrialRecord:
        found = self._trials.get(number) or trials.find(self.sql, self.study.id, number)
        if found is None:
            raise no_such_trial(self.study, number)
        return self.track([found])[0]

    def track(self, loaded: Iterable[TrialRecord]) -> list[TrialRecord]:
        """Swaps each for this transaction's own copy, where it has one."""
        tracked = [self._trials.setdefault(trial.number, trial) for trial in loaded]
        for trial in tracked:
            self._counted.setdefault(trial.number, _counters(trial))
            self._costs.setdefault(trial.number, (trial.cost_at(self.study.update_time), trial.cost_rate))
        return tracked

    def in_states(self, *states: str) -> list[TrialRecord]:
        self.save()
        return self.track(trials.page(self.sql, self.study.id, states))

    def queued(self, limit: int, *, only_confirming: bool) -> list[TrialRecord]:
        self.save()
        study_id = self.study.id
        return self.track(
            trials.waiting(self.sql, study_id, client_launched=False, limit=limit, only_confirming=only_confirming)
        )

    def of_point(self, trial: TrialRecord) -> list[TrialRecord]:
        """Its point's first trial and the repeats of that, in order."""
        first = trial.first_trial
        self.track(trials.of_point(self.sql, self.study.id, first))
        own = (each for each in self._trials.values() if each.first_trial == first)
        return sorted(own, key=lambda each: each.number)

    def best_besides(self, trial: TrialRecord) -> TrialRecord | None:
        number = self.study.best_trial
        if number == trial.number:
            number = next(iter(self.front.numbers(limit=2)[1:]), 0)
        return self.trial(number) if number else None

    def taken(self, keys: Collection[bytes]) -> set[bytes]:
        """Of some points' keys, those that trials have, stored or just added."""
        return self.new_points.intersection(keys) | trials.taken_points(self.sql, self.study.id, list(keys))

    def is_free(self, point: dict[str, Any]) -> bool:
        return not self.taken([point_key(point)])

    def add_trial(self, parameters: dict[str, Any], origin: str, *, with_repeats: bool = True) -> TrialRecord:
        """A new point's first trial. The repeats that the study gives each point wait behind it."""
        trial = self._new_trial(parameters, origin)
        for index in range(self._within_max_trials(self.definition.repeats - 1) if with_repeats else 0):
            self._new_repeat(trial, index + 1)
        return trial

    def complete_repeats(self, first: TrialRecord) -> None:
        """Queues those that a point lacks under `repeats: N`."""
        missing = self.definition.repeats - sum(not each.abandoned for each in self.of_point(first))
        self.add_repeats([first], self._within_max_trials(missing))

    def add_repeats(self, points: Sequence[TrialRecord], each: int = 1, origin: str = "") -> list[TrialRecord]:
        """Queues these trials' points on their next unused seeds; in turns, so that they stay on equal terms."""
        unused = [self._unused_seeds(trial) for trial in points]
        turns = list(zip(points, unused, strict=True)) * each
        return [self._new_repeat(trial, next(indices), origin) for trial, indices in turns]

    def _unused_seeds(self, trial: TrialRecord) -> Iterator[int]:
        used = {each.seed_index for each in self.of_point(trial) if each.run or not each.abandoned}
        return (index for index in count() if index not in used)

    def _within_max_trials(self, wanted: int) -> int:
        most = self.definition.spec.budget.max_trials
        return max(0, min(wanted, most - self.study.spent) if most else wanted)

    def _new_repeat(self, trial: TrialRecord, seed_index: int, origin: str = "") -> TrialRecord:
        self.begin_pooling()
        repeat = self._new_trial(trial.parameters, origin or f"repeat of trial {trial.first_trial}")
        repeat.repeat_of, repeat.seed_index = trial.first_trial, seed_index
        repeat.seed += seed_index
        repeat.suggested, repeat.point = trial.suggested, trial.point or repeat.point
        return repeat

    def begin_pooling(self) -> None:
        if not self.study.has_repeats:
            self.study.has_repeats = True
            self.rank_again(())

    def _new_trial(self, parameters: dict[str, Any], origin: str) -> TrialRecord:
        study = self.study
        study.total += 1
        trial = TrialRecord(
            study_id=study.id,
            number=study.total,
            parameters=parameters,
            point=point_key(parameters),
            revision=study.revision,
            create_time=self.now,
            origin=origin,
            timeline=study.timeline,
            seed=study.first_seed,
        )
        self._trials[trial.number], self._counted[trial.number], self._costs[trial.number] = trial, (), (0, 0)
        self.new_points.add(trial.point)
        return trial

    def run(self, trial: int, number: int) -> RunRecord:
        found = self._runs.get((trial, number)) or runs.find(self.sql, self.study.id, trial, number)
        if found is None:
            raise NotFoundError(f"trial {trial} of study `{self.study.name}` has no run {number}")
        return self.track_run(found)

    def track_run(self, run: RunRecord) -> RunRecord:
        return self._runs.setdefault((run.trial, run.number), run)

    def begin_run(self, trial: TrialRecord, holder: Holder) -> None:
        curves.carry_over(trial, self.definition.cost_metric)
        trial.run += 1
        trial.holder, trial.revision = holder, self.study.revision
        trial.lease = trial.lease_expiry = trial.start_time = None
        trial.client_id = trial.worker = trial.url = trial.message = ""
        trial.code = {}
        cost.begin_run(trial, self.now)

    def start_meter(self, trial: TrialRecord, at: float, gpus: int = 1) -> None:
        """Its run has been running since then."""
        if not self.definition.cost_metric:
            cost.start(trial, gpus, min(at, self.now))

    def renew_lease(self, trial: TrialRecord) -> None:
        if trial.lease is not None and trial.state == TrialState.RUNNING:
            trial.lease_expiry = self.now + trial.lease
            self.study.next_lapse = min(self.study.next_lapse or trial.lease_expiry, trial.lease_expiry)

    def in_space(self, trial: TrialRecord) -> bool:
        return self.definition.space.contains(trial.parameters)

    def is_searched(self, trial: TrialRecord) -> bool:
        """As `in_space`, but also of a trial that was really run between two steps."""
        return self.definition.space.contains(deviations.searched(self.definition.space, trial))

    def counts_as_failure(self, failed: TrialRecord) -> bool:
        """Toward `max_failed`. A repeat that the race chose does not, since the user did not ask for it."""
        return self.is_searched(failed) and not (failed.repeat_of and self.definition.races)

    def forget_streak(self) -> None:
        self.study.gainless_streak, self.study.streak_start = 0, self.now

    def queue(self, trial: TrialRecord, message: str) -> None:
        """The trial waits for its next run. One that still has a job waits for that to end first."""
        trial.state, trial.message = TrialState.PENDING, one_line(message)
        trial.lease = trial.lease_expiry = None
        if trial.holder != Holder.WORKER:
            trial.holder = Holder.NOBODY
            cost.stop(trial, self.now)

    def queue_again(self, trial: TrialRecord, message: str) -> None:
        """After a run that did not finish, during which the space may have been narrowed."""
        self.queue(trial, message)
        self.stop_if_outside(trial)

    def stop_if_outside(self, trial: TrialRecord) -> None:
        """For a trial that waits. What a broken run left is no result."""
        if not self.in_space(trial):
            curves.forget(trial)
            self.stop_trial(trial, "its point lies outside the search space, which has changed", Cancel.STOP)

    def start_over(self, trial: TrialRecord, message: str, *, may_resume: bool = False) -> None:
        """Queues a trial that had ended, and forgets how it did. One that `may_resume` keeps its curve for that."""
        trial.fault, trial.failed_runs, trial.lost_runs, trial.end_time = Fault.NONE, 0, 0, None
        trial.timed_out = False
        self.queue_again(trial, message)
        if may_resume:
            trial.metrics = {}
            replace(Resumption.of(trial), seconds=0, judged={}, losses=[]).save(trial)
        else:
            curves.forget(trial)
        self.study.failure_streak = 0
        self.rank(trial)

    def give_back(self, trial: TrialRecord) -> None:
        """A stopped trial runs on with the client that still holds it."""
        trial.state, trial.message, trial.end_time = TrialState.RUNNING, "", None
        self.start_meter(trial, trial.cost_time)
        self.rank(trial)

    def end_trial(self, trial: TrialRecord, state: TrialState, message: str, fault: Fault = Fault.TRIAL) -> None:
        study = self.study
        was_counted = trial.loss is not None
        trial.state, trial.message, trial.end_time = state, one_line(message), self.now
        trial.lease_expiry = None
        if trial.holder != Holder.WORKER:
            cost.stop(trial, self.now)
        gained, is_new_point = self.rank(trial), trial.repeat_of is None
        if state == TrialState.FAILED:
            trial.fault = fault
            if self.counts_as_failure(trial):
                study.failure_streak += is_new_point
            else:
                study.failed_outside += 1
            study.last_failure = budget.why_failed(trial)
        elif trial.loss is not None or trial.state == TrialState.INFEASIBLE:
            study.failure_streak = 0
            if is_new_point:
                study.gainless_streak = 0 if gained else study.gainless_streak + (not was_counted)
        if (
            trial.loss is not None
            and (metric := self.definition.cost_metric)
            and not (metric in trial.metrics or trial.earlier_cost)
        ):
            warning = f"it never reported its cost, `{metric}`"
            trial.message = one_line(f"{trial.message}; {warning}" if trial.message else warning)

    def stop_trial(self, trial: TrialRecord, message: str, cancel: Cancel = Cancel.STOP_UNLESS_DONE) -> None:
        self.end_trial(trial, TrialState.STOPPED, message)
        self.cancel_job(trial, cancel)

    def cancel_job(self, trial: TrialRecord, reason: Cancel) -> None:
        if trial.holder == Holder.WORKER:
            run_state_machine.apply(self.run(trial.number, trial.run), CancelAsked(reason))

    def rank(self, trial: TrialRecord) -> bool:
        """Takes in a change to a trial's result. True if it is now on the Pareto front."""
        was_ranked = trial.loss is not None
        result = self._score(trial)
        if not self.study.has_repeats:
            return self.front.update(trial.number, result, was_ranked=was_ranked)
        if trial.repeat_of is None and _is_hopeless(trial):
            self._given_up.append(trial)
        point = self.of_point(trial)
        # Its estimate has changed, and watchers are sent only the trials that have.
        point[0].version = self.study.version + 1
        result = self.pooled.update(point)
        return result is not None and self.front.update(result.number, result, was_ranked=True)

    def rank_again(self, changed: Iterable[TrialRecord]) -> None:
        """For many trials at once, after a change to what counts as a result."""
        for trial in changed:
            self._score(trial)
        if self.study.has_repeats:
            self.save()
            self.pooled.rebuild(trials.page(self.sql, self.study.id))
        self._rebuild_front()

    def _score(self, trial: TrialRecord) -> Result | None:
        """Sets the trial's `loss` and `violation`. Returns its result, if that may be among the best."""
        objectives = self.definition.objectives
        cost.note_reported(trial, self.definition.cost_metric)
        has_result = trial.state in (TrialState.SUCCEEDED, TrialState.STOPPED)
        if has_result and (why := ranking.why_infeasible(trial.metrics, objectives)):
            trial.state, trial.message = TrialState.INFEASIBLE, why
        result = ranking.result_of(trial, objectives)
        trial.loss = result.losses[0] if result else None
        bounds = self.definition.bounds if result else ()
        trial.violation = constraints.violation(trial.metrics, bounds, stopped=trial.state == TrialState.STOPPED)
        return None if trial.violation else result

    def _rebuild_front(self) -> None:
        if self.study.has_repeats:
            self.front.rebuild(self.pooled.refit())
            return
        self.save()
        feasible = (trial for trial in trials.best(self.sql, self.study.id) if not trial.violation)
        self.front.rebuild(filter(None, (ranking.result_of(trial, self.definition.objectives) for trial in feasible)))

    def end_study(self, state: StudyState, message: str) -> None:
        self.study.state, self.study.message, self.study.limit_reached = state, message, ""
        self.study.ending = {}
        for trial in self.in_states(*UNFINISHED):
            self.stop_trial(trial, cut_short(message))

    def stop_clock(self, at: float) -> None:
        self.study.active_time, self.study.clock_start = self.study.active_time_at(at), None

    def excuse_absence(self, last_alive: float) -> None:
        """Time for which its driver has been frozen, asleep or cut off does not count toward `max_duration`."""
        if self.definition.launch and self.now > last_alive + ABSENCE:
            self.stop_clock(last_alive)

    def settle(self) -> None:
        """Brings the study's state in line with its trials and its limits. Safe to repeat."""
        study, definition = self.study, self.definition
        if study.state != StudyState.STOPPED:
            self._apply_limit()
        self.recount()
        managed = definition.launch is not None
        active = study.state == StudyState.ACTIVE
        study.needs_driver = study.name is None or study.jobs > 0 or (active and (managed or study.client_launched > 0))
        # Time in which no manager could have run a trial is not spent.
        if not active or (managed and study.driver is None):
            self.stop_clock(self.now)
        elif study.clock_start is None:
            study.clock_start = self.now
        times = [study.next_lapse, *budget.deadlines(study, definition)]
        study.due_time = min((time for time in times if time is not None), default=None)

    def commit(self) -> bool:
        """Writes everything. False if nothing changed."""
        self.settle()
        self.save()
        if not self._wrote and not self.study.changes():
            return False
        self.study.version += 1
        self.study.cost, self.study.update_time = self.study.cost_at(self.now), self.now
        studies.save(self.sql, self.study)
        return True

    def _apply_limit(self) -> None:
        study, limit = self.study, self.limit
        if limit is None:
            if study.ended:
                study.state = StudyState.ACTIVE
            if study.limit_reached and study.state == StudyState.ACTIVE:
                study.message = ""
            study.limit_reached = ""
            return
        study.limit_reached = limit.name
        if limit.stops_trials and study.pending + study.running > study.confirming:
            for trial in self.in_states(*UNFINISHED):
                if not trial.confirms:
                    self.stop_trial(trial, cut_short(limit.reason))
            self.recount()
        if study.confirming or study.pending + study.running > (study.queued if limit.holds_queue else 0):
            if study.state != StudyState.PAUSED:
                doing = "confirming the leaders" if study.confirming else "finishing"
                study.state, study.message = StudyState.ACTIVE, one_line(f"{doing}: {limit.reason}")
        elif limit.name == STOP:
            study.state, study.message, study.limit_reached, study.ending = StudyState.STOPPED, limit.reason, "", {}
        elif limit.fails_study:
            study.state, study.message = StudyState.FAILED, one_line(limit.reason)
        elif study.best_trial and not (limit.stops_trials or self._has_finished_trial()):
            advice = "no trial ran to its end; retry the stopped ones, or lift the limit"
            study.state, study.message = StudyState.FAILED, one_line(f"{limit.reason}, and {advice}")
        elif study.best_trial:
            study.state, study.message = StudyState.SUCCEEDED, limit.reason
        elif study.succeeded:
            study.state, study.message = (
                StudyState.FAILED,
                one_line(f"{limit.reason}, and no trial meets the constraints"),
            )
        else:
            why = f"; the last failure: {study.last_failure}" if study.failed else ""
            study.state, study.message = StudyState.FAILED, one_line(f"{limit.reason}, with no result{why}")

    def _has_finished_trial(self) -> bool:
        return self.study.succeeded > 0 or any(not trial.is_cut_short for trial in self.in_states(TrialState.STOPPED))

    def _drop_repeats(self, first: TrialRecord) -> None:
        """Those that wait. They are abandoned, which gives their places in the budget back."""
        how = "abandoned" if first.abandoned else first.state
        for trial in self.of_point(first) if _is_hopeless(first) else ():
            if trial.state == TrialState.PENDING and not trial.confirms:
                trial.abandoned, trial.point, trial.metrics, trial.series = True, b"", {}, {}
                self.stop_trial(trial, f"not run, since trial {first.number} was {how}", Cancel.STOP)

    def recount(self) -> None:
        """Brings the study's counts, cost, noise and front in line with its trials."""
        study = self.study
        while self._given_up:
            self._drop_repeats(self._given_up.pop())
        for number, trial in self._trials.items():
            before, after = self._counted[number], _counters(trial)
            if before != after:
                for counters, step in (before, -1), (after, 1):
                    for counter in counters:
                        setattr(study, counter, getattr(study, counter) + step)
                self._counted[number] = after
            (old_cost, old_rate), new_cost = self._costs[number], trial.cost_at(study.update_time)
            study.cost += new_cost - old_cost
            study.cost_rate += trial.cost_rate - old_rate
            self._costs[number] = new_cost, trial.cost_rate
        if self.front.is_incomplete or self.pooled.is_stale:
            self._rebuild_front()

    def save(self) -> None:
        changed_trials = [trial for trial in self._trials.values() if trial.changes()]
        changed_runs = [run for run in self._runs.values() if run.changes()]
        for trial in changed_trials:
            trial.version = self.study.version + 1
        trials.save(self.sql, changed_trials)
        runs.save(self.sql, changed_runs)
        self._wrote |= bool(changed_trials or changed_runs)


def _is_hopeless(trial: TrialRecord) -> bool:
    """Whether it ended in a way that makes its point not worth repeating."""
    is_abandoned = trial.state == TrialState.STOPPED and trial.abandoned
    return trial.is_cut_short or is_abandoned or trial.state == TrialState.INFEASIBLE


def _counters(trial: TrialRecord) -> tuple[str, ...]:
    """The fields of the study that count this trial."""
    own = (trial.state, "confirming") if trial.confirms and not trial.ended else (trial.state,)
    if trial.state == TrialState.PENDING and trial.holder == Holder.NOBODY:
        return (*own, "queued" if trial.run_spec is None else "client_launched")
    return (*own, "abandoned") if trial.abandoned else own
