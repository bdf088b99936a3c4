"""Stores what a job has printed and written since the last pass, together with its state."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from tunery.errors import NotFoundError
from tunery_server.collectors import Collected, Cursor, ReaderState
from tunery_server.collectors.files.relay import Note
from tunery_server.collectors.mask import Mask
from tunery_server.execution.jobs import provenance
from tunery_server.execution.pool.member import PoolMember
from tunery_server.execution.runs.flood_limiter import READ_SECONDS, is_worth_collecting
from tunery_server.execution.runs.log_reader import MaskedChunk, read_masked
from tunery_server.execution.runs.tracked_run import TrackedRun, run_transaction
from tunery_server.execution.snapshots.shared_data import Change
from tunery_server.store import environments
from tunery_server.store import runs as stored_runs
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import UNFINISHED, Cancel, OpenRun, RunRecord, Stage, TrialState
from tunery_server.studies import lost_runs, run_state_machine
from tunery_server.studies.repository import Repository
from tunery_server.studies.run_state_machine import LIVE, UNSUBMITTED, CancelAsked, StageLogged, phase_of
from tunery_server.studies.transaction import one_line
from tunery_server.studies.trials import run_logs, runs
from tunery_workers import JobState, JobStatus, PendingError, WorkerError

MOST_LARGE_FOLDERS = 20


class LogIngester:
    def __init__(self, member: PoolMember, repository: Repository, log_limit: int) -> None:
        self._member = member
        self._worker = member.worker
        self._repository = repository
        self._log_limit = log_limit

    def ingest(self, run: OpenRun, tracked: TrackedRun, status: JobStatus, mask: Mask, fence: int) -> None:
        """Ends the run once its job has ended, its log is read to the end, and the shared data is checked."""
        began = time.thread_time()
        is_read = self._ingest(run, tracked, status, mask, fence)
        # What a job that has succeeded left is finite, and its trial waits for it.
        has_succeeded = status.actual_state is JobState.SUCCEEDED
        cost = 1 if has_succeeded else max(1, int((time.thread_time() - began) / READ_SECONDS))
        if is_worth_collecting(tracked, status, run.cancel):
            if tracked.has_more_log:
                tracked.reads_behind += cost
            elif not tracked.has_backlog:
                tracked.reads_behind = 0
        if is_read and tracked.data and tracked.cursor and not tracked.data.is_done:
            # A host may give its start in whole seconds. The job's last lines say which data it has not touched.
            started = status.started or run.start_time
            tracked.data.start(started and max(started, run.create_time), tracked.cursor[0].state.unused)
            tracked.has_more_log = tracked.data.is_done

    def _ingest(self, run: OpenRun, tracked: TrackedRun, status: JobStatus, mask: Mask, fence: int) -> bool:
        """True if the job has ended, and there is no more to read."""
        status = replace(status, message=mask.text(status.message))
        if run.stage == Stage.EVALUATION_JOB:
            status = replace(status, replicas=(), culprit="")  # The run's replicas are the training's.
        running = status.state != JobState.WAITING
        chunk, ended, message = self._read_logs(run, tracked, status, mask, fence)
        # Put back only after a commit, so that the stored one is read again after any failure.
        (cursor, stored_state), tracked.cursor = tracked.cursor or self._stored_cursor(run), None
        files, stored_rest, old_marks = tracked.files if running else None, cursor.rest, cursor.state.marks
        pieces, marks, more_files = files.read(old_marks, job_ended=ended) if files else ([], old_marks, False)
        tracked.has_more_log = chunk.more or more_files
        is_read = ended and not tracked.has_more_log
        finished = is_read and (tracked.data is None or tracked.data.is_done)
        has_read = chunk.cursor != run.log_cursor or marks != old_marks
        if not (finished or has_read or _has_changed(run, tracked, status, message)):
            tracked.cursor = cursor, stored_state
            return is_read
        # Outside any transaction, since it can take time.
        cursor.state.marks = marks
        is_skipped = not is_worth_collecting(tracked, status, run.cancel)
        collected = tracked.reader.read(
            run.job,
            cursor,
            chunk.data,
            pieces,
            final=finished,
            is_whole=status.state is JobState.SUCCEEDED,
            has_failed=run.trial_state == TrialState.FAILED or is_skipped,
            mask=mask,
        )
        cursor.state.unused |= {note.text for note in collected.notes if note.kind == "unused"}
        if finished and tracked.data:
            _note_change(cursor.state, tracked.data.change())
        state = cursor.state.dump()
        with run_transaction(self._repository, run, fence) as (transaction, record):
            stored = (record.job, record.log_cursor, record.log_rest, record.reader_state)
            if stored != (run.job, run.log_cursor, stored_rest, stored_state) or phase_of(record) not in LIVE:
                return False
            record.log_cursor, record.log_rest, record.reader_state = chunk.cursor, cursor.rest, state
            run_state_machine.apply(record, StageLogged(cursor.is_evaluating))
            if is_skipped and record.cancel == Cancel.STOP_UNLESS_DONE:
                # Should the job turn out to have succeeded, its result may be in what was skipped.
                run_state_machine.apply(record, CancelAsked(Cancel.STOP))
            runs.observe(transaction, record, running=running, message=message, started=status.started)
            runs.note_replicas(record, status.replicas)
            runs.note_url(transaction, record, status.url)
            run_logs.add(transaction, record, collected.log, self._log_limit)
            is_cut = run_logs.is_cut(transaction, record)
            runs.add_reports(transaction, record, collected.reports)
            _store_notes(transaction.sql, record, collected.notes)
            if collected.problem:
                runs.give_up(transaction, record, collected.problem)
            if finished:
                ends = [each.log_end for each in (record, *tracked.replica_logs.values())] if tracked.parent else []
                runs.end(transaction, record, run_state_machine.outcome_of(status, ends))
                got_further = lost_runs.last_advance(transaction.trial(run.trial)) == run.number
        tracked.replicas, tracked.url, tracked.cursor = status.replicas, status.url, (cursor, state)
        tracked.is_log_cut = is_cut
        if finished:
            self._note_end(run, status, got_further=got_further)
        return is_read

    def _read_logs(
        self, run: OpenRun, tracked: TrackedRun, status: JobStatus, mask: Mask, fence: int
    ) -> tuple[MaskedChunk, bool, str]:
        """The next chunk of the log that has the metrics, whether the job may count as ended, and its message.

        The other replicas' chunks are stored here, and count toward `more`.
        """
        ended, chunk = status.state.ended, MaskedChunk(b"", run.log_cursor, more=False)
        message = "" if ended else one_line(status.message)
        try:
            start = run.log_cursor
            if tracked.is_log_cut and not is_worth_collecting(tracked, status, run.cancel):
                start = self._worker.skip_log(run.job, start)
            chunk = read_masked(partial(self._worker.read_log, run.job), start, mask, job_ended=ended)
            has_run_dry = tracked.reads_behind > 0 and not chunk.more
            tracked.has_backlog = has_run_dry and self._worker.skip_log(run.job, chunk.cursor) != chunk.cursor
            more = [self._ingest_replica(run, tracked, name, mask, ended, fence) for name in status.replicas[1:]]
        except PendingError:
            return chunk, False, message
        except WorkerError as error:
            # Its state is stored all the same, so that it can time out, and its trial says what is wrong.
            return chunk, False, one_line(f"cannot read its log: {mask.text(str(error))}")
        return replace(chunk, more=True) if any(more) else chunk, ended, message

    def _note_end(self, run: OpenRun, status: JobStatus, *, got_further: bool) -> None:
        """A job that got its trial further before it was lost, as at a wall time, is no sign of trouble."""
        if not run.cancel:
            if status.state is JobState.REFUSED or (status.state is JobState.LOST and not got_further):
                self._member.health.note_lost_job(status.message)
            else:
                self._member.health.note_finished_job()
        self._member.wake.set()

    def _stored_cursor(self, run: OpenRun) -> tuple[Cursor, str]:
        with self._repository.database.read() as tx:
            if (record := stored_runs.find(tx, run.study_id, run.trial, run.number)) is None:
                raise NotFoundError("its study has been deleted")
        state, is_evaluating = ReaderState.load(record.reader_state), Stage(record.stage).has_trained
        return Cursor(rest=record.log_rest, state=state, is_evaluating=is_evaluating), record.reader_state

    def _ingest_replica(
        self, run: OpenRun, tracked: TrackedRun, name: str, mask: Mask, job_ended: bool, fence: int
    ) -> bool:
        """Stores a piece of another replica's log, and what it pushed. True if there may be more at once."""
        # Put back only after a commit, so that the stored one is read again after any failure.
        if (known := tracked.replica_logs.pop(name, None)) is None:
            with self._repository.database.read() as tx:
                known = run_logs.of_replica(tx, run.study_id, run.trial, run.number, name)
        read = partial(self._worker.read_replica_log, run.job, name)
        chunk = read_masked(read, known.log_cursor, mask, job_ended=job_ended)
        final = job_ended and not chunk.more
        if chunk.cursor != known.log_cursor or (final and known.log_rest):
            collected, rest = Collected(), b""
            if run.trial_state != TrialState.FAILED:
                collected, rest = tracked.reader.read_replica(known.log_rest, chunk.data, final=final)
            with run_transaction(self._repository, run, fence) as (transaction, record):
                if known != run_logs.of_replica(transaction.sql, run.study_id, run.trial, run.number, name):
                    return True
                known.log_cursor, known.log_rest = chunk.cursor, rest
                run_logs.add(transaction, known, chunk.data, self._log_limit)
                runs.add_reports(transaction, record, collected.reports)
                if collected.problem:
                    runs.give_up(transaction, record, f"{name}: {collected.problem}")
        tracked.replica_logs[name] = known
        return chunk.more


def _note_change(state: ReaderState, change: Change | None) -> None:
    state.unused = set()
    if change and not state.is_rewritten:
        state.changed, state.is_rewritten = change.path.encode(errors="replace").decode(), change.is_rewritten


def _store_notes(tx: Transaction, run: RunRecord, notes: Sequence[Note]) -> None:
    """A run's host and environment are its training's."""
    for kind, text in notes:
        if kind == "host" and run.stage != Stage.EVALUATION_JOB:
            run.hostname = one_line(text)
        elif kind == "python" and not run.environment and (environment := provenance.read_environment(text)):
            run.environment = environments.add(tx, run.study_id, environment)
        elif kind == "made" and len(run.large_folders) < MOST_LARGE_FOLDERS:
            run.large_folders = sorted({*run.large_folders, one_line(text)})


def _has_changed(run: OpenRun, tracked: TrackedRun, status: JobStatus, message: str) -> bool:
    """Whether the status says anything that is not stored yet."""
    running = status.state != JobState.WAITING
    shown = runs.shown(run.stage, running=running, message=message)
    return (
        phase_of(run) in UNSUBMITTED
        or running != (run.start_time is not None)
        or (run.trial_state in UNFINISHED and not run.cancel and shown != (run.trial_state, run.trial_message))
        or status.url not in ("", tracked.url)
        or status.replicas != tracked.replicas
    )
