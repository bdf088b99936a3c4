"""This manager's workers, and the job that a run becomes on one of them."""

import random
import socket
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tunery.errors import InvalidArgumentError, field_path, hint
from tunery.values import canonical
from tunery_server.config import WorkerEntry
from tunery_server.execution.directories import Directories
from tunery_server.search import Point
from tunery_server.store.schema import Installation
from tunery_server.studies import runs
from tunery_server.studies.definition import Definition, Launch
from tunery_server.tokens import RunGrant
from tunery_workers import Job, RefusedError, Resources, Worker, WorkerContext

_EXAMPLE = RunGrant("0" * 32, 1, 1)


class Member:
    """One configured worker, and what its follower shares with other threads."""

    def __init__(self, name: str, entry: WorkerEntry, scope: str, home: Path) -> None:
        self.name = name
        self.kind = entry.kind
        self.slots = entry.settings.slots
        self.host = socket.gethostname() if entry.worker_type.on_manager_host else ""
        self.error = ""
        self.wake = threading.Event()
        self.poll_now = threading.Event()
        context = WorkerContext(name=name, scope=scope, home=home, notify=self.notify)
        self.worker: Worker[Any] = entry.worker_type(entry.settings, context)

    def notify(self) -> None:
        self.poll_now.set()
        self.wake.set()


@dataclass(frozen=True)
class Preview:
    parameters: Point
    requests: dict[str, Any]
    warnings: list[str]


class Fleet:
    def __init__(
        self, entries: Mapping[str, WorkerEntry], installation: Installation, home: Path, directories: Directories
    ) -> None:
        self.members = {name: Member(name, entry, installation.scope, home) for name, entry in entries.items()}
        self.directories = directories
        self.address = ""
        """How a job on this machine reaches this manager, once it listens."""
        self._signing_key = installation.signing_key

    def job(self, member: Member, definition: Definition, launch: Launch, parameters: Point, run: RunGrant) -> Job:
        """Raises `InvalidArgumentError` where a template fails on these parameters."""
        name, spec = definition.spec.name, launch.spec
        folder = runs.folder_name(name, run.study_uid)
        outputs = runs.outputs_key(name, run.study_uid, run.trial)
        output_dir = member.worker.output_dir(outputs)
        command = launch.template.render(parameters, study=name, number=run.trial, output_dir=output_dir)
        env = command.env | {
            "TUNERY_STUDY": name,
            "TUNERY_TRIAL": str(run.trial),
            "TUNERY_PARAMETERS": canonical(parameters),
            "TUNERY_OUTPUT_DIR": output_dir,
        }
        private_env = {}
        if address := member.worker.settings.manager_address or (self.address if member.host else ""):
            env["TUNERY_ADDRESS"] = address
            private_env["TUNERY_TOKEN"] = self.token(run)
        return Job(
            name=runs.job_name(name, run.study_uid, run.trial, run.run),
            command=command.argv,
            env=env,
            private_env=private_env,
            secrets=tuple(spec.secrets),
            outputs=outputs,
            directory=self.directories.path(spec, folder),
            image=spec.image,
            resources=Resources(
                cpu=spec.resources.cpu or None, memory=spec.resources.memory or None, gpu=spec.resources.gpu
            ),
            timeout=launch.timeout,
        )

    def token(self, run: RunGrant) -> str:
        return run.token(self._signing_key)

    def check(self, definition: Definition) -> list[str]:
        """Refuses a study that these workers cannot run. Returns warnings."""
        self.directories.check(definition.spec.run)
        return self.preview(definition).warnings

    def check_launch(self, definition: Definition, launch: Launch, parameters: Point) -> None:
        self.directories.check(launch.spec)
        self._try_out(definition, launch, parameters)

    def preview(self, definition: Definition) -> Preview:
        point = definition.space.sample(random.Random(definition.seed))
        if definition.launch is None:
            return Preview(point, {}, [])
        preview = self._try_out(definition, definition.launch, point)
        budget, workers = definition.spec.budget, definition.launch.spec.workers
        slots = [self.members[name].slots or budget.parallel for name in set(workers)]
        if sum(slots) < budget.parallel:
            preview.warnings.append(
                f"parallel is {budget.parallel}, but only {sum(slots)} can run at once on {', '.join(workers)}; "
                "set `slots` in the config file for more"
            )
        targets = any(objective.target is not None for objective in definition.objectives)
        if not (budget.max_trials or budget.patience or definition.max_duration or targets or definition.space.size):
            preview.warnings.append("the study has no limit, and runs until it is stopped; set budget.max_trials")
        return preview

    def close(self) -> None:
        for member in self.members.values():
            member.worker.close()

    def _try_out(self, definition: Definition, launch: Launch, parameters: Point) -> Preview:
        preview = Preview(parameters, {}, [])
        for index, name in enumerate(launch.spec.workers):
            if (member := self.members.get(name)) is None:
                raise InvalidArgumentError(
                    f"the manager's config file has no worker `{name}`; {hint(name, self.members)}",
                    field_path("run", "workers", index),
                )
            job = self.job(member, definition, launch, parameters, _EXAMPLE)
            try:
                preview.warnings.extend(member.worker.check(job))
            except RefusedError as error:
                field = f"run.{error.setting}" if error.setting else "run"
                raise InvalidArgumentError(f"worker `{name}`: {error}", field) from None
            preview.requests[name] = member.worker.render(job)
        return preview
