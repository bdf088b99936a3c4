"""Keeps one worker's jobs in line with the stored runs. Each worker has a thread, so a slow one delays no other."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from tunery.errors import InvalidArgumentError, NotFoundError, UnavailableError
from tunery_server.collectors import Collector, CollectorError, Report
from tunery_server.execution import cleaning, lineage, reconcile
from tunery_server.execution.fleet import Fleet
from tunery_server.execution.member import Member
from tunery_server.execution.output import Mask, Output, read_output
from tunery_server.execution.ownership import Ownership
from tunery_server.execution.reconcile import Sighting, Step
from tunery_server.search import Point
from tunery_server.store import runs as stored_runs
from tunery_server.store.records import (
    UNFINISHED,
    Cancel,
    Holder,
    OpenRun,
    ReplicaLogRecord,
    RunRecord,
    RunState,
    TrialState,
)
from tunery_server.studies import run_logs, runs
from tunery_server.studies.change import Change, one_line
from tunery_server.studies.definition import Definition, Launch
from tunery_server.studies.ledger import DeposedError, Ledger
from tunery_server.studies.runs import Ending, Outcome
from tunery_server.tokens import RunGrant
from tunery_workers import JobState, JobStatus, PendingError, RefusedError, WorkerError
from tunery_workers.agents import Reusing

log = logging.getLogger(__name__)

LOOK_INTERVAL = 0.5
IDLE_POLL_INTERVAL = 5.0
MAX_BACKOFF = 30.0
MISSED_POLLS = 10
SHUN_SECONDS = 5.0
"""How long after a failed submit, and its pause, the worker stays backed off."""
RELEASE_SECONDS = 60.0


@dataclass(kw_only=True)
class _Followed:
    """What is remembered of a run between passes. All of it can be lost."""

    definition: Definition
    launch: Launch | None
    """None for a run that had ended by the time it was first seen."""
    collector: Collector
    parameters: Point
    parent: lineage.Parent | None
    grant: RunGrant
    secrets: set[str]
    """Every value that has been on offer meanwhile, since a job keeps the one that it started with."""
    replicas: tuple[str, ...] = ()
    url: str = ""
    replica_logs: dict[str, ReplicaLogRecord] = field(default_factory=dict)
    missing_since: float | None = None
    more_log: bool = False
    cancel_sent: float = float("-inf")
    cleaned: float | None = None
    failures: int = 0
    retry_at: float = 0


class Follower:
    def __init__(self, member: Member, fleet: Fleet, ledger: Ledger, ownership: Ownership, log_limit: int) -> None:
        self._member = member
        self._worker = member.worker
        self._fleet = fleet
        self._ledger = ledger
        self._ownership = ownership
        self._log_limit = log_limit
        self._interval: float = member.worker.settings.poll_interval
        self._statuses: dict[str, JobStatus] = {}
        self._secrets: list[str] = []
        self._followed: dict[str, _Followed] = {}
        self._polled = float("-inf")
        self._poll_failures = 0

    def step(self) -> float:
        """One pass over the open runs. Returns the seconds until the next."""
        with self._member.busy():
            fresh = self._poll()
        # Read after the poll: a run is stored before its job is made, so a job with no run is an orphan.
        with self._ledger.database.read() as tx:
            open_runs = stored_runs.open_on_worker(tx, self._member.name)
        fences = dict(self._ownership.fences)
        own = {run.job: run for run in open_runs if run.study_id in fences}
        self._followed = {job: followed for job, followed in self._followed.items() if job in own}
        for run in own.values():
            with self._member.busy():
                self._try(run, fences[run.study_id], fresh)
        if fresh:
            self._tidy(open_runs)
        if any(followed.more_log for followed in self._followed.values()):
            return 0
        return min(self._interval, LOOK_INTERVAL) if own else IDLE_POLL_INTERVAL

    def _poll(self) -> bool:
        member = self._member
        interval = (
            self._interval if self._followed else max(self._interval, min(IDLE_POLL_INTERVAL, 10 * self._interval))
        )
        if self._poll_failures:
            interval = self._backoff(self._poll_failures)
        if not member.poll_now.is_set() and time.monotonic() < self._polled + interval:
            return False
        member.poll_now.clear()
        self._polled = time.monotonic()
        try:
            self._statuses = self._worker.poll()
            self._secrets = self._worker.secret_values()
        except Exception as error:
            if not self._poll_failures:
                log.warning("cannot poll %s: %s", member.name, error, exc_info=not isinstance(error, WorkerError))
            member.note_poll(str(error) or type(error).__name__)
            self._poll_failures += 1
            for followed in self._followed.values():
                followed.missing_since = None
            return False
        member.note_poll("")
        self._poll_failures = 0
        return True

    def _backoff(self, failures: int) -> float:
        return min(self._interval * 2.0 ** min(failures, 16), max(MAX_BACKOFF, self._interval))

    def _try(self, run: OpenRun, fence: int, fresh: bool) -> None:
        """One run's trouble does not keep the others waiting."""
        with suppress(DeposedError, NotFoundError):
            followed = self._followed.get(run.job) or self._followed.setdefault(run.job, self._load(run))
            if time.monotonic() < followed.retry_at and not (run.cancel and run.state == RunState.STORED and fresh):
                return
            try:
                self._reconcile(run, followed, fence, fresh)
                followed.failures = 0
            except (DeposedError, NotFoundError, UnavailableError):
                raise
            except PendingError as pending:
                followed.more_log = False
                self._explain_wait(run, fence, str(pending))
            except Exception as error:
                reason = (
                    self._mask(followed).apply(str(error).encode(errors="replace")).decode() or type(error).__name__
                )
                if not followed.failures:
                    log.warning("job %s: %s", run.job, reason, exc_info=not isinstance(error, WorkerError))
                followed.failures += 1
                followed.more_log, followed.retry_at = False, time.monotonic() + self._backoff(followed.failures)
                if run.state == RunState.STORED and not self._is_away(run):
                    self._member.back_off(reason, self._backoff(followed.failures) + SHUN_SECONDS)
                self._explain_wait(run, fence, reason)

    def _explain_wait(self, run: OpenRun, fence: int, reason: str) -> None:
        if run.state == RunState.STORED and not run.trial_message.endswith(reason):
            with self._change(run, fence) as (change, record):
                runs.explain_wait(change, record, reason)

    def _load(self, run: OpenRun) -> _Followed:
        with self._ledger.database.read() as tx:
            study, trial = self._ledger.find_trial(tx, run.study_id, run.trial)
            definition = self._ledger.definition(tx, study, run.revision)
            parent = lineage.parent_of(tx, trial)
        grant = RunGrant(study.uid, run.trial, run.number)
        # By the trial, not by `run`, which was read earlier: once a run has ended, its trial's run spec may be gone.
        is_live = trial.holder == Holder.WORKER and trial.run == run.number
        launch = definition.launch_for(trial.run_spec) if is_live else None
        return _Followed(
            definition=definition,
            launch=launch,
            collector=definition.collector_on(launch.spec, run.worker) if launch else definition.collector,
            parameters=trial.parameters,
            parent=parent,
            grant=grant,
            secrets={self._fleet.token(grant)},
        )

    def _reconcile(self, run: OpenRun, followed: _Followed, fence: int, fresh: bool) -> None:
        status, timeout, now = (
            self._statuses.get(run.job),
            followed.launch and followed.launch.timeout,
            time.monotonic(),
        )
        if isinstance(self._worker, Reusing) and run.state != RunState.ENDED:
            self._worker.claim(run.machine)
        if fresh:
            is_unseen = status is None and not self._is_away(run)
            followed.missing_since = followed.missing_since or now if is_unseen else None
        seen = Sighting(
            status=status,
            host=self._member.host,
            missing_for=now - followed.missing_since if fresh and followed.missing_since else None,
            overdue=bool(timeout and run.start_time and time.time() > run.start_time + timeout),
        )
        match reconcile.next_step(run, seen, MISSED_POLLS * self._interval):
            case Step.SUBMIT:
                self._submit(run, followed, fence)
            case Step.FOLLOW if status:
                if run.cancel and not status.state.ended and now > followed.cancel_sent + MAX_BACKOFF:
                    self._worker.cancel(run.job)
                    followed.cancel_sent = now
                if fresh or followed.more_log:
                    self._follow(run, followed, status, fence)
            case Step.TIME_OUT:
                with self._change(run, fence) as (_, record):
                    record.cancel = record.cancel or Cancel.TIMEOUT
            case Step.CLEAN_UP:
                self._clean_up(run, followed, fence)
            case Outcome() as outcome:
                with self._change(run, fence) as (change, record):
                    runs.end(change, record, outcome)

    def _clean_up(self, run: OpenRun, followed: _Followed, fence: int) -> None:
        if followed.cleaned is None:
            if run.host == self._member.host and run.attempted:
                self._worker.clean_up(run.job)
            cleaning.trim_outputs(self._ledger, self._fleet, run.study_id, fence, run.worker)
            followed.cleaned = time.monotonic()
        # The run stays open meanwhile, so that whoever waits for the study's jobs waits for these too.
        released = cleaning.release_environments(self._ledger, self._fleet, run.study_id)
        if released or time.monotonic() > followed.cleaned + RELEASE_SECONDS:
            with self._change(run, fence) as (change, record):
                runs.close(change, record)

    def _submit(self, run: OpenRun, followed: _Followed, fence: int) -> None:
        definition, launch, grant, parent = followed.definition, followed.launch, followed.grant, followed.parent
        # While it has not been attempted, the trial is free to go elsewhere.
        if launch is None or (not run.attempted and (self._poll_failures or self._is_away(run))):
            return
        try:
            job = self._fleet.job(self._member, definition, launch, followed.parameters, grant, run.machine, parent)
            self._fleet.directories.unpack(launch.spec, runs.folder_name(definition.spec.name, grant.study_uid))
            # A last look, to keep the moment short in which a deposed driver can still submit.
            with self._change(run, fence) as (change, record):
                if record.state != RunState.STORED or record.cancel:
                    return
                record.attempted = True
                if parent and not (parent.worker or job.existing or record.log_size):
                    run_logs.add(change, record, lineage.empty_start_notice(parent), self._log_limit)
            self._worker.submit(replace(job, gpus=tuple(run.gpus)))
        except (InvalidArgumentError, RefusedError) as error:
            with self._change(run, fence) as (change, record):
                runs.end(change, record, Outcome(Ending.REFUSED, str(error)))
            return
        followed.missing_since = None
        with self._change(run, fence) as (change, record):
            runs.observe(change, record, running=False, message=f"starting on {self._member.name}", started=None)

    def _follow(self, run: OpenRun, followed: _Followed, status: JobStatus, fence: int) -> None:
        ended, running = status.state.ended, status.state != JobState.WAITING
        mask = self._mask(followed)
        # A list, since `any` would stop at the first replica that has more.
        more = [self._follow_replica(run, followed, name, mask, ended, fence) for name in status.replicas[1:]]
        message = "" if ended else one_line(status.message)
        try:
            output = read_output(partial(self._worker.read_log, run.job), run.log_cursor, mask, job_ended=ended)
        except WorkerError as error:
            # Its state is stored all the same, so that it can time out, and its trial says what is wrong.
            output, ended = Output(b"", run.log_cursor, more=False), False
            if not isinstance(error, PendingError):
                message = one_line("cannot read its log: " + mask.apply(str(error).encode(errors="replace")).decode())
        followed.more_log = output.more or any(more)
        finished = ended and not followed.more_log
        shown = (TrialState.RUNNING if running else TrialState.PENDING, message)
        is_news = run.state == RunState.STORED or running != (run.start_time is not None)
        is_news |= run.trial_state in UNFINISHED and not run.cancel and shown != (run.trial_state, run.trial_message)
        is_news |= status.url not in ("", followed.url)
        if not (finished or is_news or output.cursor != run.log_cursor or status.replicas != followed.replicas):
            return
        with self._ledger.database.read() as tx:
            rest = stored_runs.log_rest(tx, run.study_id, run.trial, run.number)
        reports, rest, problem = _collect(run, followed.collector, rest + output.data, final=finished)
        with self._change(run, fence) as (change, record):
            if record.log_cursor != run.log_cursor or record.state == RunState.ENDED:
                return
            record.log_cursor, record.log_rest = output.cursor, rest
            runs.observe(change, record, running=running, message=message, started=status.started)
            runs.note_replicas(record, status.replicas)
            runs.note_url(change, record, status.url)
            run_logs.add(change, record, output.data, self._log_limit)
            runs.add_reports(change, record, reports, job_ended=ended)
            if problem:
                runs.give_up(change, record, problem)
            if finished:
                ends = [each.log_end for each in (record, *followed.replica_logs.values())] if followed.parent else []
                runs.end(change, record, reconcile.outcome_of(status, ends))
        if finished and not run.cancel:
            self._member.note_ending(status.message if status.state in (JobState.LOST, JobState.REFUSED) else None)
        followed.replicas, followed.url = status.replicas, status.url

    def _follow_replica(
        self, run: OpenRun, followed: _Followed, name: str, mask: Mask, job_ended: bool, fence: int
    ) -> bool:
        """Stores a piece of another replica's log, and what it pushed. True if there may be more at once."""
        # Put back only after a commit, so that the stored one is read again after any failure.
        if (known := followed.replica_logs.pop(name, None)) is None:
            with self._ledger.database.read() as tx:
                known = run_logs.of_replica(tx, run.study_id, run.trial, run.number, name)
        read = partial(self._worker.read_replica_log, run.job, name)
        output = read_output(read, known.log_cursor, mask, job_ended=job_ended)
        final = job_ended and not output.more
        if output.cursor != known.log_cursor or (final and known.log_rest):
            collector = followed.collector.pushed_only()
            reports, rest, problem = _collect(run, collector, known.log_rest + output.data, final=final)
            with self._change(run, fence) as (change, record):
                if known != run_logs.of_replica(change.tx, run.study_id, run.trial, run.number, name):
                    return True
                known.log_cursor, known.log_rest = output.cursor, rest
                run_logs.add(change, known, output.data, self._log_limit)
                runs.add_reports(change, record, reports, job_ended=job_ended)
                if problem:
                    runs.give_up(change, record, f"{name}: {problem}")
        followed.replica_logs[name] = known
        return output.more

    def _is_away(self, run: OpenRun) -> bool:
        """A run that no agent has been given is not hidden by that agent's silence."""
        is_undelivered = isinstance(self._worker, Reusing) and run.state == RunState.STORED
        return bool(run.machine and not is_undelivered and self._worker.is_away(run.machine))

    def _mask(self, followed: _Followed) -> Mask:
        followed.secrets.update(self._secrets)
        return Mask(followed.secrets)

    def _tidy(self, open_runs: list[OpenRun]) -> None:
        for run in open_runs:
            if not self._is_away(run) and reconcile.wastes_slot(run, self._statuses.get(run.job), self._member.host):
                with suppress(NotFoundError), self._ledger.change(run.study_id) as change:
                    record = change.run(run.trial, run.number)
                    if change.study.driver is None and record.state == run.state:
                        record.has_slot = False
        for orphan in self._statuses.keys() - {run.job for run in open_runs}:
            with suppress(WorkerError):
                if self._statuses[orphan].state.ended:
                    self._worker.clean_up(orphan)
                else:
                    log.warning("cancelling job %s, which belongs to no open run", orphan)
                    self._worker.cancel(orphan)

    @contextmanager
    def _change(self, run: OpenRun, fence: int) -> Iterator[tuple[Change, RunRecord]]:
        with self._ledger.change(run.study_id, fence=fence) as change:
            yield change, change.run(run.trial, run.number)


def _collect(run: OpenRun, collector: Collector, data: bytes, *, final: bool) -> tuple[list[Report], bytes, str]:
    """Outside any transaction, since it can take time. Returns reports, the unread rest, and any problem."""
    if run.trial_state == TrialState.FAILED:
        return [], b"", ""
    try:
        return *collector.read(data, final=final), ""
    except CollectorError as error:
        return [], b"", str(error)
