"""A polling worker whose jobs find their code, and keep their outputs, in folders that the manager may share."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from tunery_workers.interface import CodeLimit, Job, RefusedError, WorkerContext
from tunery_workers.launch.job_tag import job_tag
from tunery_workers.local.outputs import delete_output, output_path
from tunery_workers.polling.settings import SharedFolderSettings
from tunery_workers.polling.shared_folders import CodeSource, SharedFolders, using
from tunery_workers.polling.worker import JobT, PollingWorker
from tunery_workers.reading import OutputReader
from tunery_workers.reading.folder import open_folder
from tunery_workers.secrets import read_secrets

HIDDEN = "***"

SettingsT = TypeVar("SettingsT", bound=SharedFolderSettings)


class SharedFolderWorker(PollingWorker[SettingsT, JobT]):
    def __init__(self, settings: SettingsT, context: WorkerContext, folder: str | None) -> None:
        super().__init__(settings, context)
        self._folders = SharedFolders(settings.shared, folder)
        self._suffix = "-" + job_tag(context)
        """Marks this worker's jobs on the platform. The longest name then has 50 characters, as many as DLTS takes."""

    @abstractmethod
    def _request(self, job: Job, code: CodeSource, private: str) -> dict[str, Any]:
        """The job as the platform takes it, with no effect. `private` is the sealed secrets, or "" for none."""

    @abstractmethod
    def _send(self, name: str, request: dict[str, Any]) -> None:
        """Returns once the job exists, even if it did before."""

    def check(self, job: Job) -> list[str]:
        read_secrets(self.settings.secrets, job.secrets)
        self.render(job)
        if self._folders.keeps_outputs:
            return []
        return [f"worker `{self.context.name}` has no `shared` folder, so a trial's outputs are lost with its job"]

    def render(self, job: Job) -> dict[str, Any]:
        private = HIDDEN if job.secrets or job.private_env else ""
        return self._request(self._with_defaults(job), self._folders.code(job, copy=False), private)

    def submit(self, job: Job) -> None:
        private = self._seal(job)
        # The job would make the folder too, but as a user whose files the manager might not be able to delete.
        if folder := self.output_folder(job.outputs):
            self._folders.make(folder)
        self._send(job.name, self._request(self._with_defaults(job), self._folders.code(job, copy=True), private))
        self._note_submitted(job.name)

    def output_dir(self, outputs: str) -> str:
        return output_path(Path(self._folders.folder, "outputs"), outputs).as_posix()

    def output_folder(self, outputs: str) -> Path | None:
        return output_path(self._folders.local / "outputs", outputs) if self._folders.local else None

    def output_location(self, outputs: str, machine: str = "") -> str | None:
        if folder := self.output_folder(outputs):
            return str(folder)
        return self.output_dir(outputs) if self._folders.keeps_outputs else None

    def path_in_job(self, folder: Path) -> str | None:
        return self._folders.path_in_job(folder)

    def code_limit(self) -> CodeLimit:
        return self._folders.code_limit

    def image_of(self, job: Job) -> str:
        return self._with_defaults(job).image

    def why_no_parents(self) -> str:
        return "" if self._folders.keeps_outputs else "here they end with their job; give the worker a `shared` folder"

    def open_outputs(
        self, outputs: str, machine: str, is_wanted: Callable[[], bool]
    ) -> AbstractContextManager[OutputReader]:
        if (folder := self.output_folder(outputs)) is None:
            raise RefusedError("the manager does not see that folder; mount it there, and name it in `shared`")
        self._folders.check_mounted()
        return open_folder(folder)

    def delete_outputs(self, outputs: str) -> None:
        if local := self._folders.local:
            for _ in range(2):
                with suppress(OSError):  # A job that is starting or ending may add to the folder meanwhile.
                    delete_output(local / "outputs", outputs)
                    return
            with using(local):
                delete_output(local / "outputs", outputs)

    def _with_defaults(self, job: Job) -> Job:
        return replace(job, image=job.image or self.settings.image, env={**self.settings.env, **job.env})
