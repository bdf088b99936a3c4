"""Prepares output folders and removes them. The manager cannot mount their volume, so a small Job removes them."""

import logging
import posixpath
import uuid
from collections.abc import Iterator, Sequence

from tunery_workers.kubernetes.client.api import KubernetesApi
from tunery_workers.kubernetes.manifests import scripts, volumes
from tunery_workers.kubernetes.manifests.small_pod import SmallPodBuilder
from tunery_workers.kubernetes.objects.fields import Json, condition, key_of
from tunery_workers.kubernetes.objects.labels import OWNER, PART, STUDY, study_label
from tunery_workers.kubernetes.objects.resources import CLAIMS, CONFIG_MAPS, JOBS
from tunery_workers.kubernetes.outputs import waits
from tunery_workers.kubernetes.outputs.used_images import UsedImages
from tunery_workers.kubernetes.settings import KubernetesSettings

log = logging.getLogger(__name__)


class OutputFolders:
    def __init__(self, api: KubernetesApi, owner: str, settings: KubernetesSettings, images: UsedImages) -> None:
        self._api, self._owner, self._settings, self._images = api, owner, settings, images
        self._removals: dict[str, list[Json]] = {}
        """The Jobs that are removing a trial's folder, by its key."""

    def prepare(self, outputs: str, namespace: str) -> None:
        """Before a job that writes to this folder."""
        for removal in self._removals.pop(outputs, []):
            self._wait_for(removal)
        if (storage := self._settings.storage) and storage.size:
            labels = {OWNER: self._owner, STUDY: study_label(outputs)}
            self._api.create(CLAIMS, volumes.study_claim(storage, outputs, namespace, labels))

    def delete(self, outputs: str, namespaces: Sequence[str]) -> None:
        """For a trial's folder, it does not wait. A study's goes with all the ConfigMaps that its ended jobs left."""
        if "/" in outputs:
            for removal in self._start_removals(outputs, namespaces):
                self._removals.setdefault(outputs, []).append(removal)
            return
        study = study_label(outputs)
        # Not by owner, since a study that was moved has objects of two databases.
        selector = f"{STUDY}={study}"
        for key in [key for key in list(self._removals) if study_label(key) == study]:
            for removal in self._removals.pop(key, []):
                self._api.delete(JOBS, *key_of(removal))
        for namespace in namespaces:
            if self._settings.storage and self._settings.storage.size:
                self._api.delete_all(CLAIMS, namespace, selector)
            else:
                for removal in self._start_removals(outputs, [namespace]):
                    self._wait_for(removal)
            self._api.delete_all(CONFIG_MAPS, namespace, f"{selector},{PART} notin (run,outputs)")
        self._images.forget(study, namespaces)

    def _start_removals(self, outputs: str, namespaces: Sequence[str]) -> Iterator[Json]:
        if self._settings.storage:
            for namespace, image in self._images.stored(outputs, namespaces).items():
                removal = _removal_job(self._settings, outputs, namespace, image)
                self._api.create(JOBS, removal)
                yield removal

    def _wait_for(self, removal: Json) -> None:
        namespace, name = key_of(removal)
        for waited in waits.polls():
            job = self._api.find(JOBS, namespace, name)
            if job is None or condition(job, "Complete", "SuccessCriteriaMet"):
                break
            if condition(job, "Failed") or waited > removal["spec"]["activeDeadlineSeconds"]:
                log.warning(
                    "the Job %s in %s could not remove a study's outputs, which stay on the volume", name, namespace
                )
                break
        self._api.delete(JOBS, namespace, name)


def _removal_job(settings: KubernetesSettings, outputs: str, namespace: str, image: str) -> Json:
    requests, limits = {"cpu": "10m", "memory": "16Mi"}, {"cpu": "200m", "memory": "128Mi"}
    pod = SmallPodBuilder(settings, outputs, {}, requests=requests, limits=limits, read_only=False)
    parent, folder = posixpath.split(pod.folder)
    command = scripts.arguments(["rm", "-rf", f"{scripts.OUTPUTS}/{folder}"])
    pod.add_container({"name": "remove", "image": image, "command": command}, folder=parent, mount_path=scripts.OUTPUTS)
    name = f"tunery-remove-{uuid.uuid4().hex[:12]}"
    return pod.job(namespace, name, retries=1, deadline=max(int(settings.start_timeout), 60), ttl=30)
