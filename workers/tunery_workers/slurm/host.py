"""The host on which Slurm's commands run, and when to ask for the queue."""

import contextlib
import math
import os
import shlex
import time
from collections import defaultdict
from functools import partial

from tunery.studyfile.durations import format_duration
from tunery_workers.interface import Job, JobState, JobStatus, SettingsError, WorkerContext, WorkerError
from tunery_workers.launch.job_tag import job_tag
from tunery_workers.launch.packaged import packaged_script
from tunery_workers.launch.script import LaunchScript, Unquoted
from tunery_workers.local.environment import inherited_variables
from tunery_workers.shell import launch
from tunery_workers.shell.connection import HostConnection
from tunery_workers.shell.host import Host
from tunery_workers.shell.login import LocalLogin, Login
from tunery_workers.shell.ssh_login import SshLogin
from tunery_workers.slurm import queue, request, status
from tunery_workers.slurm.errors import QuotaFullError, command_error, sbatch_error
from tunery_workers.slurm.settings import SlurmSettings, slurm_duration

QUIET_INTERVALS = 6
"""The queue is listed this many times less often while no job is new, cancelled or ending."""
ERROR_INTERVALS = 3
"""And this many times less often after squeue has failed."""
SUBMIT_SECONDS = 120
"""How long a job that has no number may be on its way to Slurm: from another manager, or in a busy controller."""
_UNWRITABLE = 73
_REFUSED = 65
"""The status with which `submit` and `test_request` pass on what sbatch said."""
# Slurm's commands, and the modules, are often on the PATH of a login shell alone. csh takes no -c beside -l.
_LOGIN_SHELL = """exec sh -c 'case $SHELL in *csh) set bash;; *) set "$SHELL";; esac; exec "$1" -l -c "exec sh"'"""


class SlurmHost(Host):
    def __init__(self, settings: SlurmSettings, context: WorkerContext) -> None:
        # Any login node will do, so the jobs' folder does not name one.
        super().__init__(_connection(settings, context), settings, context, "slurm")
        self._slurm = settings
        self._suffix = "." + job_tag(context)
        self._patience = str(settings.timeout / 3)
        """For one of Slurm's commands, so that two end before the connection is given up."""
        self._files: dict[str, status.JobFiles] = {}
        self._entries: dict[str, list[queue.QueueEntry]] = {}
        self._listed: set[str] = set()
        """The jobs that Slurm had taken when the queue was last listed, so that their absence from it means an end."""
        self._listed_at = -math.inf
        self._queue_error: WorkerError | None = None
        self._full_quota: QuotaFullError | None = None
        self._first_seen: dict[str, float] = {}
        self._ending_since: dict[str, float] = {}

    async def verify(self, job: Job) -> None:
        self.connection.end_pause()
        options = request.options(job, self._slurm)
        arguments = await self.root(), self._patience, self._slurm.qos, *options
        reply = await self.connection.run(shlex.join(["test_request", *arguments]))
        if reply.code == _UNWRITABLE:
            raise SettingsError(f"cannot write in {reply.last_line} on {self.name}; set `folder` to a shared disk")
        if reply.code:
            raise sbatch_error(self.name, reply.text)
        # Most clusters take a job that is too long, and never start it. Of several partitions, another may allow it.
        name, _, limit = reply.text.strip().partition("|")
        longest = None if "," in self._slurm.partition else slurm_duration(limit)
        if longest and (self._slurm.time or 0) > longest:
            raise SettingsError(
                f"the {'QOS' if self._slurm.qos else 'partition'} `{name}` allows {format_duration(longest)}; lower "
                "`time`. A trial that saves checkpoints carries on in its next job"
            )
        if longest and self._slurm.signal and self._slurm.signal.seconds >= longest:
            raise SettingsError(f"`signal` would come before the job starts, since `{name}` allows only {limit}")

    async def poll(self) -> None:
        await super().poll()
        if time.monotonic() >= self._listed_at + self._queue_interval(self._files):
            await self._list_queue(self._files)
            # The files of a job that the queue shows as ended must be read after that.
            await super().poll()
        if self._queue_error:
            raise type(self._queue_error)(str(self._queue_error))

    async def start(self, job: Job, directory: str, secrets: dict[str, str]) -> None:
        if self._full_quota:
            raise QuotaFullError(str(self._full_quota))
        root, folder = await self.root(), f"{await self._folder()}/{job.name}"
        directory = launch.from_home(self.connection.home, directory)
        script = request.batch_script(job, self._slurm, root=root, folder=folder, directory=directory)
        first = await self.masks.guard(job.name, f"{folder}/masks", secrets, self._slurm.env)
        first.export({request.PRIVATE: LaunchScript().export({**secrets, **job.private_env}).text()})
        if len(replicas := request.replicas(job)) > 1:
            first.run("echo", *replicas, Unquoted(">"), f"{folder}/replicas")
        own = f"--job-name={job.name}{self._suffix}", f"--chdir={folder}", "--open-mode=append"
        options = *request.options(job, self._slurm), *own, f"--output={folder.replace('%', '%%')}/slurm.out"
        outputs = f"{root}/outputs/{job.outputs}"
        reply = await self._run("submit", job.name, outputs, self._patience, first.text(), script, *options)
        if reply.code == _REFUSED:
            error = sbatch_error(self.name, reply.text)
            self._full_quota = error if isinstance(error, QuotaFullError) else None
            raise error
        self._check(reply, "submit", job.name, outputs)
        self._note_started(job.name, status.SUBMITTED)

    def is_queued(self, name: str) -> bool:
        return (known := self.jobs.get(name)) is not None and known.state is JobState.WAITING

    async def cancel(self, name: str) -> None:
        reply = await self._run("cancel", name, name + self._suffix, self._patience)
        if reply.code and "Invalid job id" not in reply.text:
            raise command_error("scancel", self.name, reply.text)

    async def clean_up(self, name: str) -> None:
        if alive := [each.id for each in self._entries.get(name, ()) if not each.has_ended]:
            with contextlib.suppress(WorkerError):  # Without its folder, it ends as soon as it starts.
                await self.connection.run(shlex.join(["end_jobs", self._patience, *alive]))
        await super().clean_up(name)

    def _statuses(self, listing: str) -> dict[str, JobStatus]:
        jobs, now = status.JobFiles.parse(listing), time.monotonic()
        self._first_seen = {name: self._first_seen.get(name, now) for name in jobs}
        self._files = jobs
        statuses, ending_since = {}, {}
        for name, files in jobs.items():
            entry = status.own_entry(files, self._entries.get(name, []))
            is_gone = entry is None and name in self._listed
            if files.result or is_gone or (entry and entry.has_ended):
                ending_since[name] = self._ending_since.get(name, now)
            may_wait = now < ending_since.get(name, now) + self._slurm.log_timeout
            statuses[name] = status.of_job(files, entry, is_gone=is_gone, may_wait=may_wait, now=time.time())
        self._ending_since = ending_since
        return statuses

    def _queue_interval(self, jobs: dict[str, status.JobFiles]) -> float:
        if self._queue_error:
            return ERROR_INTERVALS * self._slurm.squeue_interval
        if self._full_quota or self._listed_at == -math.inf:
            return self._slurm.squeue_interval
        live = {name: files for name, files in jobs.items() if name not in self.jobs or not self.jobs[name].state.ended}
        if any(files.result or files.marks or name not in self._listed for name, files in live.items()):
            return self._slurm.squeue_interval
        return QUIET_INTERVALS * self._slurm.squeue_interval if live else math.inf

    async def _list_queue(self, jobs: dict[str, status.JobFiles]) -> None:
        long_ago = time.monotonic() - SUBMIT_SECONDS
        reply = await self.connection.run(f"list_queue {self._patience}")
        self._listed_at, self._full_quota = time.monotonic(), None
        self._queue_error = command_error("squeue", self.name, reply.text) if reply.code else None
        if self._queue_error:
            return
        # What Slurm said of a job's end still holds once it has forgotten the job.
        ended = {name: each for name, each in self._entries.items() if name in jobs and each[-1].has_ended}
        # By number too, since a site's rules or a person may rename a job.
        owners = {key: name for name, files in jobs.items() for key in (files.id, name + self._suffix) if key}
        listed = defaultdict(list)
        for entry in queue.parse(reply.text):
            if owner := owners.get(entry.id) or (entry.name.endswith(self._suffix) and owners.get(entry.name)):
                listed[owner].append(entry)
        self._entries = ended | listed
        self._listed = {
            name for name, files in jobs.items() if files.id or files.started or self._first_seen[name] < long_ago
        }


def _connection(settings: SlurmSettings, context: WorkerContext) -> HostConnection:
    script = packaged_script(__package__, "login.sh")
    if host := settings.host:
        login = partial(SshLogin, host, settings)
        return HostConnection(host.name, login, settings.timeout, shell=_LOGIN_SHELL, more=script)

    def local_login() -> Login:
        return LocalLogin(inherited_variables(os.environ, settings.secrets, context))

    connection = HostConnection("the manager's machine", local_login, settings.timeout, more=script)
    connection.home = os.path.expanduser("~")
    return connection
