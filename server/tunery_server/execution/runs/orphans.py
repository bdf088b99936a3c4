"""Frees what nobody else would: jobs that belong to no open run, and the slots of studies that have no driver."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from tunery.errors import NotFoundError
from tunery_server.execution.pool.member import PoolMember
from tunery_server.execution.runs.poller import Poller
from tunery_server.store.records import OpenRun
from tunery_server.studies import run_state_machine
from tunery_server.studies.repository import Repository
from tunery_server.studies.run_state_machine import SlotReleased
from tunery_workers import WorkerError

log = logging.getLogger(__name__)


class OrphanSweeper:
    def __init__(self, member: PoolMember, poller: Poller, repository: Repository, *, is_copy: bool) -> None:
        self._member = member
        # An agent knows no scope, and shows a copy of the database the original's jobs.
        self._sees_others = is_copy and member.worker.people_start_agents
        self._own: set[str] = set()
        self._poller = poller
        self._repository = repository
        self._seen: set[tuple[str, str]] = set()

    def sweep(self, open_runs: Sequence[OpenRun]) -> None:
        """`open_runs` must be read after the poll. A run is stored before its job is made, so none is then missed."""
        # The poll may be older than the job of a run that is new in this pass.
        earlier, self._seen = self._seen, {(run.job, run.state) for run in open_runs}
        for run in open_runs:
            if (run.job, run.state) in earlier:
                self._release_wasted_slot(run)
        wanted, jobs = {run.job for run in open_runs}, set(self._poller.statuses)
        self._own = (self._own & jobs) | wanted
        for job in (self._own if self._sees_others else jobs) - wanted:
            with suppress(WorkerError):
                self._remove(job)

    def _release_wasted_slot(self, run: OpenRun) -> None:
        is_wasted = run_state_machine.wastes_slot(run, self._poller.state_of(run.job), self._member.host)
        if not is_wasted or self._poller.is_away(run):
            return
        with suppress(NotFoundError), self._repository.transaction(run.study_id) as transaction:
            record = transaction.run(run.trial, run.number)
            if transaction.study.driver is None and record.state == run.state:
                run_state_machine.apply(record, SlotReleased())

    def _remove(self, job: str) -> None:
        if self._poller.statuses[job].state.ended:
            self._member.worker.clean_up(job)
        else:
            fields = {"event": "orphan", "job": job, "worker": self._member.name}
            log.warning("cancelling job %s, which belongs to no open run", job, extra=fields)
            self._member.worker.cancel(job)
