"""The agent itself: it asks the manager for orders, and carries them out with a local worker."""

import logging
import shutil
import tempfile
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

from tunery import directory
from tunery.connection import Connection
from tunery.errors import InvalidArgumentError, NotFoundError, UnavailableError
from tunery.v1 import manager_pb2 as pb
from tunery_workers.interface import Job, JobState, JobStatus, RefusedError, WorkerContext, WorkerError
from tunery_workers.local import LocalSettings, LocalWorker

log = logging.getLogger(__name__)

PACE = 0.25
CALL_SECONDS = 30
LOG_BYTES = 2 << 20
"""Of all jobs together, in one call."""
MAX_DIRECTORY = 1 << 40


class Agent:
    """Its jobs outlive it, and one that is started again with the same home and name adopts them."""

    def __init__(self, connection: Connection, worker: str, name: str, home: Path, settings: LocalSettings) -> None:
        self._connection, self._worker, self._name, self._home = connection, worker, name, home.absolute()
        self._news = threading.Event()
        self._local = LocalWorker(settings, WorkerContext(name=worker, scope="agent", home=home, notify=self._news.set))
        self._local.discover()
        self._instance = uuid.uuid4().hex
        self._unstarted: dict[str, JobStatus] = {}
        self._offsets: dict[str, int] = {}

    def run(self, stopping: threading.Event, patience: float | None) -> None:
        """Until `stopping` is set. Raises `UnavailableError` once the manager has been away for `patience` seconds."""
        answered, is_away = time.monotonic(), False
        while not stopping.is_set():
            began = time.monotonic()
            self._news.clear()
            try:
                request = self._report()
                orders = self._connection.call("SyncAgent", request, timeout=CALL_SECONDS)
                self._obey(orders)
            except (UnavailableError, WorkerError) as error:
                if patience is not None and time.monotonic() > answered + patience:
                    raise UnavailableError(str(error)) from None
                if not is_away:
                    log.warning("%s", error)
                is_away = True
                stopping.wait(2 * PACE)
                continue
            if is_away:
                log.info("connected")
            answered, is_away = time.monotonic(), False
            is_behind = any(
                len(job.log) > 60_000 or (job.name in orders.log_offsets and JobState(job.state).ended)
                for job in request.jobs
            )
            if not (is_behind or orders.clean_up):
                self._news.wait(max(began + PACE - time.monotonic(), PACE if orders.start else 0))

    def end_jobs(self) -> None:
        while running := [name for name, status in self._local.poll().items() if not status.state.ended]:
            for name in running:
                self._local.cancel(name)
            time.sleep(0.05)

    def _report(self) -> pb.SyncAgentRequest:
        statuses, (machine,) = self._unstarted | self._local.poll(), self._local.machines()
        request = pb.SyncAgentRequest(
            worker=self._worker,
            name=self._name,
            instance=self._instance,
            slots=self._local.settings.slots or 1,
            gpus=machine.gpus,
            trials_per_gpu=machine.trials_per_gpu,
            outputs=str(self._home / "outputs"),
        )
        room = LOG_BYTES
        for name, status in statuses.items():
            age = None if status.started is None else time.time() - status.started
            report = request.jobs.add(
                name=name, state=status.state.value, message=status.message, exit_code=status.exit_code, age=age
            )
            if name in self._offsets and room > 0:
                chunk = self._local.read_log(name, str(self._offsets[name]))
                report.log_offset, report.log = self._offsets[name], chunk.data
                report.log_ends = status.state.ended and not self._local.read_log(name, chunk.cursor).data
                room -= len(chunk.data)
        return request

    def _obey(self, orders: pb.SyncAgentResponse) -> None:
        self._offsets = dict(orders.log_offsets)
        for order in orders.start:
            try:
                self._start(order)
            except (InvalidArgumentError, NotFoundError, OSError, WorkerError) as error:
                state = JobState.REFUSED if isinstance(error, RefusedError) else JobState.LOST
                self._unstarted[order.name] = JobStatus(state=state, message=f"on {self._name}: {error}")
        for name in orders.cancel:
            self._local.cancel(name)
        for name in orders.clean_up:
            self._unstarted.pop(name, None)
            # One that the manager has given up for lost may still be running.
            self._local.cancel(name)
            with suppress(WorkerError):
                self._local.clean_up(name)
        for key in orders.delete_outputs:
            self._local.delete_outputs(key)
            if "/" not in key:
                shutil.rmtree(self._home / "directories" / key, ignore_errors=True)

    def _start(self, order: pb.AgentJob) -> None:
        if folder := order.env.get("TUNERY_OUTPUT_DIR"):
            Path(folder).mkdir(parents=True, exist_ok=True)
        job = Job(
            name=order.name,
            command=tuple(order.command),
            env={**order.env, "TUNERY_ADDRESS": str(self._connection.endpoint.address)},
            private_env=dict(order.private_env),
            outputs=order.outputs,
            directory=self._fetch(order) if order.directory_digest else None,
            workdir=order.workdir,
            gpus=tuple(order.gpus),
            timeout=order.timeout or None,
        )
        log.info("starting %s", job.name)
        self._local.submit(job)

    def _fetch(self, order: pb.AgentJob) -> Path:
        target = self._home / "directories" / order.outputs.partition("/")[0] / order.directory_digest[:16]
        if not target.exists():
            request = pb.DownloadDirectoryRequest(worker=self._worker, digest=order.directory_digest)
            with tempfile.TemporaryFile() as archive:
                self._connection.download("DownloadDirectory", request, archive)
                directory.unpack(archive, target, MAX_DIRECTORY)
        return target
