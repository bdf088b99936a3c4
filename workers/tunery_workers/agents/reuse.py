"""With `reuse`, one platform job, called an environment, runs an agent, and so many trials, one at a time."""

import math
import re
import secrets
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from tunery.clock import AWAKE
from tunery.studyfile.durations import format_duration
from tunery.transport import tls
from tunery_workers import parents
from tunery_workers.agents.hub import SILENT_SECONDS, Hub
from tunery_workers.interface import (
    Board,
    CodeLimit,
    Job,
    JobState,
    JobStatus,
    LogChunk,
    Machine,
    PendingError,
    SettingsError,
    Worker,
    WorkerContext,
    WorkerError,
    WorkerSettings,
)
from tunery_workers.reading import OutputReader
from tunery_workers.wrapping import wrapped

_ENVIRONMENT_NAME = re.compile(r"env-[0-9a-f]{10}-[0-9a-f]{8}-[0-9a-f]{8}")
_SAMPLE_NAME = "env-0000000000-00000000-00000000"
"""For a job that is only checked or rendered."""
CANCEL_AGAIN_SECONDS = 30
IDLE_SECONDS_IN_DEMAND = 1.0
MAX_FINAL_STATUSES = 1000


@dataclass(kw_only=True)
class _Environment:
    status: JobStatus
    last_used: float | None = None
    """When this manager last had a use for it. It leaves alone one that is another manager's."""
    last_call: float = field(default_factory=AWAKE.now)
    """When its agent last called, or could not have."""
    has_called: bool = False
    last_listed: float = field(default_factory=AWAKE.now)
    released_at: float | None = None
    problem: str = ""


class ReuseWorker(Worker[WorkerSettings]):
    """Wraps a worker of any kind, and has the capabilities of that kind.

    It shows each environment to the manager as a machine with one slot, so a trial's environment is stored like any
    other placement. A job that cannot share one goes directly to the wrapped worker.
    """

    machines_may_join = True
    reuses_jobs = True

    def __init__(
        self, kind: type[Worker[Any]], settings: WorkerSettings, context: WorkerContext, token: Callable[[str], str]
    ) -> None:
        """`token` gives the token of the agent of a name."""
        super().__init__(settings, context)
        self.inner = kind(settings, replace(context, notify=self._poll_soon))
        if kind.on_manager_host or self.inner.machines() is not None:
            raise SettingsError("`reuse` is for platforms with a queue; here a trial starts at once anyway")
        if not settings.manager_address:
            raise SettingsError("`reuse` needs `manager_address`, at which its jobs reach the manager")
        self.agent_hub = self._hub = Hub(context.notify)
        self._token = token
        for flag in ("takes_replicas", "takes_templates", "takes_over", "has_namespaces"):
            setattr(self, flag, getattr(kind, flag))
        self.unpacks_for_each_job = self.inner.unpacks_for_each_job
        self._environments: dict[str, _Environment] = {}
        self._final_statuses: dict[str, JobStatus] = {}
        """By ended environment, the status of any job that was meant for it."""
        self._environment_of: dict[str, str] = {}
        """By job."""
        self._direct_jobs: dict[str, JobStatus] = {}
        self._finished_studies: dict[str, float] = {}
        """By the start of their environments' names, when the manager asked for these to end."""
        self._poll_due = 0.0
        self._last_demand = -math.inf
        """When a trial last waited for a new environment. An idle one may be holding the room that it needs."""
        self._poll_error: WorkerError | None = None

    def check(self, job: Job) -> list[str]:
        return self.inner.check(self._platform_job(job))

    def render(self, job: Job) -> dict[str, Any]:
        request = self.inner.render(self._platform_job(job))
        if not _can_share(job):
            return request
        return {"environment": request, "command": list(job.command), "env": dict(job.env)}

    def verify(self, job: Job) -> None:
        self.inner.verify(self._platform_job(job))

    def submit(self, job: Job) -> None:
        if not (name := job.machine):
            self.inner.submit(job)
            self._poll_due = 0
            return
        if name in self._final_statuses:
            self._hub.give_up(job.name, self._final_statuses[name])
            return
        if not (name in self._environments and self._environments[name].has_called):
            self._last_demand = AWAKE.now()
        if name not in self._environments:
            if self.settings.slots and len(self._environments) >= self.settings.slots:
                raise PendingError("waiting for an idle environment to end")
            self.inner.submit(self._platform_job(job))
            self._environments = self._environments | {name: _Environment(status=JobStatus(state=JobState.WAITING))}
        environment = self._environments[name]
        environment.last_used = AWAKE.now()
        self._environment_of[job.name] = name
        job = parents.with_copy(wrapped(job), partial(self.output_dir_on, name))
        if environment.released_at or not self._hub.start(replace(job, workdir=""), job.private_env):
            is_running = environment.status.state is JobState.RUNNING
            starting = f"starting its agent, which must reach the manager at {self.settings.manager_address}"
            raise PendingError(starting if is_running else environment.status.message or "starting a job")

    def poll(self) -> dict[str, JobStatus]:
        if AWAKE.now() >= self._poll_due:
            self._poll_platform()
        if self._poll_error:
            raise self._poll_error
        self._hub.abandon(self.context.open_jobs)
        silences = self._hub.silences()
        for name, environment in self._environments.items():
            self._release_if_unwanted(name, environment, silences.get(name))
        for name in silences.keys() - self._environments.keys():
            self._hub.drop(name, "its environment has ended")
        urls = {
            job: each.status.url for job, name in self._environment_of.items() if (each := self._environments.get(name))
        }
        return self._direct_jobs | {
            job: replace(each, url=urls.get(job, "")) for job, each in self._hub.statuses().items()
        }

    def read_log(self, name: str, cursor: str) -> LogChunk:
        return (self.inner if name in self._direct_jobs else self._hub).read_log(name, cursor)

    def skip_log(self, name: str, cursor: str) -> str:
        return (self.inner if name in self._direct_jobs else self._hub).skip_log(name, cursor)

    def cancel(self, name: str) -> None:
        (self.inner if name in self._direct_jobs else self._hub).cancel(name)

    def clean_up(self, name: str) -> None:
        if not (self._environment_of.pop(name, None) or self._hub.has(name)):
            self.inner.clean_up(name)
            self._direct_jobs.pop(name, None)
        self._hub.clean_up(name)

    def release_environments(self, study: str) -> bool:
        now, prefix = AWAKE.now(), f"env-{study}"
        idle = [name for name in self._environments if name.startswith(prefix) and not self._is_in_use(name)]
        if idle:
            self._finished_studies = {each: at for each, at in self._finished_studies.items() if at > now - 60} | {
                prefix: now
            }
        return not idle

    def machines(self, group: str = "") -> Sequence[Machine] | None:
        if not group:
            return None
        usable = [(each.has_called, name) for name, each in self._environments.items() if not each.released_at]
        names = [name for _, name in sorted(usable, reverse=True) if name.startswith(f"env-{group}-")]
        return [Machine(name=name, slots=1, gpus=None) for name in (*names, f"env-{group}-{secrets.token_hex(4)}")]

    def is_away(self, machine: str) -> str:
        environment = self._environments.get(machine)
        if environment is None or environment.status.state is JobState.WAITING:
            return ""
        return "" if self._hub.silences().get(machine, math.inf) < SILENT_SECONDS else "its agent has not called"

    def claim_environment(self, machine: str) -> None:
        if environment := self._environments.get(machine):
            environment.last_used = AWAKE.now()

    def output_dir(self, outputs: str) -> str:
        return self.inner.output_dir(outputs)

    def output_dir_on(self, machine: str, outputs: str) -> str:
        study, _, trial = outputs.partition("/")
        return f"{self.inner.output_dir(study)}/{trial}" if machine else self.inner.output_dir(outputs)

    def output_location(self, outputs: str, machine: str = "") -> str | None:
        return self.inner.output_location(outputs)

    def output_folder(self, outputs: str) -> Path | None:
        return self.inner.output_folder(outputs)

    def machines_share_outputs(self) -> bool:
        return True

    def path_in_job(self, folder: Path) -> str | None:
        return self.inner.path_in_job(folder)

    def code_limit(self) -> CodeLimit | None:
        return self.inner.code_limit()

    def image_of(self, job: Job) -> str:
        return self.inner.image_of(job)

    def why_no_parents(self) -> str:
        return self.inner.why_no_parents()

    def open_outputs(
        self, outputs: str, machine: str, is_wanted: Callable[[], bool]
    ) -> AbstractContextManager[OutputReader]:
        return self.inner.open_outputs(outputs, "", is_wanted)

    def delete_outputs(self, outputs: str) -> None:
        self.inner.delete_outputs(outputs)

    def start_board(self, study: str, image: str) -> Board:
        return self.inner.start_board(study, image)

    def stop_board(self, study: str) -> None:
        self.inner.stop_board(study)

    def read_replica_log(self, name: str, replica: str, cursor: str) -> LogChunk:
        return self.inner.read_replica_log(name, replica, cursor)

    def read_template(self, name: str, key: str, namespace: str) -> str:
        return self.inner.read_template(name, key, namespace)

    def escape(self, value: str) -> str:
        return self.inner.escape(value)

    def secret_values(self) -> list[str]:
        return self.inner.secret_values()

    def close(self) -> None:
        self.inner.close()

    def _poll_soon(self) -> None:
        self._poll_due = 0
        self.context.notify()

    def _platform_job(self, job: Job) -> Job:
        if not _can_share(job):
            return job
        name, patience = job.machine or _SAMPLE_NAME, format_duration(self.settings.agent_timeout)
        trust = {tls.CA: job.env[tls.CA]} if tls.CA in job.env else {}
        return replace(
            job,
            name=name,
            command=("tunery", "agent", "--worker", self.context.name, "--name", name, "--end-after", patience),
            env={"TUNERY_ADDRESS": self.settings.manager_address or ""} | trust,
            private_env={"TUNERY_TOKEN": self._token(name)},
            outputs=job.outputs.partition("/")[0],
            parent="",
            wrapper=(),
            prelude=(),
            timeout=None,
            machine="",
        )

    def _poll_platform(self) -> None:
        """At the wrapped worker's own interval, however often the agents' reports cause a poll."""
        now = AWAKE.now()
        self._poll_due = now + self.settings.poll_interval
        try:
            statuses, self._poll_error = self.inner.poll(), None
        except WorkerError as error:
            self._poll_error = error
            for environment in self._environments.values():
                environment.last_listed = now
            return
        self._direct_jobs = {name: status for name, status in statuses.items() if not _ENVIRONMENT_NAME.fullmatch(name)}
        environments = dict(self._environments)
        for name in statuses.keys() - self._direct_jobs.keys():
            environment = environments.setdefault(name, _Environment(status=statuses[name]))
            environment.status, environment.last_listed = statuses[name], now
        for name, environment in list(environments.items()):
            if environment.status.state.ended or now > environment.last_listed + 10 * self.settings.poll_interval:
                with suppress(WorkerError):
                    self._remove_ended(name, environment)
                    del environments[name]
        self._environments = environments

    def _release_if_unwanted(self, name: str, environment: _Environment, silence: float | None) -> None:
        now = AWAKE.now()
        if silence is not None:
            environment.last_call, environment.has_called = now - silence, True
            environment.last_used = now if self._is_in_use(name) else environment.last_used or now
        elif environment.status.state is JobState.WAITING:
            environment.last_call = now
        if environment.last_used is None and not name.startswith(tuple(self._finished_studies)):
            return
        if now > environment.last_call + self.settings.agent_timeout:
            environment.problem = f"its agent has not reached the manager at {self.settings.manager_address}"
        is_finished = any(
            name.startswith(each) and at >= (environment.last_used or 0) - 1
            for each, at in self._finished_studies.items()
        )
        is_in_demand = self._last_demand > (environment.last_used or now)
        patience = min(self.settings.idle_timeout, IDLE_SECONDS_IN_DEMAND if is_in_demand else math.inf)
        is_idle = not self._is_in_use(name) and (is_finished or now > (environment.last_used or now) + patience)
        if (is_idle or environment.problem) and now > (environment.released_at or -math.inf) + CANCEL_AGAIN_SECONDS:
            with suppress(WorkerError):
                self.inner.cancel(name)
                environment.released_at, self._poll_due = now, 0

    def _is_in_use(self, name: str) -> bool:
        return self._hub.is_busy(name) or name in list(self._environment_of.values())

    def _remove_ended(self, name: str, environment: _Environment) -> None:
        status = environment.status
        why = environment.problem or status.message
        final = JobStatus(state=JobState.LOST, message=f"its environment has ended: {why}".rstrip(": "), url=status.url)
        is_broken = environment.problem or status.state in (JobState.FAILED, JobState.REFUSED)
        if is_broken and not environment.has_called and name in list(self._environment_of.values()):
            # It never ran an agent, and neither would the next one.
            last_line = self._last_line(name) if status.state.ended else ""
            message = ": ".join(filter(None, ("its environment could not run `tunery agent`", why, last_line)))
            final = replace(final, state=JobState.REFUSED, message=message)
        elif status.state is JobState.STOPPED:
            final = replace(final, state=JobState.STOPPED, message=status.message)
        self._hub.drop(name, final.message, final.state)
        self._final_statuses.setdefault(name, final)
        self._final_statuses = dict(list(self._final_statuses.items())[-MAX_FINAL_STATUSES:])
        environment.released_at = environment.released_at or AWAKE.now()
        self.inner.clean_up(name)

    def _last_line(self, name: str) -> str:
        text, cursor = b"", ""
        while (chunk := self.inner.read_log(name, cursor)).data:
            text, cursor = (text + chunk.data)[-2000:], chunk.cursor
        for secret in (self._token(name), *self.inner.secret_values()):
            text = text.replace(secret.encode(errors="replace"), b"***")
        return text.decode(errors="replace").strip().rpartition("\n")[2]


def _can_share(job: Job) -> bool:
    return not (job.template or job.existing or sum(each.count for each in job.replicas.values()) > 1)
