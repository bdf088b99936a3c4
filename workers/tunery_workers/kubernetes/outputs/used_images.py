"""Remembers an image that has run a study's trials in each namespace. Small Pods use it, as it can be pulled there."""

from collections.abc import Sequence

from tunery_workers.interface import RefusedError
from tunery_workers.kubernetes.client.api import KubernetesApi
from tunery_workers.kubernetes.objects.fields import Json, dig, key_of
from tunery_workers.kubernetes.objects.labels import (
    OWNER,
    PART,
    STUDY,
    digest,
    is_same_worker,
    study_label,
    study_selector,
)
from tunery_workers.kubernetes.objects.resources import CONFIG_MAPS, PODS
from tunery_workers.kubernetes.settings import KubernetesSettings


class UsedImages:
    def __init__(self, api: KubernetesApi, owner: str, settings: KubernetesSettings) -> None:
        self._api, self._owner, self._settings = api, owner, settings
        self._stored: set[tuple[str, str, str]] = set()

    def store(self, study: str, namespace: str, image: str) -> None:
        if self._settings.storage and (study, namespace, image) not in self._stored:
            labels = {OWNER: self._owner, STUDY: study, PART: "outputs"}
            metadata = {"name": f"{study}-{digest(self._owner)}", "namespace": namespace, "labels": labels}
            self._api.create_or_patch(CONFIG_MAPS, {"metadata": metadata, "data": {"image": image}})
            self._stored.add((study, namespace, image))

    def stored(self, outputs: str, namespaces: Sequence[str]) -> dict[str, str]:
        """By namespace. An image is stored when a job ends."""
        return {each["metadata"]["namespace"]: each["data"]["image"] for each in self._records(outputs, namespaces)}

    def find(self, outputs: str, namespaces: Sequence[str]) -> dict[str, str]:
        """As `stored`, but before any job has ended it takes the images of the Pods that have started."""
        if not self._settings.storage:
            raise RefusedError("it has no `storage`, so no output folder outlives its job")
        return self.stored(outputs, namespaces) or {
            pod["metadata"]["namespace"]: pod["spec"]["containers"][0]["image"]
            for pod in self._api.select(PODS, namespaces, study_selector(self._owner, outputs))
            if dig(pod, "status", "phase") != "Pending"
        }

    def forget(self, study: str, namespaces: Sequence[str]) -> None:
        # Another thread may be adding to the set.
        self._stored = {each for each in self._stored.copy() if each[0] != study}
        for record in self._records(study, namespaces):
            self._api.delete(CONFIG_MAPS, *key_of(record))

    def _records(self, outputs: str, namespaces: Sequence[str]) -> list[Json]:
        found = self._api.select(CONFIG_MAPS, namespaces, f"{STUDY}={study_label(outputs)},{PART}=outputs")
        return [each for each in found if is_same_worker(self._owner, each["metadata"]["labels"][OWNER])]
