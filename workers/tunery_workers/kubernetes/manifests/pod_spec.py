"""Builds a trial's Pod spec: adds to a Pod template what the job and the worker's settings give, and it lacks."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tunery_workers import parents
from tunery_workers.interface import MOUNT_ROOT, Job, RefusedError, Resources
from tunery_workers.kubernetes.manifests import scripts, volumes
from tunery_workers.kubernetes.manifests.merge import add, fill, section
from tunery_workers.kubernetes.objects.fields import Json, dig
from tunery_workers.kubernetes.objects.labels import record_name
from tunery_workers.kubernetes.settings import KubernetesSettings
from tunery_workers.launch.variables import LIVE_OUTPUT


def pod_templates(tree: Any) -> Iterator[Json]:
    """Whatever has a `spec` with `containers`, in an object of any kind."""
    if isinstance(tree, dict) and isinstance(tree.get("spec"), dict) and tree["spec"].get("containers"):
        yield tree
    elif isinstance(tree, dict | list):
        for each in tree.values() if isinstance(tree, dict) else tree:
            yield from pod_templates(each)


def main_container(spec: Json, name: str) -> Json:
    containers: list[Json] = spec["containers"]
    return next((each for each in containers if each.get("name") == name), containers[0])


def main_container_names(manifest: Json | None, name: str) -> tuple[str, ...]:
    return tuple(main_container(each["spec"], name).get("name", "") for each in pod_templates(manifest))


def _requirements(resources: Resources, gpu_resource: str) -> Json:
    """Processors have no limit, which would only throttle the program while the node is idle."""
    cpu = {"cpu": f"{math.ceil(round(resources.cpu * 1000, 6))}m"} if resources.cpu else {}
    limits = {
        name: str(count) for name, count in (("memory", resources.memory), (gpu_resource, resources.gpu)) if count
    }
    return {key: amounts for key, amounts in (("requests", cpu | limits), ("limits", limits)) if amounts}


def mount(spec: Json, container: Json, name: str, source: Json, path: str, **options: object) -> None:
    if all(each.get("mountPath") != path for each in container.get("volumeMounts") or []):
        add(spec, "volumes", [{"name": name, **source}])
        chosen = {key: value for key, value in options.items() if value}
        add(container, "volumeMounts", [{"name": name, "mountPath": path, **chosen}], "mountPath")


def _add_resources(container: Json, wanted: Json) -> None:
    """Only for resources that the container names nowhere, so that no request ends up above a limit."""
    named = {name for part in ("requests", "limits") for name in dig(container, "resources", part) or ()}
    for part in ("requests", "limits"):
        if more := {name: amount for name, amount in (wanted.get(part) or {}).items() if name not in named}:
            section(container, "resources", part).update(more)


def apply_settings(spec: Json, container: Json, settings: KubernetesSettings) -> None:
    """Fills in what the settings say of every Pod of this worker, such as where and as whom it runs."""
    own = {
        "serviceAccountName": settings.service_account,
        "imagePullSecrets": [{"name": name} for name in settings.pull_secrets],
        "nodeSelector": settings.node_selector,
        "tolerations": list(settings.tolerations),
    }
    fill(spec, own)
    fill(spec, settings.pod_spec)
    _add_resources(container, settings.container_spec.get("resources") or {})
    fill(container, {key: value for key, value in settings.container_spec.items() if key != "resources"})


@dataclass(frozen=True, kw_only=True)
class PodSpecBuilder:
    job: Job
    settings: KubernetesSettings
    labels: Json
    archive: str
    """The name of the ConfigMap with the study's code, if there is one."""
    pod_fields: Mapping[str, str] = field(default_factory=dict)
    """Variables that are to hold fields of the Pod, by their paths."""
    runtime: Json | None = None
    """The object that holds the workload's Pod templates, if there is one and it has been read."""

    def complete(
        self,
        template: Json,
        container_name: str,
        resources: Resources | None = None,
        *,
        needs_image: bool = True,
        shared_memory: bool = True,
        one_mount: bool = False,
        kind_prelude: Sequence[str] = (),
        **launch: bool,
    ) -> Json:
        """Returns the main container. `launch` is for `scripts.command`; `one_mount` mounts no volume twice.

        `kind_prelude` runs once the outputs are in place, if the container has a command.
        """
        job, settings, spec = self.job, self.settings, template["spec"]
        container = main_container(spec, container_name)
        self.add_labels(template)
        fill(container, {"image": job.image or settings.image})
        if needs_image and not container.get("image"):
            raise RefusedError("a job on Kubernetes needs an image, such as `image: python:3.12`", "image")
        _add_resources(container, _requirements(resources or job.resources, settings.gpu_resource))
        self._set_command(spec, container, self._copy_of_parent(one_mount), kind_prelude, launch)
        add(container, "env", self.variables())
        self._mount_outputs(spec, container, one_mount)
        if any(launch.values()):
            mount(spec, container, "tunery-state", {"emptyDir": {}}, scripts.STATE)
        for index, volume in enumerate(settings.volumes):
            name, source = volume.name or f"tunery-volume-{index}", copy.deepcopy(volume.model_extra or {})
            mount(spec, container, name, source, volume.mount_path, readOnly=volume.read_only, subPath=volume.sub_path)
        if shared_memory and settings.shared_memory:
            mount(spec, container, "tunery-shm", {"emptyDir": {"medium": "Memory"}}, "/dev/shm")
        apply_settings(spec, container, settings)
        return container

    def add_labels(self, body: Json) -> None:
        metadata = section(body, "metadata")
        fill(metadata, {"labels": self.settings.labels, "annotations": self.settings.annotations})
        section(metadata, "labels").update(self.labels)

    def _set_command(
        self,
        spec: Json,
        container: Json,
        copy_of_parent: list[str],
        kind_prelude: Sequence[str],
        launch: Mapping[str, bool],
    ) -> None:
        """A container with no command gets the job's. One that has its own gets only what must run before that."""
        job = self.job
        prelude = copy_of_parent + scripts.arguments((*kind_prelude, *job.wrapper, *job.prelude))
        advice = "the container's `command`, and the template gives none; write the image's entry point there"
        if job.command and not (container.get("command") or container.get("args")):
            container["command"] = scripts.command(unpack=bool(self.archive), enter=bool(job.workdir), **launch)
            container["args"] = prelude + scripts.arguments(job.command)
            if self.archive:
                mount(spec, container, "tunery-archive", {"configMap": {"name": self.archive}}, scripts.ARCHIVE)
                mount(spec, container, "tunery-work", {"emptyDir": {}}, scripts.WORK)
        elif prelude and container.get("command"):
            container["command"] = prelude + container["command"]
        elif job.wrapper:
            raise RefusedError(f"this source is read by a script around {advice}", "metrics.source")
        elif job.prelude:
            raise RefusedError(f"`config`, `setup`, `nni` and `wandb` go before {advice}", "template")
        elif copy_of_parent:
            raise RefusedError(f"a parent's outputs are copied before {advice}", "template")

    def _mount_outputs(self, spec: Json, container: Json, one_mount: bool) -> None:
        job, settings = self.job, self.settings
        source, folder = volumes.volume(settings.storage, job.outputs)
        if job.parent and one_mount:
            mount(spec, container, "tunery-root", {"emptyDir": {}}, MOUNT_ROOT)
        else:
            mount(spec, container, "tunery-outputs", source, scripts.OUTPUTS, subPath=folder)
        if job.parent:
            # The whole study's, since the kubelet would make a parent's folder that is missing.
            _, study = volumes.volume(settings.storage, job.parent.partition("/")[0])
            mount(spec, container, "tunery-outputs", source, scripts.STUDY, subPath=study, readOnly=not one_mount)

    def _copy_of_parent(self, is_linked: bool) -> list[str]:
        if not self.job.parent:
            return []
        parent_dir = f"{scripts.STUDY}/{self.job.parent.partition('/')[2]}"
        link = scripts.linking(self.job.outputs.partition("/")[2]) if is_linked else []
        return link + scripts.arguments(parents.prelude(self.job, parent_dir, scripts.OUTPUTS))

    def variables(self) -> Iterator[Json]:
        job, offered = self.job, self.settings.secrets
        references = {name: (offered[name].secret, offered[name].key or name) for name in job.secrets}
        references |= {name: (record_name(job.name), name) for name in job.private_env}
        own = {"TUNERY_WORKDIR": job.workdir} if job.workdir else {}
        for name, value in {**LIVE_OUTPUT, **self.settings.env, **job.env, **own}.items():
            if name not in references:
                yield {"name": name, "value": scripts.escape(value)}
        for name, path in self.pod_fields.items():
            yield {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
        for name, (secret, key) in references.items():
            yield {"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}}
