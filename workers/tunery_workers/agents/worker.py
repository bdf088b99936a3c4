"""The kind `agent`: the machines on which someone has started `tunery agent`."""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import pydantic

from tunery.clock import AWAKE
from tunery.errors import NotFoundError
from tunery_workers.agents.hub import SILENT_SECONDS, Hub
from tunery_workers.agents.transfers import AgentReader
from tunery_workers.interface import (
    CodeLimit,
    Job,
    JobState,
    JobStatus,
    LogChunk,
    Machine,
    PendingError,
    Worker,
    WorkerContext,
    WorkerError,
    WorkerSettings,
)
from tunery_workers.launch import code_archive
from tunery_workers.reading import OutputReader
from tunery_workers.secrets import Secrets, known_values, read_secrets
from tunery_workers.units import Size


class AgentSettings(WorkerSettings):
    model_config = pydantic.ConfigDict(hide_input_in_errors=True)

    secrets: Secrets = pydantic.Field(default_factory=dict)
    max_directory_size: Size = 100 << 20
    folder: str = ""
    """One that every agent sees at this path. Outputs are kept there, so that a trial resumes on any agent."""

    @pydantic.field_validator("folder")
    @classmethod
    def _is_absolute(cls, folder: str) -> str:
        if folder and not (folder.startswith("/") and folder.isprintable()):
            raise ValueError("must be an absolute path, the same on every agent")
        return folder and str(PurePosixPath(folder))


class AgentWorker(Worker[AgentSettings]):
    settings_type = AgentSettings
    machines_may_join = makes_working_folders = True
    people_start_agents = enforces_timeout = True

    def __init__(self, settings: AgentSettings, context: WorkerContext) -> None:
        super().__init__(settings, context)
        self.agent_hub = self._hub = Hub(context.notify, settings.folder)
        self._created = AWAKE.now()
        self._available: set[str] = set()
        self._archives = context.home / "archives" / context.scope / context.name

    def check(self, job: Job) -> list[str]:
        read_secrets(self.settings.secrets, job.secrets)
        if self._hub.machines():
            return []
        return [f"no agent has joined the worker `{self.context.name}` yet; start one with `tunery agent`"]

    def render(self, job: Job) -> dict[str, Any]:
        hidden = dict.fromkeys([*job.secrets, *job.private_env], "***")
        return {"name": job.name, "command": list(job.command), "env": {**job.env, **hidden}, "timeout": job.timeout}

    def submit(self, job: Job) -> None:
        if reason := self.is_away(job.machine):
            raise PendingError(reason)
        private = read_secrets(self.settings.secrets, job.secrets) | dict(job.private_env)
        if not self._hub.start(job, private, self._pack(job)):
            self._hub.give_up(job.name, JobStatus(state=JobState.LOST, message=f"the agent {job.machine} is gone"))

    def poll(self) -> dict[str, JobStatus]:
        for name, silence in self._hub.silences().items():
            if silence > self.settings.agent_timeout:
                self._hub.drop(name, f"the agent {name} has fallen silent")
        self._available = self._hub.abandon(self.context.open_jobs)
        return self._hub.statuses()

    def read_log(self, name: str, cursor: str) -> LogChunk:
        return self._hub.read_log(name, cursor)

    def skip_log(self, name: str, cursor: str) -> str:
        return self._hub.skip_log(name, cursor)

    def cancel(self, name: str) -> None:
        self._hub.cancel(name)

    def clean_up(self, name: str) -> None:
        self._hub.clean_up(name)

    def machines(self, group: str = "") -> Sequence[Machine]:
        """Less one whose slots and GPUs may still be held by jobs that were given up."""
        return [each for each in self._hub.machines() if each.name in self._available]

    def is_away(self, machine: str) -> str:
        silence = self._hub.silences().get(machine)
        if silence is None:
            # It may have been connected to the manager that ran before this one.
            is_expected = AWAKE.now() < self._created + self.settings.agent_timeout
            return f"the agent {machine} has not called yet" if is_expected else ""
        return f"the agent {machine} has been silent for {silence:.0f} s" if silence > SILENT_SECONDS else ""

    def output_dir(self, outputs: str) -> str:
        return str(PurePosixPath(self.settings.folder or "/AGENT_HOME", "outputs", outputs))

    def output_dir_on(self, machine: str, outputs: str) -> str:
        root = None if self.settings.folder else self._hub.outputs_of(machine)
        return f"{root}/{outputs}" if root else self.output_dir(outputs)

    def output_location(self, outputs: str, machine: str = "") -> str:
        return f"{machine}:{self.output_dir_on(machine, outputs)}"

    def machines_share_outputs(self) -> bool:
        return bool(self.settings.folder)

    def code_limit(self) -> CodeLimit:
        return CodeLimit(self.settings.max_directory_size, "raise the worker's `max_directory_size`")

    def image_of(self, job: Job) -> str:
        return ""

    def why_no_parents(self) -> str:
        return ""

    def open_outputs(
        self, outputs: str, machine: str, is_wanted: Callable[[], bool]
    ) -> AbstractContextManager[OutputReader]:
        silences = self._hub.silences()
        if self.settings.folder:
            machine = min(silences, key=silences.__getitem__, default="")
        if silences.get(machine, SILENT_SECONDS) >= SILENT_SECONDS:
            if self.settings.folder:
                raise WorkerError("no agent is connected to this manager; start `tunery agent` on any machine")
            raise WorkerError(f"the agent {machine} is not connected to this manager; start `tunery agent` there")
        return closing(AgentReader(machine, outputs, self._hub.transfers, partial(self._hub.order_outputs, machine)))

    def delete_outputs(self, outputs: str) -> None:
        self._hub.delete_outputs(outputs)
        if "/" not in outputs:
            shutil.rmtree(self._archives / outputs, ignore_errors=True)

    def secret_values(self) -> list[str]:
        return known_values(self.settings.secrets)

    def archive_for_agent(self, digest: str) -> Path:
        if not (re.fullmatch("[0-9a-f]{64}", digest) and (found := next(self._archives.glob(f"*/{digest}"), None))):
            raise NotFoundError("no job has a folder of this digest")
        return found

    def _pack(self, job: Job) -> str:
        if job.directory is None:
            return ""
        (folder := self._archives / job.outputs.partition("/")[0]).mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            with open(draft := Path(scratch, "archive"), "wb") as file:
                digest = code_archive.pack(job.directory, file, *self.code_limit())
            os.replace(draft, folder / digest)
        return digest
