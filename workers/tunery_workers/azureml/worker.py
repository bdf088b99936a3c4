"""The `azureml` kind."""

import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from tunery_workers.azureml import code, request
from tunery_workers.azureml.job import AzureMlJob
from tunery_workers.azureml.logs import BlobLog
from tunery_workers.azureml.settings import AzureMlSettings
from tunery_workers.interface import CodeLimit, Job, RefusedError, Resources, WorkerContext
from tunery_workers.polling.job import ListedJob
from tunery_workers.polling.worker import Listing, PollingWorker
from tunery_workers.reading import OutputReader

if TYPE_CHECKING:
    from tunery_workers.azureml.workspace import Workspace


class AzureMlWorker(PollingWorker[AzureMlSettings, AzureMlJob]):
    settings_type = AzureMlSettings
    unlists_removed_jobs = True

    def __init__(self, settings: AzureMlSettings, context: WorkerContext) -> None:
        super().__init__(settings, context)
        # Azure keeps the job's logs in the folder where it starts, so nothing may be moved from there to a datastore.
        self.unpacks_for_each_job = not settings.datastore
        self._lock = threading.Lock()
        self._opened: Workspace | None = None

    def check(self, job: Job) -> list[str]:
        self._seal(job)
        if "code" in self.render(job) and job.directory:
            with open(os.devnull, "wb") as nowhere:
                code.pack(job.directory, nowhere, self.settings.directory_limit)
        warnings = []
        if job.resources != Resources():
            warnings.append(
                f"worker `{self.context.name}` passes over `resources`: its `compute` and `instance_type` decide"
            )
        if not self.settings.datastore:
            warnings.append(f"outputs on worker `{self.context.name}` end with their job; set its `datastore`")
        return warnings

    def render(self, job: Job) -> dict[str, Any]:
        return request.render(job, self.settings, self.context)

    def code_limit(self) -> CodeLimit:
        return CodeLimit(self.settings.directory_limit, "raise the worker's `directory_limit`")

    def image_of(self, job: Job) -> str:
        return job.image or self.settings.image or self.settings.environment or ""

    def verify(self, job: Job) -> None:
        self._workspace.verify()
        if self.settings.environment and not job.image:
            self._workspace.verify_environment(self.settings.environment)

    def submit(self, job: Job) -> None:
        workspace = self._workspace
        if (listed := workspace.find(job.name)) is None:
            body, sealed = self.render(job), self._seal(job)
            code_id = workspace.code.id_of(job.directory) if "code" in body and job.directory else None
            listed = workspace.create(body, code_id, sealed)
        self._note_submitted(job.name, listed)

    def cancel(self, name: str) -> None:
        self._workspace.cancel(name)

    def output_dir(self, outputs: str) -> str:
        return request.output_dir(self.settings, outputs)

    def output_location(self, outputs: str, machine: str = "") -> str | None:
        return request.output_uri(self.settings, outputs) if self.settings.datastore else None

    def why_no_parents(self) -> str:
        return "" if self.settings.datastore else "here they end with their job; set the worker's `datastore`"

    def open_outputs(
        self, outputs: str, machine: str, is_wanted: Callable[[], bool]
    ) -> AbstractContextManager[OutputReader]:
        if not self.settings.datastore:
            raise RefusedError("it has no `datastore`, so no output folder outlives its job")
        from tunery_workers.azureml.outputs import BlobReader

        return nullcontext(BlobReader(self._workspace.connection, outputs))

    def delete_outputs(self, outputs: str) -> None:
        if self.settings.datastore:
            from tunery_workers.azureml.outputs import delete

            delete(self._workspace.connection, outputs)

    def close(self) -> None:
        with self._lock:
            if self._opened:
                self._opened.connection.close()
            self._opened = None
            self._tracked.clear()  # Their logs would use the closed connection.

    def _list(self) -> Listing:
        return Listing(self._workspace.tagged(request.owner_tag(self.context)), is_complete=True)

    def _find(self, name: str) -> ListedJob | None:
        return self._workspace.find(name)

    def _new_job(self, name: str) -> AzureMlJob:
        return AzureMlJob(name, BlobLog(name, self._workspace), self.settings.log_timeout)

    def _remove(self, name: str) -> None:
        self._workspace.archive(name)

    @property
    def _workspace(self) -> "Workspace":
        from tunery_workers.azureml.workspace import Workspace  # It needs the SDK, which is slow to import.

        with self._lock:
            self._opened = self._opened or Workspace(self.settings)
            return self._opened
