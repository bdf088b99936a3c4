"""Watches the runs that have not started, and carries out what the rescheduler decides."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from tunery.clock import AWAKE
from tunery.errors import NotFoundError
from tunery_server.execution.pool.member import PoolMember
from tunery_server.execution.scheduling import rescheduler
from tunery_server.execution.scheduling.inputs import SchedulingInputs
from tunery_server.execution.scheduling.rescheduler import Move, UnstartedRun
from tunery_server.store import runs as stored_runs
from tunery_server.store.records import Cancel, OpenRun, StudyState
from tunery_server.studies import lost_runs, run_state_machine
from tunery_server.studies.repository import DeposedError, Repository
from tunery_server.studies.run_state_machine import CancelAsked, EndReason, Outcome, Phase, phase_of, status_of
from tunery_server.studies.trials import runs


class TrialMover:
    """It has a thread apart from the workers', any of which may hang."""

    def __init__(self, repository: Repository, members: Mapping[str, PoolMember]) -> None:
        self._repository = repository
        self._members = members
        self._waiting_since: dict[str, float] = {}
        self._tried_at: dict[str, float] = {}

    def step(self, fences: Mapping[int, int]) -> None:
        with self._repository.database.read() as tx:
            found = stored_runs.unstarted(tx) if fences else []
        members, now = self._members, AWAKE.now()
        waiting = [run for run in found if run.study_id in fences and run.worker in members]
        self._waiting_since = {run.job: self._waiting_since.get(run.job, now) for run in waiting}
        queueing = frozenset(run.worker for run in waiting if not members[run.worker].host)
        self._tried_at = {run.job: self._tried_at.get(run.job, 0) for run in waiting}
        # The room that a trial is on its way to is not yet claimed, so a study cancels one job at a time. It also tries
        # only one in a pass, each in turn, since hundreds may wait for hours in a queue that they cannot leave.
        leaving = [run for run in waiting if run.cancel == Cancel.MOVE]
        served = {run.study_id for run in leaving if not members[run.worker].health.failure}
        for run in sorted(waiting, key=lambda run: self._tried_at[run.job]):
            if (run.study_id not in served or phase_of(run) is Phase.PLACED) and (reason := self._why_move(run, now)):
                self._tried_at[run.job] = now
                served.add(run.study_id)
                with suppress(DeposedError, NotFoundError):
                    self._move(run, fences[run.study_id], reason, queueing)

    def _why_move(self, run: OpenRun, now: float) -> str:
        member = self._members[run.worker]
        return rescheduler.why_move(
            status_of(run),
            away=self._away(run),
            trouble=member.health.trouble,
            waited=now - self._waiting_since[run.job],
            queue_timeout=member.worker.settings.queue_timeout,
        )

    def _away(self, run: OpenRun) -> str:
        return self._members[run.worker].worker.is_away(run.machine) if run.machine else ""

    def _move(self, run: OpenRun, fence: int, reason: str, queueing: frozenset[str]) -> None:
        member = self._members[run.worker]
        with self._repository.transaction(run.study_id, fence=fence) as transaction:
            record, trial = transaction.run(run.trial, run.number), transaction.trial(run.trial)
            if record.state != run.state or record.start_time is not None:
                return
            inputs = SchedulingInputs.under_lock(transaction, self._members)
            unstarted = UnstartedRun(
                status=status_of(record),
                number=record.number,
                is_study_active=transaction.study.state == StudyState.ACTIVE,
                is_machine_away=bool(self._away(run)),
                may_resume=lost_runs.last_advance(trial) is not None,
                elsewhere=replace(inputs.request(trial), last_run=None, excluded=queueing | {run.worker}),
            )
            move, gpu_queues = rescheduler.decide(unstarted, inputs.claims(rescheduler.workers_to_count(unstarted)))
            for name in gpu_queues:
                self._members[name].gpu_queue.join(run.study_id)
            if move is Move.WITHDRAW:
                run_state_machine.apply(record, CancelAsked(Cancel.MOVE))
                if not trial.ended:
                    trial.message = f"{run.worker}: {reason}"
                runs.end(transaction, record, Outcome(EndReason.CANCELLED))
                runs.close(transaction, record)
            elif move is Move.CANCEL:
                run_state_machine.apply(record, CancelAsked(Cancel.MOVE))
                trial.message = f"leaving {run.worker}: {reason}"
                if not member.health.trouble:
                    member.health.back_off(reason, member.worker.settings.queue_timeout)
        if move is Move.CANCEL:
            member.notify()
