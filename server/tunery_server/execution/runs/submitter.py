"""Builds a run's job and submits it."""

from dataclasses import replace
from functools import partial

from tunery.errors import InvalidArgumentError
from tunery_server.collectors import ReaderState
from tunery_server.collectors.reader import EVALUATION_NOTICE
from tunery_server.execution.jobs import lineage, metric_access, prelude
from tunery_server.execution.jobs.builder import JobOrder
from tunery_server.execution.pool.member import PoolMember
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.execution.runs.tracked_run import TrackedRun, run_transaction
from tunery_server.execution.snapshots import contents, file_kinds
from tunery_server.store import runs as stored_runs
from tunery_server.store.records import OpenRun, Stage
from tunery_server.studies import run_state_machine
from tunery_server.studies.repository import Repository
from tunery_server.studies.run_state_machine import EndReason, Outcome, SubmitBegun
from tunery_server.studies.spec.definition import Launch
from tunery_server.studies.trials import run_logs, run_names, runs
from tunery_workers import Job, RefusedError
from tunery_workers.errors import DiskFullError
from tunery_workers.local import disk

MOST_SUPERSEDED = 300


class Submitter:
    def __init__(self, member: PoolMember, pool: WorkerPool, repository: Repository, log_limit: int) -> None:
        self._member = member
        self._pool = pool
        self._repository = repository
        self._log_limit = log_limit

    def submit(self, run: OpenRun, tracked: TrackedRun, fence: int) -> None:
        """A job that can never work ends its run. Raises any other error of the worker."""
        if (launch := tracked.launch) is None:
            return
        try:
            job = self._build(run, tracked, launch)
            if not self._begin(run, tracked, launch, job, fence):
                return
            self._member.used_folders.add(job.outputs)
            self._member.worker.submit(job)
        except (InvalidArgumentError, RefusedError) as error:
            with run_transaction(self._repository, run, fence) as (transaction, record):
                runs.end(transaction, record, Outcome(EndReason.REFUSED, str(error)))
            return
        except OSError as error:
            if error.errno not in disk.NO_ROOM:
                raise
            raise DiskFullError(f"there is no room to unpack the code; free some at {self._pool.home}") from None
        tracked.missing_since, tracked.was_submitted = None, True
        with run_transaction(self._repository, run, fence) as (transaction, record):
            runs.observe(transaction, record, running=False, message=f"starting on {self._member.name}", started=None)

    def _build(self, run: OpenRun, tracked: TrackedRun, launch: Launch) -> Job:
        definition, grant = tracked.definition, tracked.grant
        # An evaluation leaves a reused job only for a container of its own.
        machine = "" if run.stage == Stage.EVALUATION_JOB and self._member.worker.reuses_jobs else run.machine
        folder = self._pool.directories.unpack(
            launch.spec, run_names.folder_name(definition.spec.name, grant.study_uid)
        )
        order = JobOrder(
            definition=definition,
            launch=launch,
            parameters=tracked.parameters,
            seed=tracked.seed,
            run=grant,
            name=run.job,
            machine=machine,
            parent=tracked.parent,
            folder=folder,
            config=prelude.read_config(launch.spec, folder),
            superseded=self._superseded(run, launch),
        )
        job = self._pool.job(self._member, order)
        return replace(job, gpus=tuple(run.gpus[: job.resources.gpu]))

    def _superseded(self, run: OpenRun, launch: Launch) -> tuple[str, ...]:
        """A trial's own checkpoint still outweighs one that has changed in the study's folder."""
        if run.revision == 1 or run.stage == Stage.EVALUATION_JOB or not launch.spec.HasField("snapshot"):
            return ()
        with self._repository.database.read() as tx:
            study, trial = self._repository.find_trial(tx, run.study_id, run.trial)
            sources = (stored_runs.of_trial(tx, study.id, number) for number in (trial.parent, trial.number) if number)
            before = [each for found in sources for each in found if each.job != run.job and each.start_time]
            old = self._repository.definition(tx, study, before[-1].revision).spec.run.snapshot if before else None
        if old is None or old.code.digest in ("", launch.spec.snapshot.code.digest):
            return ()
        read = partial(contents.read_stored, self._pool.directories)
        changed = contents.changed_files(read(old.archive), read(launch.spec.snapshot.archive))
        paths = [path for path in changed if path.isprintable() and not file_kinds.may_be_saved_again(path)]
        return tuple(paths[:MOST_SUPERSEDED])

    def _begin(self, run: OpenRun, tracked: TrackedRun, launch: Launch, job: Job, fence: int) -> bool:
        """False if the job is no longer wanted. It comes last, to leave a deposed driver little time to submit."""
        marks, parent = tracked.files.survey() if tracked.files else None, tracked.parent
        begun = SubmitBegun(evaluation_job_follows=metric_access.evaluates_apart(self._member.worker, launch))
        with run_transaction(self._repository, run, fence) as (transaction, record):
            if not run_state_machine.apply(record, begun):
                return False
            record.machine = job.machine
            if run.stage != Stage.EVALUATION_JOB:
                record.image = self._member.worker.image_of(job)
            if marks is not None and (state := ReaderState.load(record.reader_state)).marks is None:
                record.reader_state = replace(state, marks=marks).dump()
            if run.stage == Stage.EVALUATION_JOB and not record.log_end.endswith(EVALUATION_NOTICE):
                run_logs.add(transaction, record, EVALUATION_NOTICE, self._log_limit)
            if parent and not (parent.worker or job.existing or record.log_size):
                run_logs.add(transaction, record, lineage.empty_start_notice(parent), self._log_limit)
        return True
