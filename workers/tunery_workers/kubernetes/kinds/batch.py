"""Kubernetes' own Job, and a bare Pod."""

from collections.abc import Sequence

from tunery_workers.interface import Job
from tunery_workers.kubernetes.kinds.kind import TerminalCondition, WorkloadKind
from tunery_workers.kubernetes.manifests.merge import fill
from tunery_workers.kubernetes.manifests.pod_spec import PodSpecBuilder
from tunery_workers.kubernetes.objects.fields import Json, dig
from tunery_workers.kubernetes.objects.labels import JOB
from tunery_workers.kubernetes.objects.pod import Pod
from tunery_workers.kubernetes.settings import KubernetesSettings

INDEX = "batch.kubernetes.io/job-completion-index"


class BatchJob(WorkloadKind):
    api_version, name = "batch/v1", "Job"
    pod_label = "batch.kubernetes.io/job-name"
    rank_field = f"metadata.annotations['{INDEX}']"

    def default_spec(self, job: Job, settings: KubernetesSettings) -> Json:
        return {"template": {"spec": {"containers": [{"name": "trial"}]}}}

    def complete(self, manifest: Json, pod_builder: PodSpecBuilder, container: str) -> bool:
        # Kubernetes' default is six more attempts, which would hide a failure from the study for minutes.
        if dig(manifest, "spec", "template", "spec", "restartPolicy") != "OnFailure":
            fill(manifest, {"spec": {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never"}}}})
        manifest["spec"].pop("ttlSecondsAfterFinished", None)
        return super().complete(manifest, pod_builder, container)

    def replicas(self, body: Json) -> Sequence[str]:
        spec = body["spec"]
        if spec.get("completionMode") == "Indexed":
            return [f"worker-{index}" for index in range(min(spec.get("completions", 1), 10_000))]
        return [""]

    def replica(self, pod: Pod) -> str:
        return f"worker-{pod.annotations[INDEX]}" if INDEX in pod.annotations else ""

    def retries(self, body: Json) -> bool:
        spec, count = body["spec"], len(self.replicas(body))
        runs_all_at_once = spec.get("parallelism", 1) == spec.get("completions", 1) == count
        return spec.get("backoffLimit") != 0 or not runs_all_at_once


class BarePod(WorkloadKind):
    api_version, name = "v1", "Pod"
    pod_label = JOB

    def complete(self, manifest: Json, pod_builder: PodSpecBuilder, container: str) -> bool:
        fill(manifest, {"spec": {"restartPolicy": "Never"}})
        return super().complete(manifest, pod_builder, container)

    def replicas(self, body: Json) -> Sequence[str]:
        return [""]

    def retries(self, body: Json) -> bool:
        return bool(body["spec"].get("restartPolicy") == "OnFailure")

    def terminal_condition(self, body: Json) -> TerminalCondition | None:
        phase = dig(body, "status", "phase")
        return TerminalCondition(phase == "Succeeded", "its Pod failed") if phase in ("Succeeded", "Failed") else None
