"""The `openpai` worker."""

import posixpath
from typing import Any

from tunery.errors import hint
from tunery_workers.interface import Job, SettingsError, WorkerContext
from tunery_workers.openpai import protocol
from tunery_workers.openpai.api import OpenPaiApi
from tunery_workers.openpai.job import OpenPaiJob
from tunery_workers.openpai.settings import OpenPaiSettings
from tunery_workers.openpai.status import listed_job
from tunery_workers.polling.job import ListedJob
from tunery_workers.polling.shared_folder_worker import SharedFolderWorker
from tunery_workers.polling.shared_folders import CodeSource
from tunery_workers.polling.worker import Listing


class OpenPaiWorker(SharedFolderWorker[OpenPaiSettings, OpenPaiJob]):
    settings_type = OpenPaiSettings
    takes_templates = True
    wait_reasons_per_poll = 1

    def __init__(self, settings: OpenPaiSettings, context: WorkerContext) -> None:
        folder = settings.folder
        if not (folder or settings.shared) and settings.storages:
            folder = posixpath.join(settings.storages[0].path, "tunery")
        super().__init__(settings, context, folder)
        self._api = OpenPaiApi(settings)
        self._has_listed = False

    def check(self, job: Job) -> list[str]:
        warnings = super().check(job)
        if (given := job.template) and (given.success or given.failure or given.pod_label or given.primary_labels):
            warnings.append("OpenPAI itself says how a job ended, so the template's conditions and labels are unused")
        return warnings

    def render(self, job: Job) -> dict[str, Any]:
        return protocol.without_secrets(super().render(job))

    def verify(self, job: Job) -> None:
        self._folders.check_mounted()
        self._api.check_release()
        if not self._api.has_virtual_cluster(name := self.settings.virtual_cluster):
            raise SettingsError(f"OpenPAI has no virtual cluster `{name}`; set `virtual_cluster` to one of yours")
        offered = self._api.storages() if self.settings.storages else []
        for mount in self.settings.storages:
            if mount.name not in offered:
                advice = hint(mount.name, offered) if offered else "remove it from `storages`"
                raise SettingsError(f"OpenPAI offers you no storage `{mount.name}`; {advice}")

    def cancel(self, name: str) -> None:
        self._api.stop(name + self._suffix)

    def secret_values(self) -> list[str]:
        return [*super().secret_values(), *self._api.connection.known_logins()]

    def close(self) -> None:
        self._api.connection.close()

    def _request(self, job: Job, code: CodeSource, private: str) -> dict[str, Any]:
        name, output_dir = job.name + self._suffix, self.output_dir(job.outputs)
        return protocol.protocol(job, name, self.settings, output_dir, code, private)

    def _send(self, name: str, request: dict[str, Any]) -> None:
        self._api.submit(request)
        if next(iter(request["taskRoles"])) == protocol.ROLE:  # It saves the usual job a call.
            self._track(name).job.log.role = protocol.ROLE

    def _list(self) -> Listing:
        jobs, is_complete = self._api.jobs(self._suffix, len(self._tracked))
        if not (is_complete or self._has_listed):
            # Before v1.7 the list may lack an old job that still runs. Once seen, it is looked for by name.
            jobs += self._api.unfinished_jobs(self._suffix)
        self._has_listed = True
        listed = {
            job["name"].removesuffix(self._suffix): listed_job(job, self._api.page(job["name"]))
            for job in jobs
            if job["name"].endswith(self._suffix)
        }
        return Listing(listed, is_complete)

    def _find(self, name: str) -> ListedJob | None:
        detail = self._api.job(job := name + self._suffix)
        return listed_job(detail["jobStatus"], self._api.page(job)) if detail else None

    def _new_job(self, name: str) -> OpenPaiJob:
        return OpenPaiJob(name, name + self._suffix, self._api, self.settings)
