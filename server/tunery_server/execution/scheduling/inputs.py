"""Reads the values that scheduling goes by, from the database and from this manager's workers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from tunery.v1.spec_pb2 import RunSpec
from tunery_server.execution.jobs import lineage, reuse_group
from tunery_server.execution.pool.member import PoolMember
from tunery_server.execution.scheduling import scheduler
from tunery_server.execution.scheduling.placement import Claims, LastRun, PlacementRequest, WorkerSnapshot, is_hybrid
from tunery_server.execution.scheduling.scheduler import NEW_TRIAL, Candidate, QueuedTrial, StudyCapacity
from tunery_server.store import runs, trials
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import Cancel, StudyRecord, StudyState, TrialRecord
from tunery_server.studies import early_stopping, lost_runs
from tunery_server.studies.budget import Limit
from tunery_server.studies.run_state_machine import STOPS
from tunery_server.studies.spec.definition import Definition
from tunery_server.studies.spec.run_section import specialised
from tunery_server.studies.transaction import StudyTransaction
from tunery_server.studies.trials import full_disks

CLIENT_LAUNCHED_LOOKAHEAD = 50


@dataclass
class SchedulingInputs:
    """For one study. A decision may be written only if its inputs were read `under_lock`."""

    tx: Transaction
    study: StudyRecord
    definition: Definition
    members: Mapping[str, PoolMember]
    locks_slots: bool = False
    _snapshots: dict[bytes | None, dict[str, WorkerSnapshot]] = field(default_factory=dict)
    """By a trial's `run_spec`."""

    @classmethod
    def under_lock(cls, transaction: StudyTransaction, members: Mapping[str, PoolMember]) -> Self:
        transaction.save()  # It may have let a lease lapse.
        return cls(transaction.sql, transaction.study, transaction.definition, members, locks_slots=True)

    def capacity(self, requested: frozenset[int] | None) -> StudyCapacity:
        study = self.study
        if study.state != StudyState.ACTIVE or self.definition.launch is None:
            return StudyCapacity(parallel=0)
        live = runs.managed(self.tx, study.id) if study.jobs else []
        stopping = [self.members.get(worker) for worker, cancel in live if cancel in STOPS]
        has_better_message = study.limit_reached or study.message.startswith(early_stopping.TROUBLE)
        return StudyCapacity(
            parallel=self.definition.spec.budget.parallel,
            limit=self._limit,
            queued=study.queued,
            confirming=study.confirming,
            live=len(live),
            stopping=len(stopping),
            stranded=sum(bool(member and member.health.failure) for member in stopping),
            requested=None if requested is None else tuple(trial.number for trial in self._queued(sorted(requested))),
            message=None if has_better_message else study.message,
        )

    def candidates(self, capacity: StudyCapacity) -> list[Candidate]:
        study, client_launched, queue = self.study, [], []
        if study.state == StudyState.ACTIVE and study.client_launched:
            client_launched = trials.waiting(self.tx, study.id, client_launched=True, limit=CLIENT_LAUNCHED_LOOKAHEAD)
        if capacity.room and capacity.requested:
            queue = self._queued(capacity.requested)
        elif capacity.room and capacity.queued:
            queue = trials.waiting(
                self.tx, study.id, client_launched=False, limit=capacity.room, only_confirming=self._is_held
            )
        queued = [QueuedTrial(each.number, each.parent is not None, self._is_pausing(each)) for each in queue]
        shortlist = scheduler.shortlist(capacity, queued)
        by_number = {trial.number: trial for trial in queue}
        return [self.candidate(trial) for trial in (*client_launched, *map(by_number.get, shortlist))]

    def candidate(self, trial: TrialRecord | None) -> Candidate:
        """None stands for a trial that is still to be made."""
        if trial is None:
            return Candidate(NEW_TRIAL, self.request(None))
        return Candidate(trial.number, self.request(trial), trial.run_spec is not None, trial.message)

    def request(self, trial: TrialRecord | None) -> PlacementRequest:
        key = trial.run_spec if trial else None
        spec = self.definition.run_spec_for(key)
        if key not in self._snapshots:
            self._snapshots[key] = {name: self._snapshot(name, spec) for name in spec.workers if name in self.members}
        return PlacementRequest(
            names=tuple(spec.workers),
            workers=self._snapshots[key],
            gpus=spec.resources.gpu,
            parent=lineage.parent_of(self.tx, trial) if trial else None,
            last_run=self._last_run(trial) if trial else None,
        )

    def claims(self, workers: Collection[str]) -> Claims:
        """They are counted in SQL. Under the lock, no other manager adds to them until the transaction ends."""
        if workers and self.locks_slots:
            runs.lock_slots(self.tx)
        return {name: runs.claims(self.tx, name, self.members[name].host) for name in workers}

    @property
    def _limit(self) -> Limit | None:
        return Limit(self.study.limit_reached, "") if self.study.limit_reached else None

    @property
    def _is_held(self) -> bool:
        return bool(self._limit and self._limit.holds_queue)

    def _queued(self, numbers: Sequence[int]) -> list[TrialRecord]:
        found = (trials.find(self.tx, self.study.id, number) for number in numbers)
        return [trial for trial in found if trial and trial.queued and (trial.confirms or not self._is_held)]

    def _snapshot(self, name: str, spec: RunSpec) -> WorkerSnapshot:
        member, study, own = self.members[name], self.study, specialised(spec, name)
        worker, health = member.worker, member.health
        trouble = (health.last_error or "it hangs") if health.trouble else ""
        if trouble and is_hybrid(spec.workers):
            # It gets no trial, so nothing is asked of it.
            return WorkerSnapshot(name=name, trouble=trouble)
        machines = worker.machines(reuse_group.group_of(study.uid, own, worker.takes_templates))
        return WorkerSnapshot(
            name=name,
            slots=member.slots,
            machines=None if machines is None else tuple(machines),
            away=frozenset(machine.name for machine in machines or () if worker.is_away(machine.name)),
            trouble=trouble,
            # A reused job has all the GPUs that its platform gave it.
            gpus_needed=0 if worker.reuses_jobs else own.resources.gpu,
            has_gpu_turn=member.gpu_queue.has_turn(study.id),
            machines_share_outputs=worker.machines_share_outputs(),
            machines_may_join=worker.machines_may_join,
        )

    def _last_run(self, trial: TrialRecord) -> LastRun | None:
        run = runs.find(self.tx, trial.study_id, trial.number, trial.run) if trial.worker else None
        if run is None:
            return None
        return LastRun(
            worker=run.worker,
            machine=run.machine,
            has_started=run.start_time is not None,
            was_moved=run.cancel == Cancel.MOVE,
            lost_runs=trial.lost_runs,
            got_further=lost_runs.last_advance(trial) is not None,
            is_pausing=self._is_pausing(trial),
        )

    def _is_pausing(self, trial: TrialRecord) -> bool:
        return full_disks.is_pausing(self.tx, trial)
