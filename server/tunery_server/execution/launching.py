"""Decides which trial starts next, and on which worker."""

import enum
from collections.abc import Iterable

from tunery_server.execution.fleet import Fleet, Member
from tunery_server.store import runs as stored_runs
from tunery_server.store.records import StudyState, TrialRecord
from tunery_server.studies import runs, suggestions
from tunery_server.studies.change import Change
from tunery_server.studies.ledger import Ledger

STEERED_LOOKAHEAD = 50


class Launched(enum.Enum):
    ONE = enum.auto()
    NOTHING_TO_DO = enum.auto()
    NO_SLOT = enum.auto()


def launch_next(ledger: Ledger, fleet: Fleet, study_id: int, fence: int, only: frozenset[int] | None) -> Launched:
    """Stores at most one run, so that studies take turns at the free slots.

    With `only`, it makes no new trial, and starts only these besides the steered ones.
    """

    def transaction(proposals: suggestions.Proposals) -> Launched:
        with ledger.change(study_id, fence=fence) as change:
            return _launch(change, fleet, proposals, only)

    return suggestions.with_proposals(ledger.database, transaction)


def _launch(change: Change, fleet: Fleet, proposals: suggestions.Proposals, only: frozenset[int] | None) -> Launched:
    study, definition = change.study, change.definition
    if study.state != StudyState.ACTIVE:
        return Launched.NOTHING_TO_DO
    steered = change.waiting(steered=True, limit=STEERED_LOOKAHEAD) if study.steered else []
    for trial in steered:
        if member := _with_free_slot(change, fleet, definition.run_spec_for(trial.run_spec).workers):
            return start(change, trial, member)
    idle = Launched.NO_SLOT if steered else Launched.NOTHING_TO_DO
    if definition.launch is None or (change.limit and not study.queued):
        return idle
    wanted = [trial for trial in map(change.trial, sorted(only or ())) if trial.queued]
    if only is not None and (not wanted or (change.limit and change.limit.holds_queue)):
        return idle
    running = stored_runs.count_managed(change.tx, study.id) if study.jobs else 0
    if running >= definition.spec.budget.parallel:
        return idle
    workers = definition.launch.spec.workers
    member = _with_free_slot(change, fleet, workers)
    if not study.limit_reached:
        study.message = "" if member or running else f"waiting for a slot on {', '.join(workers)}"
    if member is None:
        return Launched.NO_SLOT
    taken = wanted or suggestions.take(change, proposals, 1)
    return start(change, taken[0], member) if taken else idle


def _with_free_slot(change: Change, fleet: Fleet, names: Iterable[str]) -> Member | None:
    for member in (fleet.members[name] for name in names if name in fleet.members):
        if member.slots is None:
            return member
        stored_runs.lock_slots(change.tx)
        if stored_runs.used_slots(change.tx, member.name, member.host) < member.slots:
            return member
    return None


def start(change: Change, trial: TrialRecord, member: Member) -> Launched:
    key = runs.outputs_key(change.definition.spec.name, change.study.uid, trial.number)
    outputs = None if change.definition.run_spec_for(trial.run_spec).job else member.worker.output_location(key)
    runs.start(change, trial, worker=member.name, host=member.host, outputs=outputs)
    return Launched.ONE
