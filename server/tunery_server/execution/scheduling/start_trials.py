"""Carries out what the scheduler decides: it stores a run, whose job the worker's reconciler then submits."""

import enum
from collections.abc import Mapping, Sequence

from tunery_server.execution.pool.member import PoolMember
from tunery_server.execution.scheduling import placement, scheduler
from tunery_server.execution.scheduling.inputs import SchedulingInputs
from tunery_server.execution.scheduling.scheduler import NEW_TRIAL, Candidate, ScheduleDecision, StudyCapacity
from tunery_server.store import runs as stored_runs
from tunery_server.store.installation import new_timeline
from tunery_server.store.records import RunRecord, Stage, TrialRecord
from tunery_server.studies import run_state_machine
from tunery_server.studies.repository import DeposedError, Repository
from tunery_server.studies.run_state_machine import SlotRegained
from tunery_server.studies.spec.run_section import is_pinned, specialised
from tunery_server.studies.suggest import flow
from tunery_server.studies.transaction import StudyTransaction
from tunery_server.studies.trials import run_names, runs


class StartResult(enum.Enum):
    STARTED = enum.auto()
    NOTHING_TO_DO = enum.auto()
    NO_SLOT = enum.auto()


def start_next(
    repository: Repository,
    members: Mapping[str, PoolMember],
    study_id: int,
    fence: int,
    requested: frozenset[int] | None,
) -> StartResult:
    """Reads, proposes and commits, as `suggest.flow` does. Where nothing would change, it only reads.

    `requested` is set by an embedded manager whose caller waits for single trials. Only those and the
    client-launched ones are then started, and no new one is made.
    """
    while True:
        with repository.database.read() as tx:
            study, _ = repository.find(tx, study_id)
            if study.fence != fence:
                raise DeposedError
            inputs = SchedulingInputs(tx, study, repository.definition(tx, study), members)
            capacity = inputs.capacity(requested)
            decision = _decide(inputs, capacity, inputs.candidates(capacity))
        if not decision.needs_write:
            return _idle(decision)
        new_trials = 1 if decision.placement and decision.trial == NEW_TRIAL else 0
        with (
            flow.propose(repository, study, inputs.definition, new_trials) as proposed,
            repository.transaction(study_id, fence=fence) as transaction,
        ):
            if result := _commit(transaction, members, proposed, requested):
                return result


def start_run(
    transaction: StudyTransaction, trial: TrialRecord, member: PoolMember, machine: str = "", gpus: Sequence[str] = ()
) -> None:
    spec = transaction.definition.run_spec_for(trial.run_spec)
    key = _own_outputs_key(transaction, trial, member)
    runs.start(
        transaction,
        trial,
        worker=member.name,
        host=member.host,
        outputs=None if spec.job else member.worker.output_location(key, machine),
        machine=machine,
        gpus=gpus,
        may_move=placement.is_hybrid(spec.workers) or bool(machine),
    )
    if spec.HasField("snapshot") and is_pinned(specialised(spec, member.name), member.worker.on_manager_host):
        trial.code = {field.name: value for field, value in spec.snapshot.code.ListFields()}
    member.gpu_queue.leave(transaction.study.id)


def regain_slot(transaction: StudyTransaction, member: PoolMember, run: RunRecord) -> None:
    """For a job that is still to start, such as an evaluation whose training gave up its slot."""
    if run.has_slot:
        return
    machine = next((each for each in member.worker.machines() or () if each.name == run.machine), None)
    claims = SchedulingInputs.under_lock(transaction, {member.name: member}).claims([member.name])
    gpus = placement.regain(member.slots, machine, run.gpus, claims[member.name])
    if gpus is None:
        what = "its evaluation" if run.stage == Stage.EVALUATION_JOB else "it"
        runs.explain_wait(transaction, run, f"{what} needs a slot")
    elif run_state_machine.apply(run, SlotRegained()):
        run.gpus = gpus


def _own_outputs_key(transaction: StudyTransaction, trial: TrialRecord, member: PoolMember) -> str:
    """A folder that has been used, though its trial has had no job, is that of a trial which a rollback has undone."""
    name, study = transaction.definition.spec.name, transaction.study
    while (key := run_names.outputs_key(name, study.uid, trial.number, trial.timeline)) in member.used_folders:
        if stored_runs.of_trial(transaction.sql, study.id, trial.number):
            break
        trial.timeline = new_timeline()
    return key


def _commit(
    transaction: StudyTransaction,
    members: Mapping[str, PoolMember],
    proposed: flow.Proposed,
    requested: frozenset[int] | None,
) -> StartResult | None:
    """Decides again, under the locks. None where a new trial is due, and the proposals do not do for it."""
    inputs = SchedulingInputs.under_lock(transaction, members)
    capacity = inputs.capacity(requested)
    decision = _decide(inputs, capacity, inputs.candidates(capacity))
    if decision.study_message is not None:
        transaction.study.message = decision.study_message
    _write_trial_messages(transaction, decision)
    number = decision.trial
    if decision.placement and number == NEW_TRIAL:
        # Any queued trials are children that wait for their parents' places.
        if (taken := flow.take(transaction, proposed, capacity.queued + 1)) is None:
            return None
        if len(taken) <= capacity.queued:
            return _idle(decision)
        new = taken[-1]
        number = new.number
        if new.parent is not None:
            # Only now is it known that the trial is tied to its parent's place.
            decision = _decide(inputs, capacity, [inputs.candidate(new)])
            _write_trial_messages(transaction, decision)
    if (place := decision.placement) is None:
        return _idle(decision)
    start_run(transaction, transaction.trial(number), members[place.worker], place.machine, place.gpus)
    return StartResult.STARTED


def _decide(inputs: SchedulingInputs, capacity: StudyCapacity, candidates: Sequence[Candidate]) -> ScheduleDecision:
    """Asks the scheduler, and has the study join the queues for the GPUs that it has tried."""
    claims = inputs.claims(placement.workers_to_count(candidate.request for candidate in candidates))
    decision = scheduler.decide(capacity, candidates, claims)
    for name in decision.gpu_queues:
        inputs.members[name].gpu_queue.join(inputs.study.id)
    return decision


def _write_trial_messages(transaction: StudyTransaction, decision: ScheduleDecision) -> None:
    for number, message in decision.trial_messages.items():
        transaction.trial(number).message = message


def _idle(decision: ScheduleDecision) -> StartResult:
    return StartResult.NO_SLOT if decision.is_waiting else StartResult.NOTHING_TO_DO
