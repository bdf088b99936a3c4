"""What a reconciler keeps in memory of one run, and how it opens a transaction on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tunery.transport.backoff import Backoff
from tunery_server.collectors import Cursor, RunReader
from tunery_server.execution.jobs import lineage, metric_access
from tunery_server.execution.pool.member import PoolMember
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.execution.runs.data_watch import DataWatch
from tunery_server.execution.runs.poller import backoff_for
from tunery_server.search import Point
from tunery_server.store.records import Holder, OpenRun, ReplicaLogRecord, RunRecord, Stage
from tunery_server.studies import event_log
from tunery_server.studies.repository import Repository
from tunery_server.studies.spec.definition import Definition, Launch
from tunery_server.studies.transaction import StudyTransaction
from tunery_server.studies.trials import run_names
from tunery_server.tokens import RunGrant


@dataclass(kw_only=True)
class TrackedRun:
    """What is remembered of a run between passes. All of it can be lost."""

    definition: Definition
    launch: Launch | None
    """None for a run that had ended by the time it was first seen."""
    reader: RunReader
    files: metric_access.SharedFiles | None
    data: DataWatch | None
    """For a run whose working folder has links into the study's folder."""
    parameters: Point
    seed: int
    parent: lineage.Parent | None
    grant: RunGrant
    secrets: set[str]
    """Every value that has been on offer meanwhile, since a job keeps the one that it started with."""
    backoff: Backoff
    replicas: tuple[str, ...] = ()
    url: str = ""
    cursor: tuple[Cursor, str] | None = None
    """The collector's, as stored, with the text of its state."""
    replica_logs: dict[str, ReplicaLogRecord] = field(default_factory=dict)
    was_submitted: bool = False
    """By this manager."""
    missing_since: float | None = None
    has_more_log: bool = False
    reads_behind: int = 0
    """For how many reads in a row there has been more."""
    has_backlog: bool = False
    """Much more of the log is on its way, as from an agent, though none can be read yet."""
    flood_read_at: float = 0
    is_log_cut: bool = False
    """Whether no more of the log is stored than its end."""
    cancelled_at: float = float("-inf")
    cleaned_at: float | None = None


def track(repository: Repository, pool: WorkerPool, member: PoolMember, run: OpenRun) -> TrackedRun:
    with repository.database.read() as tx:
        study, trial = repository.find_trial(tx, run.study_id, run.trial)
        definition = repository.definition(tx, study, run.revision)
        parent = lineage.parent_of(tx, trial)
    launch = files = data = None
    # By the trial, not by `run`, which was read earlier: once a run has ended, its trial's run spec may be gone.
    if trial.holder == Holder.WORKER and trial.run == run.number:
        launch = definition.launch_for(trial.run_spec).on(run.worker)
        outputs = run_names.outputs_key(definition.spec.name, study.uid, run.trial, trial.timeline)
        files = metric_access.shared(member.worker, launch, outputs, run.trial, bool(parent and parent.worker))
        spec = launch.spec
        if trial.code and spec.snapshot.data_folder and member.worker.path_in_job(Path(spec.snapshot.data_folder)):
            unpack = partial(pool.directories.unpack, spec, run_names.folder_name(definition.spec.name, study.uid))
            data = DataWatch(spec, run.trial, unpack, pool.directories.private)
        if run.stage == Stage.EVALUATION_JOB:
            launch, parent = launch.evaluation, None
    grant = RunGrant(study.uid, run.trial, run.number, trial.timeline)
    return TrackedRun(
        definition=definition,
        launch=launch,
        reader=definition.reader_on(definition.run_spec_for(trial.run_spec), run.worker),
        files=files,
        data=data,
        parameters=launch.known(trial.parameters) if launch else trial.parameters,
        seed=trial.seed,
        parent=parent,
        grant=grant,
        secrets={pool.token(grant)},
        backoff=backoff_for(member.worker.settings.poll_interval),
    )


@contextmanager
def run_transaction(repository: Repository, run: OpenRun, fence: int) -> Iterator[tuple[StudyTransaction, RunRecord]]:
    """Gives the run as it is under its study's lock, and logs a change of its state after the commit."""
    with repository.transaction(run.study_id, fence=fence) as transaction:
        record = transaction.run(run.trial, run.number)
        before = record.state
        yield transaction, record
    if record.state != before:
        event_log.note_run(transaction.study, record)
