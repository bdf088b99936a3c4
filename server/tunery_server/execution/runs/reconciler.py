"""Keeps one worker's jobs in line with the stored runs, by carrying out what `studies.run_state_machine` plans.

Each worker has a reconciler in a thread of its own, so a slow one delays no other.
"""

import logging
import time
from contextlib import suppress

from tunery.clock import AWAKE
from tunery.errors import NotFoundError, UnavailableError
from tunery_server.collectors.mask import Mask
from tunery_server.execution import gc
from tunery_server.execution.ownership import Ownership
from tunery_server.execution.pool.member import PoolMember
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.execution.runs.flood_limiter import FloodLimiter, is_flood
from tunery_server.execution.runs.log_ingest import LogIngester
from tunery_server.execution.runs.orphans import OrphanSweeper
from tunery_server.execution.runs.poller import IDLE_POLL_INTERVAL, Poller
from tunery_server.execution.runs.submitter import Submitter
from tunery_server.execution.runs.tracked_run import TrackedRun, run_transaction, track
from tunery_server.execution.scheduling import start_trials
from tunery_server.store import runs as stored_runs
from tunery_server.store.engine.outages import DatabaseFullError
from tunery_server.store.records import OpenRun, Stage
from tunery_server.studies import event_log, run_state_machine
from tunery_server.studies.repository import DeposedError, Repository
from tunery_server.studies.run_state_machine import LIVE, UNSUBMITTED, Action, JobEnded, JobReport, phase_of
from tunery_server.studies.trials import runs
from tunery_workers import PendingError, WorkerError
from tunery_workers.agents.hub import SILENT_SECONDS

log = logging.getLogger(__name__)

LONGEST_PAUSE = 0.5
"""Between two passes while there are runs, so that another manager's cancel is soon noticed."""
REST_AFTER_POLL = 20
"""As a multiple of the processor time that the poll took."""
MISSED_POLLS = 10
"""For how many poll intervals a job may be missing before it counts as lost."""
CANCEL_AGAIN_SECONDS = 30.0
BACKED_OFF_SECONDS = 5.0
"""How long after a failed submit, and its pause, the worker stays backed off."""
RELEASE_SECONDS = 60.0
"""How long a run waits for its study's idle environments to end."""


class Reconciler:
    def __init__(
        self, member: PoolMember, pool: WorkerPool, repository: Repository, ownership: Ownership, log_limit: int
    ) -> None:
        self._member = member
        self._worker = member.worker
        self._pool = pool
        self._repository = repository
        self._ownership = ownership
        self._poller = Poller(member)
        self._submitter = Submitter(member, pool, repository, log_limit)
        self._ingester = LogIngester(member, repository, log_limit)
        self._floods = FloodLimiter()
        self._orphans = OrphanSweeper(member, self._poller, repository, is_copy=bool(pool.installation.original_scope))
        self._tracked: dict[str, TrackedRun] = {}

    def step(self) -> float:
        """One pass over the open runs. Returns the seconds until the next.

        Not every pass polls. `is_fresh` says that this one has, so that a job's absence means something.
        """
        started = time.thread_time()
        with self._member.health.busy():
            is_fresh = self._poller.poll(is_idle=not self._tracked)
        with self._repository.database.read() as tx:
            open_runs = stored_runs.open_on_worker(tx, self._member.name)
            # Second, since it changes in the commit that hides the original's runs.
            self._ownership.check_scope(tx)
        fences = dict(self._ownership.fences)
        own = {run.job: run for run in open_runs if run.study_id in fences}
        self._tracked = {job: tracked for job, tracked in self._tracked.items() if job in own}
        if self._poller.is_failing:
            for tracked in self._tracked.values():
                tracked.missing_since = None
        rest = REST_AFTER_POLL * (time.thread_time() - started)
        for run in own.values():
            with self._member.health.busy(), suppress(DeposedError, NotFoundError, DatabaseFullError):
                self._reconcile_or_back_off(run, fences[run.study_id], is_fresh)
        if is_fresh and self._ownership.is_driver:
            self._orphans.sweep(open_runs)
        pause = min(max(self._poller.interval, rest), LONGEST_PAUSE) if own else IDLE_POLL_INTERVAL
        return min(pause, self._floods.until_next_read(self._tracked.values()))

    def send_cancels(self) -> None:
        """For a manager that stops, once the last `step` has ended."""
        if fences := dict(self._ownership.fences):
            with self._repository.database.read() as tx:
                open_runs = stored_runs.open_on_worker(tx, self._member.name)
            for run in open_runs:
                if run.cancel and run.study_id in fences and run.host == self._member.host and phase_of(run) in LIVE:
                    self._worker.cancel(run.job)

    def _reconcile_or_back_off(self, run: OpenRun, fence: int, is_fresh: bool) -> None:
        """One run's trouble does not keep the others waiting."""
        if run.job not in self._tracked:
            self._tracked[run.job] = track(self._repository, self._pool, self._member, run)
        tracked = self._tracked[run.job]
        may_end_at_once = is_fresh and run.cancel and phase_of(run) in UNSUBMITTED
        if tracked.backoff.remaining and not may_end_at_once:
            return
        try:
            self._reconcile(run, tracked, fence, is_fresh)
            tracked.backoff.reset()
        except DatabaseFullError:
            # Its log waits for room. Other runs may be those that are being stopped to make some.
            tracked.has_more_log = False
        except (DeposedError, NotFoundError, UnavailableError):
            raise
        except Exception as error:
            tracked.has_more_log = False
            reason = str(error) if isinstance(error, PendingError) else self._back_off(run, tracked, error)
            if phase_of(run) in UNSUBMITTED and not run.trial_message.endswith(reason):
                with run_transaction(self._repository, run, fence) as (transaction, record):
                    runs.explain_wait(transaction, record, reason)

    def _back_off(self, run: OpenRun, tracked: TrackedRun, error: Exception) -> str:
        """Returns the error's text, with secrets masked."""
        reason = self._mask(tracked).text(str(error)) or type(error).__name__
        if not tracked.backoff.failures:
            fields = event_log.of_job(tracked.definition.spec.name, run.trial, run.job, run.worker)
            log.warning("job %s: %s", run.job, reason, exc_info=not isinstance(error, WorkerError), extra=fields)
        pause = tracked.backoff.fail()
        if phase_of(run) in UNSUBMITTED and not self._poller.is_away(run):
            self._member.health.back_off(reason, pause + BACKED_OFF_SECONDS)
        return reason

    def _reconcile(self, run: OpenRun, tracked: TrackedRun, fence: int, is_fresh: bool) -> None:
        if phase_of(run) in LIVE:
            self._worker.claim_environment(run.machine)
        plan = run_state_machine.plan(run, self._report(run, tracked, is_fresh))
        # A log that cannot be read now must neither hurry the passes nor hold its turn among the floods.
        tracked.has_more_log &= Action.READ_LOG in plan.actions
        if plan.events:
            with run_transaction(self._repository, run, fence) as (transaction, record):
                for event in plan.events:
                    if isinstance(event, JobEnded):
                        runs.end(transaction, record, event.outcome)
                    else:
                        run_state_machine.apply(record, event)
        for action in plan.actions:
            match action:
                case Action.SUBMIT:
                    self._submitter.submit(run, tracked, fence)
                case Action.REGAIN_SLOT if is_fresh:
                    with run_transaction(self._repository, run, fence) as (transaction, record):
                        start_trials.regain_slot(transaction, self._member, record)
                case Action.CANCEL_JOB if (now := time.monotonic()) > tracked.cancelled_at + CANCEL_AGAIN_SECONDS:
                    self._worker.cancel(run.job)
                    tracked.cancelled_at = now
                case Action.READ_LOG:
                    self._read_log(run, tracked, fence, is_fresh)
                case Action.REMOVE_JOB if tracked.cleaned_at is None:
                    self._remove_job(run)
                case Action.CLOSE:
                    self._close(run, tracked, fence)

    def _report(self, run: OpenRun, tracked: TrackedRun, is_fresh: bool) -> JobReport:
        state, missing_for = self._poller.state_of(run.job), None
        is_away = state is None and self._poller.is_away(run)
        if is_fresh and state is None and not is_away:
            now = AWAKE.now()
            tracked.missing_since = tracked.missing_since or now
            missing_for = now - tracked.missing_since
        elif is_fresh:
            tracked.missing_since = None
        has_agents = self._worker.people_start_agents
        return JobReport(
            state=state,
            host=self._member.host,
            is_reachable=not (is_away or self._poller.is_failing),
            missing_for=missing_for,
            # A poll only repeats an agent's last report, which counts as new for a while.
            patience=max(MISSED_POLLS * self._poller.interval, SILENT_SECONDS + 1 if has_agents else 0),
            may_be_undelivered=has_agents and not tracked.was_submitted,
            is_overdue=is_fresh and self._is_overdue(run, tracked),
        )

    def _is_overdue(self, run: OpenRun, tracked: TrackedRun) -> bool:
        """After a pause, what the worker last said of the job is old, and the job may have been paused too.

        A job is given the whole `timeout`, since only its reports show whether it has resumed and so has less.
        """
        timeout = tracked.launch and tracked.launch.timeout
        used = 0 if run.stage == Stage.EVALUATION_JOB else run.resumed_seconds
        if (self._worker.enforces_timeout and not used) or not (timeout and run.start_time):
            return False
        age = time.time() - run.start_time
        return age - AWAKE.paused_in_last(age) > timeout - used

    def _read_log(self, run: OpenRun, tracked: TrackedRun, fence: int, is_fresh: bool) -> None:
        def read() -> None:
            self._ingester.ingest(run, tracked, self._poller.statuses[run.job], self._mask(tracked), fence)

        if is_flood(tracked):
            self._floods.read_in_turn(tracked, self._tracked.values(), read)
        elif is_fresh or tracked.has_more_log:
            read()

    def _remove_job(self, run: OpenRun) -> None:
        if (state := self._poller.state_of(run.job)) and not state.ended:
            self._worker.cancel(run.job)  # A deposed driver submitted it, after the run was given up.
        self._worker.clean_up(run.job)

    def _close(self, run: OpenRun, tracked: TrackedRun, fence: int) -> None:
        if tracked.cleaned_at is None:
            gc.trim_outputs(self._repository, self._pool, run.study_id, fence, run.worker)
            tracked.cleaned_at = time.monotonic()
        # The run stays open meanwhile, so that whoever waits for the study's jobs waits for these too.
        released = gc.release_environments(self._repository, self._pool, run.study_id)
        if released or time.monotonic() > tracked.cleaned_at + RELEASE_SECONDS:
            with run_transaction(self._repository, run, fence) as (transaction, record):
                runs.close(transaction, record)

    def _mask(self, tracked: TrackedRun) -> Mask:
        tracked.secrets.update(self._poller.secrets)
        return Mask(tracked.secrets)
