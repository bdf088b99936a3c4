"""TrainJob, of Kubeflow Trainer v2. It holds no Pod template: a runtime does, and the job patches that."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace

from tunery_workers.interface import Job, RefusedError
from tunery_workers.kubernetes.kinds.batch import INDEX
from tunery_workers.kubernetes.kinds.kind import WorkloadKind
from tunery_workers.kubernetes.kinds.trainjob_runtime import API_VERSION, LAUNCHER, NODE, RESOURCES, Runtime
from tunery_workers.kubernetes.manifests import mpi
from tunery_workers.kubernetes.manifests.merge import section
from tunery_workers.kubernetes.manifests.pod_spec import PodSpecBuilder
from tunery_workers.kubernetes.objects.fields import Json, dig
from tunery_workers.kubernetes.objects.labels import PREFIX
from tunery_workers.kubernetes.objects.pod import Pod
from tunery_workers.kubernetes.objects.resources import Resource
from tunery_workers.kubernetes.settings import KubernetesSettings, TrainJobSettings

JOBSET = "jobset.sigs.k8s.io/"
_PATCHED = PREFIX + "replicated-jobs"
"""An annotation: those of the runtime's that run the trial, the trainer first."""
_IN_TRAINER = {"image": "image", "command": "command", "args": "args", "env": "env", "resources": "resourcesPerNode"}
_PATCH_FIELDS = ("podSpecOverrides", "podTemplateOverrides", "runtimePatches")
"""By minor release, under one API version."""


class TrainJob(WorkloadKind):
    api_version, name, container = API_VERSION, "TrainJob", NODE
    pod_label = JOBSET + "jobset-name"
    rank_field = f"metadata.annotations['{INDEX}']"

    def default_spec(self, job: Job, settings: KubernetesSettings) -> Json:
        assert isinstance(settings, TrainJobSettings)
        counts = self.counts(job, ("worker", NODE))
        if len(counts) > 1:
            raise RefusedError("`node` and `worker` are the same role in a TrainJob; give one", "replicas")
        return {
            "runtimeRef": {"name": settings.runtime, "kind": settings.runtime_kind},
            "trainer": {"numNodes": sum(counts.values()) or 1},
        }

    def runtime_of(self, manifest: Json) -> tuple[Resource, str, str] | None:
        reference = manifest["spec"]["runtimeRef"]
        if (resource := RESOURCES.get(reference.get("kind") or "ClusterTrainingRuntime")) is None:
            return None
        namespace = manifest["metadata"]["namespace"] if resource.kind == "TrainingRuntime" else ""
        return resource, namespace, reference["name"]

    def complete(self, manifest: Json, pod_builder: PodSpecBuilder, container: str) -> bool:
        spec, trainer = manifest["spec"], section(manifest, "spec", "trainer")
        read = pod_builder.runtime
        runtime = Runtime.read(read) if read else Runtime.assumed(spec["runtimeRef"]["name"])
        if runtime.has_mpi_nodes:
            pod_builder = _for_launcher(pod_builder, trainer, runtime)
        node = {"name": NODE} | {key: trainer[field] for key, field in _IN_TRAINER.items() if field in trainer}
        template: Json = {"spec": {"containers": [node]}}
        resources = next((each.resources for each in pod_builder.job.replicas.values()), None)
        # The stock runtimes restart a container that fails, and a TrainJob cannot say otherwise.
        # A patch's mounts are keyed by their volume's name, and a Pod with two volumes of one claim never starts.
        pod_builder.complete(template, NODE, resources, needs_image=False, one_mount=True, once=True)
        trainer |= {field: node.pop(key) for key, field in _IN_TRAINER.items() if key in node}
        field = _patch_field(spec, pod_builder.settings)
        spec[field] = [*(spec.get(field) or []), _patch(field, template, runtime.jobs)]
        section(manifest, "metadata", "annotations")[_PATCHED] = ",".join(runtime.jobs)
        # Initializers are not patched, and 2.0 cannot patch labels at all.
        return False

    def replicas(self, body: Json) -> Sequence[str]:
        trainer, *nodes = _patched_jobs(body)
        count = min(dig(body, "spec", "trainer", "numNodes") or 0, 10_000)
        if nodes:
            # A launcher counts as a node, but Trainer makes at least one other.
            return [f"{trainer}-0", *(f"{NODE}-{index}" for index in range(max(count - 1, 1)))]
        return [f"{trainer}-{index}" for index in range(count)]

    def replica(self, pod: Pod) -> str:
        return f"{pod.labels.get(JOBSET + 'replicatedjob-name')}-{pod.annotations.get(INDEX, 0)}"

    def primary(self, body: Json, seen: Collection[str]) -> str:
        return f"{LAUNCHER}-0" if f"{LAUNCHER}-0" in seen else f"{_patched_jobs(body)[0]}-0"

    def retries(self, body: Json) -> bool:
        return False


def _patched_jobs(body: Json) -> list[str]:
    """One that a client launched has no annotation."""
    if noted := dig(body, "metadata", "annotations", _PATCHED):
        return str(noted).split(",")
    return Runtime.assumed(dig(body, "spec", "runtimeRef", "name")).jobs


def _for_launcher(pod_builder: PodSpecBuilder, trainer: Json, runtime: Runtime) -> PodSpecBuilder:
    job, settings = pod_builder.job, pod_builder.settings
    image, is_alone = trainer.get("image") or job.image or settings.image, trainer.get("numNodes") == 1
    if not is_alone and runtime.node_image and image not in ("", runtime.node_image):
        raise RefusedError(
            f"on an MPI runtime only the launcher would get {image}, and the other nodes {runtime.node_image}; "
            "leave the image out, or make a runtime that has it",
            "image",
        )
    if not job.command:
        return pod_builder
    variables = [each["name"] for each in (*pod_builder.variables(), *(trainer.get("env") or ()))]
    launcher = mpi.launcher(variables, is_alone=is_alone, patience=settings.start_timeout)
    return replace(pod_builder, job=replace(job, command=(*launcher, *job.command)))


def _patch_field(spec: Json, settings: KubernetesSettings) -> str:
    minor = int(settings.trainer_version.split(".")[1]) if isinstance(settings, TrainJobSettings) else 2
    return next((field for field in _PATCH_FIELDS if field in spec), _PATCH_FIELDS[min(minor, 2)])


def _patch(field: str, template: Json, jobs: Sequence[str]) -> Json:
    targets = {"targetJobs": [{"name": name} for name in jobs]}
    if field == "podSpecOverrides":
        return targets | template["spec"]  # type: ignore[no-any-return]
    if field == "podTemplateOverrides":
        return targets | template
    each = [{"name": name, "template": {"spec": {"template": copy.deepcopy(template)}}} for name in jobs]
    return {"manager": PREFIX + "manager", "trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": each}}}}
