"""This manager's workers, and whether they can run a study."""

import random
import socket
import threading
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tunery.errors import InvalidArgumentError, field_path, hint
from tunery_server.config import WorkerEntry
from tunery_server.execution.directories import Directories
from tunery_server.execution.jobs import make_job
from tunery_server.search import Point
from tunery_server.store.schema import Installation
from tunery_server.studies import runs
from tunery_server.studies.definition import Definition, Launch
from tunery_server.tokens import RunGrant
from tunery_workers import Job, RefusedError, SettingsError, Worker, WorkerContext, WorkerError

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
        """Raises `InvalidArgumentError` where a template fails on these parameters, and what the worker does."""
        address = member.worker.settings.manager_address or (self.address if member.host else "")
        job = make_job(member.worker, definition, launch, parameters, run)
        folder = self.directories.path(launch.spec, runs.folder_name(definition.spec.name, run.study_uid))
        if not address:
            return replace(job, directory=folder)
        env = {**job.env, "TUNERY_ADDRESS": address}
        return replace(job, directory=folder, env=env, private_env={"TUNERY_TOKEN": self.token(run)})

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
            try:
                self._try_on(member, definition, launch, preview)
            except RefusedError as error:
                field = error.setting if error.setting.startswith("metrics.") else f"run.{error.setting}".rstrip(".")
                raise InvalidArgumentError(f"worker `{name}`: {error}", field) from None
            except SettingsError as error:
                raise InvalidArgumentError(f"worker `{name}`: {error}", field_path("run", "workers", index)) from None
            except WorkerError as error:
                preview.warnings.append(f"worker `{name}` could not check the study, and its trials will wait: {error}")
        return preview

    def _try_on(self, member: Member, definition: Definition, launch: Launch, preview: Preview) -> None:
        job = self.job(member, definition, launch, preview.parameters, _EXAMPLE)
        with ExitStack() as loans:
            if not member.host:
                job = replace(job, directory=loans.enter_context(self.directories.borrowed(launch.spec)))
            preview.warnings.extend(member.worker.check(job))
            preview.requests[member.name] = member.worker.render(job)
            member.worker.verify(job)
