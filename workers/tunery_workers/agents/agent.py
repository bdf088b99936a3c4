"""The agent itself: it asks its managers for orders, and carries them out with a local worker."""

import logging
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tunery.artifacts.archive import unpack
from tunery.clock import AWAKE
from tunery.errors import InvalidArgumentError, NotFoundError, UnavailableError
from tunery.transport import tls
from tunery.transport.backoff import Backoff
from tunery.transport.connection import Connection
from tunery.v1 import manager_pb2 as pb
from tunery_workers.agents import transfers
from tunery_workers.errors import DiskFullError
from tunery_workers.interface import Job, JobState, JobStatus, RefusedError, WorkerContext, WorkerError, WorkingFolder
from tunery_workers.local import LocalSettings, LocalWorker, disk

log = logging.getLogger(__name__)

SYNC_INTERVAL = 0.25
RETRY_SECONDS = 0.5
CALL_SECONDS = 30
LOG_BYTES = 2 << 20
"""Of all jobs together, in one call."""
BUSY_LOG_BYTES = 60_000
"""After a call with this much of one job's log, more is likely to be waiting."""
ROOM_SECONDS = 2.0
"""Between tries to start a job for which the disk had no room."""
MAX_DIRECTORY = 1 << 40


@dataclass
class _ManagerConnection:
    connection: Connection
    wake: threading.Event = field(default_factory=threading.Event)
    offsets: dict[str, int] = field(default_factory=dict)
    """By job, from where it wants the log."""


class Agent:
    """Its jobs outlive it, and one that is started again with the same home and name adopts them.

    Any manager of a database may come to drive a study, so each is told of every job, as a cluster would show them.
    """

    def __init__(
        self, connections: Sequence[Connection], worker: str, name: str, home: Path, settings: LocalSettings
    ) -> None:
        self._managers = list(map(_ManagerConnection, connections))
        self._worker, self._name, self._home = worker, name, home.absolute()
        self._local = LocalWorker(settings, WorkerContext(name=worker, scope="agent", home=home, notify=self._wake))
        self._local.discover()
        self._lock = threading.Lock()
        """The local worker is for one thread at a time."""
        self._shared_folder: Path | None = None
        self._instance = uuid.uuid4().hex
        self._unstarted: dict[str, JobStatus] = {}
        self._roomless: dict[str, tuple[pb.AgentJob, Connection, float]] = {}
        """Those of them that wait for room on the disk, each with its manager and when to try again."""
        self._last_answer = AWAKE.now()

    def run(self, stopping: threading.Event, patience: float | None) -> None:
        """Until `stopping` is set. Raises `UnavailableError` once no manager has answered for `patience` seconds."""
        with ThreadPoolExecutor(len(self._managers), "manager") as threads:
            calls = [threads.submit(self._sync_with, manager, stopping, patience) for manager in self._managers]
            try:
                # With no time-out, the wait would miss a signal that another thread received.
                while not wait(calls, SYNC_INTERVAL, FIRST_COMPLETED).done:
                    pass
            finally:
                stopping.set()
        for call in calls:
            call.result()

    def end_jobs(self) -> None:
        while running := [name for name, status in self._local.poll().items() if not status.state.ended]:
            for name in running:
                self._local.cancel(name)
            time.sleep(0.05)

    def _wake(self) -> None:
        for manager in self._managers:
            manager.wake.set()

    def _sync_with(self, manager: _ManagerConnection, stopping: threading.Event, patience: float | None) -> None:
        backoff = Backoff(RETRY_SECONDS, RETRY_SECONDS)
        while not stopping.is_set():
            began = AWAKE.now()
            manager.wake.clear()
            try:
                with self._lock:
                    request = self._report(manager.offsets)
                orders = manager.connection.call("SyncAgent", request, timeout=CALL_SECONDS)
                manager.offsets = dict(orders.log_offsets)
                with self._lock:
                    self._carry_out(orders, manager.connection)
            except (UnavailableError, WorkerError) as error:
                if patience is not None and AWAKE.now() > self._last_answer + patience:
                    raise UnavailableError(str(error)) from None
                if not backoff.failures:
                    log.warning("%s", error)
                stopping.wait(backoff.fail())
                continue
            if backoff.failures:
                log.info("connected to %s", manager.connection.endpoint.address)
            self._last_answer = AWAKE.now()
            backoff.reset()
            is_behind = any(
                len(job.log) > BUSY_LOG_BYTES or (job.name in orders.log_offsets and JobState(job.state).ended)
                for job in request.jobs
            )
            if not (is_behind or orders.clean_up):
                manager.wake.wait(max(began + SYNC_INTERVAL - AWAKE.now(), SYNC_INTERVAL if orders.start else 0))

    def _report(self, offsets: Mapping[str, int]) -> pb.SyncAgentRequest:
        statuses, (machine,) = self._unstarted | self._local.poll(), self._local.machines()
        request = pb.SyncAgentRequest(
            worker=self._worker,
            name=self._name,
            instance=self._instance,
            slots=self._local.settings.slots or 1,
            gpus=machine.gpus,
            gpus_problem=machine.gpus_problem,
            trials_per_gpu=machine.trials_per_gpu,
            outputs=str(self._home / "outputs"),
        )
        room = LOG_BYTES
        for name, status in statuses.items():
            age = None if status.started is None else time.time() - status.started
            report = request.jobs.add(
                name=name,
                state=status.state.value,
                message=status.message,
                exit_code=status.exit_code,
                age=age,
                duration=status.ended - status.started if status.ended and status.started else None,
                timed_out=status.timed_out,
            )
            if name in offsets and room > 0:
                chunk = self._local.read_log(name, str(offsets[name]))
                report.log_offset, report.log = offsets[name], chunk.data
                report.log_ends = status.state.ended and not self._local.read_log(name, chunk.cursor).data
                report.log_tail_offset = int(self._local.skip_log(name, "0"))
                room -= len(chunk.data)
        return request

    def _carry_out(self, orders: pb.SyncAgentResponse, connection: Connection) -> None:
        self._shared_folder = Path(orders.shared_folder) if orders.shared_folder else None
        self._local.keep_outputs_in(self._shared_folder)
        for order in orders.start:
            self._try_to_start(order, connection)
        for name in (*orders.cancel, *orders.clean_up):
            if self._roomless.pop(name, None):
                self._unstarted[name] = JobStatus(state=JobState.CANCELLED)
        for order, its_connection, due in list(self._roomless.values()):
            if time.monotonic() >= due:
                self._try_to_start(order, its_connection)
        for name in orders.cancel:
            self._local.cancel(name)
        for name in orders.clean_up:
            self._unstarted.pop(name, None)
            # One that the manager has given up for lost may still be running.
            self._local.cancel(name)
            with suppress(WorkerError):
                self._local.clean_up(name)
        for wanted in orders.send_outputs:
            arguments = connection, self._worker, wanted, self._local.output_folder(wanted.outputs)
            threading.Thread(target=transfers.send, args=arguments, name="outputs", daemon=True).start()
        for key in orders.delete_outputs:
            self._local.delete_outputs(key)
            if "/" not in key:
                shutil.rmtree(self._home / "directories" / key, ignore_errors=True)

    def _try_to_start(self, order: pb.AgentJob, connection: Connection) -> None:
        try:
            self._start(order, connection)
        except (InvalidArgumentError, NotFoundError, OSError, WorkerError) as error:
            state = JobState.REFUSED if isinstance(error, RefusedError) else JobState.LOST
            if isinstance(error, DiskFullError) or getattr(error, "errno", None) in disk.NO_ROOM:
                state, self._roomless[order.name] = (
                    JobState.WAITING,
                    (order, connection, time.monotonic() + ROOM_SECONDS),
                )
            else:
                self._roomless.pop(order.name, None)
            self._unstarted[order.name] = JobStatus(state=state, message=f"on {self._name}: {error}")
        else:
            self._roomless.pop(order.name, None)
            self._unstarted.pop(order.name, None)

    def _start(self, order: pb.AgentJob, connection: Connection) -> None:
        if self._shared_folder and not self._shared_folder.is_dir():
            raise WorkerError(f"the worker's `folder`, {self._shared_folder}, is not there; mount it, or create it")
        if folder := order.env.get("TUNERY_OUTPUT_DIR"):
            Path(folder).mkdir(parents=True, exist_ok=True)
        addresses = ",".join(str(manager.connection.endpoint.address) for manager in self._managers)
        job = Job(
            name=order.name,
            command=tuple(order.command),
            env={**order.env, **tls.absolute_variables(), "TUNERY_ADDRESS": addresses},
            private_env=dict(order.private_env),
            outputs=order.outputs,
            directory=self._download_directory(order, connection) if order.directory_digest else None,
            workdir=order.workdir,
            parent=order.parent,
            probe=tuple(order.probe),
            working_folder=_working_folder(order.working_folder) if order.HasField("working_folder") else None,
            gpus=tuple(order.gpus),
            timeout=order.timeout or None,
        )
        self._local.submit(job)
        log.info("started %s", job.name)

    def _download_directory(self, order: pb.AgentJob, connection: Connection) -> Path:
        target = self._home / "directories" / order.outputs.partition("/")[0] / order.directory_digest[:16]
        if not target.exists():
            request = pb.DownloadDirectoryRequest(worker=self._worker, digest=order.directory_digest)
            with tempfile.TemporaryFile() as archive:
                connection.download("DownloadDirectory", request, archive)
                unpack(archive, target, MAX_DIRECTORY)
        return target


def _working_folder(given: pb.AgentWorkingFolder) -> WorkingFolder:
    return WorkingFolder(
        root=given.root,
        inner=given.inner,
        outputs=given.outputs,
        shared=tuple(given.shared),
        omitted=tuple(given.omitted),
        superseded=tuple(given.superseded),
        mark=given.mark,
    )
