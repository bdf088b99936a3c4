"""Creates studies and changes their specs.

A spec is checked against the workers before the transaction, since that may be slow. The transaction then
finds the study as it was read, or the whole step is taken again.
"""

import random
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from tunery.errors import AbortedError, AlreadyExistsError, FailedPreconditionError, InvalidArgumentError
from tunery.v1.spec_pb2 import RunSpec, Snapshot, StudySpec
from tunery_server.store import directories, outbox, points, studies, subscriptions
from tunery_server.store.engine import database
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import UNFINISHED, StudyRecord, TrialState
from tunery_server.studies import added_parameters, cost, warm_start
from tunery_server.studies.repository import Repository, Request, default_seed
from tunery_server.studies.results import curves, ranking
from tunery_server.studies.spec import default_repeats, diff, metrics_section
from tunery_server.studies.spec.definition import Definition
from tunery_server.studies.spec.run_section import specialised, stored_archive
from tunery_server.studies.suggest import flow
from tunery_server.studies.transaction import StudyTransaction

T = TypeVar("T")

MAX_FIRST_SEED = 1_000_000


@dataclass
class Edit:
    """What a call did."""

    transaction: StudyTransaction
    created: bool = False
    changes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Stored:
    study: StudyRecord
    definition: Definition
    applied: StudySpec
    fetch_folders: list[str]


class _Overtaken(Exception):
    """Another call created or changed the study first."""


class Editor:
    """For one caller."""

    def __init__(
        self,
        repository: Repository,
        check: Callable[[Definition], list[str]],
        pin: Callable[[RunSpec, RunSpec, list[str]], tuple[Snapshot | None, list[str]]],
        name: str,
        permit: Callable[[StudySpec], None],
    ) -> None:
        """`check` refuses what this manager cannot run, and returns warnings.

        `pin` takes a `run` section, the one before it and the study's fetch folders; it gives a snapshot and warnings.
        `name` owns the studies that are made, and `permit` refuses a spec that this caller may not have.
        """
        self._name = name
        self._permit = permit
        self._repository = repository
        self._check = check
        self._pin = pin

    def create(self, spec: StudySpec, source: str, request: Request | None, reply: Callable[[Edit], T]) -> T:
        self._permit(spec)
        wanted = Definition(spec)

        def step(stored: _Stored | None) -> T:
            if stored is None:
                return self._insert(wanted, source, request, reply)
            current = stored.definition.spec
            if differences := diff.describe(current, _as_far_as_given(wanted.spec, current)):
                raise AlreadyExistsError(
                    f"study `{spec.name}` exists, and differs ({'; '.join(differences[:10])}); "
                    "update it, or choose another name"
                )
            code = ["run.directory_digest", "run.snapshot"] if current.HasField("run") else []
            is_pinned = current.run.HasField("snapshot")
            new = diff.merged(current, wanted.spec, code) if is_pinned else current
            return self._revise(stored, new, request, reply, is_applied=is_pinned)

        return self._until_done(spec.name, request, step)

    def apply(
        self, spec: StudySpec, source: str, take_over: bool, request: Request | None, reply: Callable[[Edit], T]
    ) -> T:
        self._permit(spec)
        wanted = Definition(spec)

        def step(stored: _Stored | None) -> T:
            if stored is None:
                return self._insert(wanted, source, request, reply)
            current, foreign = stored.definition.spec, stored.study.source != source
            if foreign and not take_over and (stored.study.source or current != _as_far_as_given(wanted.spec, current)):
                origin = f"from a file in {stored.study.source}" if stored.study.source else "by a program"
                raise FailedPreconditionError(
                    f"study `{spec.name}` exists, and was made {origin}; "
                    "give this one another name (--name), or change that one to match it (--update)"
                )
            paths = diff.differing_paths(stored.applied, wanted.spec)
            new = diff.merged(current, wanted.spec, StudySpec.DESCRIPTOR.fields_by_name if foreign else paths)
            if foreign and current.run.in_place and new.HasField("run") and not new.run.HasField("in_place"):
                new.run.in_place = True
            new = default_repeats.for_revision(new, current, stored.applied, is_given=wanted.spec.HasField("repeats"))

            def note_file(edit: Edit) -> T:
                edit.transaction.study.source = source
                studies.set_applied_spec(edit.transaction.sql, stored.study.id, wanted.spec.SerializeToString())
                return reply(edit)

            return self._revise(stored, new, request, note_file, is_applied=True)

        return self._until_done(spec.name, request, step)

    def update(
        self,
        name: str,
        spec: StudySpec,
        paths: Sequence[str],
        revision: int,
        request: Request | None,
        reply: Callable[[Edit], T],
    ) -> T:
        def step(stored: _Stored | None) -> T:
            assert stored is not None
            if revision and revision != stored.study.revision:
                raise AbortedError(
                    f"study `{name}` has changed: it is at revision {stored.study.revision}, not {revision}; "
                    "read it again, and repeat the update"
                )
            new = diff.merged(stored.definition.spec, spec, paths or StudySpec.DESCRIPTOR.fields_by_name)
            new.name = new.name or name
            is_given = "repeats" in paths or (not paths and spec.HasField("repeats"))
            new = default_repeats.for_revision(new, stored.definition.spec, stored.applied, is_given=is_given)
            return self._revise(stored, new, request, reply)

        return self._until_done(name, request, step, must_exist=True)

    def _until_done(
        self, name: str, request: Request | None, step: Callable[[_Stored | None], T], *, must_exist: bool = False
    ) -> T:
        while True:
            with self._repository.database.read() as tx:
                found = studies.find(tx, name)
                # After the read: a study that this very request made or changed must not be held against it.
                self._repository.replay_if_repeated(tx, request)
                stored = None
                if found or must_exist:
                    study, _ = found or self._repository.find(tx, name)
                    self._repository.refuse_stranger(study, request)
                    applied = StudySpec.FromString(studies.applied_spec(tx, study.id))
                    stored = _Stored(
                        study, self._repository.definition(tx, study), applied, studies.fetch_folders(tx, study.id)
                    )
            try:
                return step(stored)
            except _Overtaken:
                continue

    def _insert(self, definition: Definition, source: str, request: Request | None, reply: Callable[[Edit], T]) -> T:
        applied = definition.spec.SerializeToString()
        if (spec := default_repeats.for_new_study(definition.spec)) != definition.spec:
            definition = Definition(spec, previous=definition.spec)
        definition, warnings = self._pinned_and_checked(definition, None)
        name = definition.spec.name

        def make(tx: Transaction) -> int:
            database.lock(tx, f"study {name}")
            if studies.find(tx, name):
                raise _Overtaken
            uid, now = uuid.uuid4().hex, database.now(tx)
            return studies.insert(tx, uid=uid, name=name, source=source, now=now, owner=self._name).id

        with self._repository.transaction(make, request) as transaction:
            _define(transaction, definition)
            transaction.study.first_seed = first_seed(definition, transaction.study.uid)
            if (default := definition.space.default_point()) is not None:
                transaction.add_trial(default, "default")
            warm_start.prepare(transaction)
            flow.note_exhaustion(transaction)
            studies.set_applied_spec(transaction.sql, transaction.study.id, applied)
            return reply(Edit(transaction, created=True, warnings=warnings))

    def _revise(
        self,
        stored: _Stored,
        spec: StudySpec,
        request: Request | None,
        reply: Callable[[Edit], T],
        *,
        is_applied: bool = False,
    ) -> T:
        self._permit(spec)
        old = stored.definition
        seed, takes_snapshot = default_seed(stored.study.uid), is_applied or diff.needs_new_snapshot(old.spec, spec)
        if not takes_snapshot:
            spec = _with_snapshot(spec, old.spec.run.snapshot if old.spec.run.HasField("snapshot") else None)
        new = old if spec == old.spec else Definition(spec, seed, previous=old.spec)
        diff.check_update(old.spec, new.spec, is_mending=bool(stored.study.failed and not stored.study.has_result))
        if takes_snapshot:
            new, warnings = self._pinned_and_checked(new, stored)
        else:
            # A budget can be raised through a manager that lacks the study's workers.
            warnings = self._check(new) if _needs_check(old.spec, new.spec) else []
        with self._repository.transaction(old.spec.name, request) as transaction:
            if (transaction.study.uid, transaction.study.revision) != (stored.study.uid, stored.study.revision):
                raise _Overtaken
            if transaction.study.has_result and not diff.same_objectives(old.spec, new.spec):
                raise _Overtaken
            edit = Edit(transaction, warnings=warnings)
            if new.spec != old.spec:
                _change_course(edit, old, new)
            return reply(edit)

    def _pinned_and_checked(self, new: Definition, stored: _Stored | None) -> tuple[Definition, list[str]]:
        before = (stored.definition.spec.run, stored.fetch_folders) if stored else (RunSpec(), [])
        snapshot, about_code = self._pin(new.spec.run, *before)
        if (spec := _with_snapshot(new.spec, snapshot)) != new.spec:
            new = Definition(spec, default_seed(stored.study.uid) if stored else 0, previous=new.spec)
        return new, self._check(new) + about_code


def first_seed(definition: Definition, uid: str) -> int:
    """For a new study. It is stored, and so outlasts a change of the algorithm's seed."""
    seed = definition.seed if definition.spec.algorithm.HasField("seed") else default_seed(uid)
    return random.Random(f"seeds of {seed}").randint(1, MAX_FIRST_SEED)


def _with_snapshot(given: StudySpec, snapshot: Snapshot | None) -> StudySpec:
    spec = StudySpec()
    spec.CopyFrom(given)
    if spec.HasField("run"):
        spec.run.ClearField("snapshot")
        if snapshot:
            spec.run.snapshot.CopyFrom(snapshot)
    return spec


def _as_far_as_given(wanted: StudySpec, current: StudySpec) -> StudySpec:
    """`wanted`, with the study's own pinned code, and its `in_place` and `repeats` unless `wanted` names those."""
    kept = [] if wanted.run.HasField("in_place") else ["run.in_place"]
    if current.run.HasField("snapshot"):
        kept.append("run.directory_digest")
    paths = [*kept, "run.snapshot"] if wanted.HasField("run") else []
    return diff.merged(wanted, current, paths if wanted.HasField("repeats") else [*paths, "repeats"])


def _needs_check(old: StudySpec, new: StudySpec) -> bool:
    is_newly_common = (old.metrics, old.budget.parallel) != (new.metrics, new.budget.parallel)
    names_others = (new.run, new.track, new.notify) != (old.run, old.track, old.notify)
    return names_others or (is_newly_common and metrics_section.is_common_to_trials(new.metrics, new.run))


def _define(transaction: StudyTransaction, definition: Definition) -> None:
    transaction.redefine(definition)
    for notifier in subscriptions.replace(transaction.sql, transaction.study.id, definition.spec.notify):
        outbox.withdraw(transaction.sql, notifier, transaction.study.uid)
    if digest := stored_archive(definition.spec.run):
        directories.use(transaction.sql, digest, transaction.study.id)


def _retarget(transaction: StudyTransaction) -> None:
    """No trial has a result under the old objectives, but some may under the new."""
    objectives = transaction.definition.objectives
    transaction.forget_streak()
    affected = transaction.in_states(*UNFINISHED, TrialState.STOPPED)
    for trial in affected:
        if trial.series:
            logs = {each.metric: points.of_curve(transaction.sql, trial, each.metric) for each in objectives}
            curves.retarget(trial, objectives, logs)
    transaction.rank_again(affected)


def _change_use(edit: Edit, old: Definition) -> None:
    """Each trial has kept both its last value and its best, so all are ranked again."""
    transaction, study, objectives = edit.transaction, edit.transaction.study, edit.transaction.definition.objectives
    before = transaction.front.numbers()
    transaction.forget_streak()
    study.corrections += 1
    every = transaction.in_states(*TrialState)
    for trial in every:
        was_not_finite = ranking.why_infeasible(trial.metrics, objectives)
        curves.change_use(trial, old.objectives, objectives)
        if trial.state == TrialState.INFEASIBLE and trial.message == was_not_finite:
            # Whether it ran to its end is not kept. Under `use: best` that makes no difference to its rank.
            trial.state, trial.message = TrialState.STOPPED, f"{trial.message} at its end"
    transaction.rank_again(every)
    if (best := transaction.front.numbers()) != before and best:
        edit.changes.append(f"the best trial is now {best[0]}")


def _change_cost_metric(transaction: StudyTransaction, old: Definition) -> None:
    definition = transaction.definition
    if 0 < old.spec.budget.max_cost == definition.spec.budget.max_cost and not (
        old.cost_metric and definition.cost_metric
    ):
        raise InvalidArgumentError("changes the unit of `max_cost`; give that anew too", "budget.cost_metric")
    for trial in transaction.in_states(*TrialState):
        ran = transaction.definition_at(trial.revision).run_spec_for(trial.run_spec)
        gpus = cost.gpus(specialised(ran, trial.worker)) if trial.worker else 1
        cost.measure_again(trial, definition.cost_metric, gpus, is_running=trial.state == TrialState.RUNNING)


def _change_course(edit: Edit, old: Definition, new: Definition) -> None:
    transaction, study = edit.transaction, edit.transaction.study
    _define(transaction, new)
    edit.changes = diff.describe(old.spec, new.spec)
    if not diff.affects_search(old.spec, new.spec):
        # What follows could reopen a study that has ended.
        return
    transaction.reconsider_ending()
    # A target, or the number of seeds that it needs, may have changed.
    transaction.pooled.is_stale = study.has_repeats
    if old.cost_metric != new.cost_metric:
        _change_cost_metric(transaction, old)
    if study.best_trial and diff.affects_results(old.spec, new.spec):
        edit.warnings.append("trials now run or report differently, so earlier results may no longer compare")
    if not diff.same_objectives(old.spec, new.spec):
        _retarget(transaction)
    elif [each.use_best for each in old.objectives] != [each.use_best for each in new.objectives]:
        _change_use(edit, old)
    if old.spec.constraints != new.spec.constraints:
        transaction.forget_streak()
        transaction.rank_again(transaction.in_states(TrialState.SUCCEEDED, TrialState.STOPPED))
    same_space = (old.spec.parameters, old.spec.require) == (new.spec.parameters, new.spec.require)
    if not same_space or (old.spec.algorithm, old.algorithm.name) != (new.spec.algorithm, new.algorithm.name):
        study.sweep, study.exhausted = 0, False
    study.exhausted &= not (new.spec.algorithm.service or new.races)
    # In this order, since `prepare` looks the old `initial` points up by their old keys.
    warm_start.prepare(transaction, old)
    edit.changes += added_parameters.fill_in(transaction, old)
    flow.note_exhaustion(transaction)
    if not same_space:
        study.failure_streak = 0
        transaction.forget_streak()
        study.failed_outside = sum(
            not transaction.counts_as_failure(trial) for trial in transaction.in_states(TrialState.FAILED)
        )
        waiting = transaction.in_states(TrialState.PENDING)
        for trial in waiting:
            transaction.stop_if_outside(trial)
        if stopped := sum(trial.ended for trial in waiting):
            edit.changes.append(f"waiting trials stopped, as they lie outside the new space: {stopped}")
        if study.best_trial and not transaction.is_searched(transaction.trial(study.best_trial)):
            edit.warnings.append(f"the best trial so far, {study.best_trial}, lies outside the new search space")
    if not new.runs_like(old) and not ((limit := transaction.limit) and limit.stops_trials):
        study.failure_streak = 0
        failed = [trial for trial in transaction.in_states(TrialState.FAILED) if transaction.in_space(trial)]
        for trial in failed:
            transaction.start_over(trial, "waiting to run again, since the study has changed")
        if failed:
            edit.changes.append(f"failed trials queued again: {len(failed)}")
