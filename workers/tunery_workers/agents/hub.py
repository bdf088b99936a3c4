"""The manager's side of its agents. The agents hold the jobs, so all that is here can be lost and learned again."""

import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace

from tunery.clock import AWAKE
from tunery.errors import InvalidArgumentError, UnavailableError
from tunery.v1 import manager_pb2 as pb
from tunery_workers.agents.transfers import Transfer
from tunery_workers.interface import MAX_CHUNK, Job, JobState, JobStatus, LogChunk, Machine, PendingError

LONG_POLL_SECONDS = 2.0
"""How long an idle agent's call waits for an order."""
MAX_WAITING_CALLS = 64
SILENT_SECONDS = 10.0
READ_AHEAD_BYTES = 2 << 20


@dataclass(kw_only=True)
class _TrackedJob:
    order: pb.AgentJob | None = None
    """Until the agent reports the job."""
    status: JobStatus = field(default_factory=lambda: JobStatus(state=JobState.WAITING, message="starting"))
    reported: float | None = None
    cancel: bool = False
    log_start: int = 0
    log: bytes = b""
    log_ends: bool = False
    read_offset: int = 0
    tail_offset: int = 0

    @property
    def log_end(self) -> int:
        return self.log_start + len(self.log)

    @property
    def wants_log(self) -> bool:
        return not self.log_ends and self.log_end < self.read_offset + READ_AHEAD_BYTES

    @property
    def shown(self) -> JobStatus:
        """A job has not ended until its log is here."""
        real = self.status
        if real.state.ended and not self.log_ends:
            return JobStatus(
                state=JobState.RUNNING, started=real.started, timed_out=real.timed_out, ended_as=real.state
            )
        return real


@dataclass(kw_only=True)
class _TrackedAgent:
    machine: Machine
    outputs: str = ""
    instance: str = ""
    seen: float = 0
    jobs: dict[str, _TrackedJob] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)
    deletions: set[str] = field(default_factory=set)
    fetches: list[pb.AgentOutputs] = field(default_factory=list)


class Hub:
    """The `AgentHub` of both `AgentWorker` and `ReuseWorker`. Thread-safe."""

    def __init__(self, notify: Callable[[], None], shared_folder: str = "") -> None:
        self._notify = notify
        self._shared_folder = shared_folder
        self._shared_deletions: set[str] = set()
        """For the first agent that calls."""
        self._changed = threading.Condition()
        self._agents: dict[str, _TrackedAgent] = {}
        self._given_up: dict[str, _TrackedJob] = {}
        """The jobs whose agent is gone."""
        self._waiting_calls = 0
        self.transfers: dict[str, Transfer] = {}
        """By ticket."""

    def sync(self, request: pb.SyncAgentRequest) -> pb.SyncAgentResponse:
        with self._changed:
            tracked = self._register(request)
            self._apply_reports(tracked, request.jobs)
            is_idle = all(job.status.state.ended for job in tracked.jobs.values())
            if is_idle and self._waiting_calls < MAX_WAITING_CALLS:
                self._waiting_calls += 1
                self._changed.wait_for(lambda: self._shared_deletions or _orders(tracked).ByteSize(), LONG_POLL_SECONDS)
                self._waiting_calls -= 1
            tracked.deletions |= self._shared_deletions
            orders, tracked.deletions, tracked.fetches = _orders(tracked), set(), []
            orders.shared_folder, self._shared_deletions = self._shared_folder, set()
            return orders

    def receive_outputs(self, request: pb.SendOutputsRequest) -> bool:
        transfer = self.transfers.get(request.ticket)
        return transfer is not None and transfer.put(request)

    def silences(self) -> dict[str, float]:
        """By agent, the seconds since it was heard from."""
        with self._changed:
            return {name: AWAKE.now() - tracked.seen for name, tracked in self._agents.items()}

    def machines(self) -> list[Machine]:
        with self._changed:
            return [tracked.machine for tracked in self._agents.values()]

    def outputs_of(self, agent: str) -> str | None:
        return tracked.outputs if (tracked := self._agents.get(agent)) else None

    def is_busy(self, agent: str) -> bool:
        return bool((tracked := self._agents.get(agent)) and tracked.jobs)

    def start(self, job: Job, private_env: Mapping[str, str], directory_digest: str = "") -> bool:
        """False if the job's agent is not there."""
        order = pb.AgentJob(
            name=job.name,
            command=job.command,
            env=job.env,
            private_env=private_env,
            outputs=job.outputs,
            directory_digest=directory_digest,
            workdir=job.workdir,
            parent=job.parent,
            probe=job.probe,
            gpus=job.gpus,
            timeout=job.timeout or 0,
        )
        if job.working_folder:
            fields = {name: value for name, value in asdict(job.working_folder).items() if name != "data"}
            order.working_folder.CopyFrom(pb.AgentWorkingFolder(**fields))
        with self._changed:
            if tracked := self._agents.get(job.machine):
                tracked.jobs.setdefault(job.name, _TrackedJob(order=order))
                self._changed.notify_all()
            return tracked is not None

    def give_up(self, name: str, status: JobStatus) -> None:
        """For a job that will never reach its agent."""
        with self._changed:
            self._given_up.setdefault(name, _TrackedJob(status=status, log_ends=True))

    def drop(self, agent: str, reason: str, state: JobState = JobState.LOST) -> None:
        """Its unfinished jobs end in this state."""
        with self._changed:
            tracked = self._agents.pop(agent, None)
            for name, job in tracked.jobs.items() if tracked else ():
                if not job.shown.state.ended:
                    last_heard = job.status.ended or job.reported
                    job.status = JobStatus(state=state, message=reason, started=job.status.started, ended=last_heard)
                job.log_ends = True
                self._given_up[name] = job

    def statuses(self) -> dict[str, JobStatus]:
        with self._changed:
            return {name: job.shown for name, job in self._all_jobs().items()}

    def abandon(self, open_jobs: Callable[[], Collection[str]]) -> set[str]:
        """Fetches no more log of jobs that have no run, or were given up. Returns the agents that run no such job."""
        with self._changed:
            jobs = {name: dict(tracked.jobs) for name, tracked in self._agents.items()}
            given_up = set(self._given_up)
        # Asked second: a run is stored before its job is made.
        try:
            wanted = set(open_jobs()) - given_up if any(jobs.values()) else set()
        except UnavailableError:
            # With no database, the manager cannot check an agent's token, so the silence is not the agent's.
            with self._changed:
                for tracked in self._agents.values():
                    tracked.seen = max(tracked.seen, AWAKE.now() - 2 * LONG_POLL_SECONDS)
            raise
        clear = set(jobs)
        with self._changed:
            for agent, own in jobs.items():
                for name in own.keys() - wanted:
                    own[name].log_ends = True
                    if own[name].order and agent in self._agents:
                        # Another manager has seen to it. If the agent did get it, it will report it.
                        self._agents[agent].jobs.pop(name, None)
                    elif not own[name].status.state.ended:
                        clear.discard(agent)
        return clear

    def has(self, name: str) -> bool:
        with self._changed:
            return self._find(name) is not None

    def read_log(self, name: str, cursor: str) -> LogChunk:
        offset = int(cursor or 0)
        with self._changed:
            if (job := self._find(name)) is None:
                return LogChunk(b"", cursor)
            if not job.log_start <= offset <= job.log_end and name not in self._given_up:
                had_ended = job.log_ends
                job.log_start, job.read_offset, job.log, job.log_ends = offset, offset, b"", False
                self._changed.notify_all()
                if had_ended:
                    raise PendingError("its log is being fetched again")
            elif offset > job.read_offset:
                # What was asked for last stays, in case it could not be stored.
                keep = max(min(job.read_offset, offset - MAX_CHUNK * 4), job.log_start)
                job.log, job.log_start, job.read_offset = job.log[keep - job.log_start :], keep, offset
                self._changed.notify_all()
            data = job.log[offset - job.log_start :][:MAX_CHUNK] if offset >= job.log_start else b""
            return LogChunk(data, str(offset + len(data)) if data else cursor)

    def skip_log(self, name: str, cursor: str) -> str:
        with self._changed:
            job = self._find(name)
            return str(max(int(cursor or 0), job.tail_offset)) if job and not job.log_ends else cursor

    def cancel(self, name: str) -> None:
        with self._changed:
            if (job := self._find(name)) and not job.status.state.ended:
                job.cancel = True
                self._changed.notify_all()

    def clean_up(self, name: str) -> None:
        with self._changed:
            was_given_up = self._given_up.pop(name, None) is not None
            for tracked in self._agents.values():
                if (job := tracked.jobs.get(name)) and was_given_up and not job.status.state.ended:
                    job.cancel = True  # Its agent has come back, and must be seen to be busy until the job ends.
                elif tracked.jobs.pop(name, None):
                    tracked.removed.add(name)
            self._changed.notify_all()

    def delete_outputs(self, outputs: str) -> None:
        with self._changed:
            if self._shared_folder:
                self._shared_deletions.add(outputs)
            # Each has its own copy of a study's code. One that is away must not later remove a retried trial's outputs.
            if not (self._shared_folder and "/" in outputs):
                for tracked in self._agents.values():
                    tracked.deletions.add(outputs)
            self._changed.notify_all()

    def order_outputs(self, agent: str, order: pb.AgentOutputs) -> None:
        with self._changed:
            if tracked := self._agents.get(agent):
                tracked.fetches.append(order)
            self._changed.notify_all()

    def _all_jobs(self) -> dict[str, _TrackedJob]:
        return {name: job for tracked in self._agents.values() for name, job in tracked.jobs.items()} | self._given_up

    def _find(self, name: str) -> _TrackedJob | None:
        return self._given_up.get(name) or next(
            (each.jobs[name] for each in self._agents.values() if name in each.jobs), None
        )

    def _register(self, request: pb.SyncAgentRequest) -> _TrackedAgent:
        machine = Machine(
            name=request.name,
            slots=request.slots,
            gpus=tuple(request.gpus),
            gpus_problem=request.gpus_problem,
            trials_per_gpu=max(request.trials_per_gpu, 1),
        )
        tracked = self._agents.setdefault(request.name, _TrackedAgent(machine=machine))
        if request.instance != tracked.instance:
            if tracked.instance and AWAKE.now() < tracked.seen + 2 * LONG_POLL_SECONDS:
                # An agent that has been restarted tries again, and gets in.
                raise UnavailableError(f"the name `{request.name}` is another agent's; choose one with --name")
            tracked.instance = request.instance
            self._notify()
        tracked.machine, tracked.outputs, tracked.seen = machine, request.outputs, AWAKE.now()
        return tracked

    def _apply_reports(self, tracked: _TrackedAgent, reports: Iterable[pb.AgentJobReport]) -> None:
        by_name, has_changed = {report.name: report for report in reports}, False
        tracked.removed &= by_name.keys()
        tracked.jobs = {name: job for name, job in tracked.jobs.items() if name in by_name or job.order}
        for name in by_name.keys() - tracked.removed:
            report, job = by_name[name], tracked.jobs.setdefault(name, _TrackedJob())
            before = (job.shown, job.log_end)
            started = job.status.started or (time.time() - report.age if report.HasField("age") else None)
            ended = started + report.duration if started and report.HasField("duration") else None
            job.order, job.reported = None, time.time()
            job.status = replace(_status(report), started=started, ended=ended)
            if job.wants_log and report.HasField("log_offset") and report.log_offset == job.log_end:
                job.log, job.log_ends = job.log + report.log, report.log_ends
            job.tail_offset = max(job.tail_offset, report.log_tail_offset)
            has_changed |= before != (job.shown, job.log_end)
        if has_changed:
            self._notify()


def _status(report: pb.AgentJobReport) -> JobStatus:
    try:
        state = JobState(report.state)
    except ValueError:
        raise InvalidArgumentError("is no state of a job", "jobs.state") from None
    exit_code = report.exit_code if report.HasField("exit_code") else None
    return JobStatus(state=state, message=report.message, exit_code=exit_code, timed_out=report.timed_out)


def _orders(tracked: _TrackedAgent) -> pb.SyncAgentResponse:
    jobs = tracked.jobs
    return pb.SyncAgentResponse(
        start=[job.order for job in jobs.values() if job.order],
        cancel=[name for name, job in jobs.items() if job.cancel and not job.status.state.ended],
        clean_up=tracked.removed,
        log_offsets={name: job.log_end for name, job in jobs.items() if job.wants_log},
        delete_outputs=tracked.deletions,
        send_outputs=tracked.fetches,
    )
