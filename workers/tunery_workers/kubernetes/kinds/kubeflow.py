"""TFJob and PyTorchJob, of Kubeflow's training operator v1."""

from collections.abc import Sequence

from tunery_workers.interface import Job, RefusedError
from tunery_workers.kubernetes.kinds.kind import WorkloadKind
from tunery_workers.kubernetes.manifests import scripts
from tunery_workers.kubernetes.manifests.merge import fill, section
from tunery_workers.kubernetes.manifests.pod_spec import PodSpecBuilder, main_container
from tunery_workers.kubernetes.objects.fields import Json, dig
from tunery_workers.kubernetes.objects.pod import Pod
from tunery_workers.kubernetes.settings import KubernetesSettings

PREFIX = "training.kubeflow.org/"
_PRIMARY_FIRST = ("chief", "master", "worker")
_PROCESSES = "PET_NPROC_PER_NODE"


class _Replicated(WorkloadKind):
    api_version = "kubeflow.org/v1"
    pod_label = PREFIX + "job-name"
    role_field, rank_field = (f"metadata.labels['{PREFIX}replica-{part}']" for part in ("type", "index"))
    field = ""
    roles: tuple[str, ...] = ()

    def default_spec(self, job: Job, settings: KubernetesSettings) -> Json:
        given = self.counts(job, [role.lower() for role in self.roles])
        counts = {role: count for role, count in given.items() if count}
        counts = self.arrange(counts or {"worker": 1})
        if counts.get("chief", 0) + counts.get("master", 0) > 1:
            raise RefusedError(f"a {self.name} has one leading replica at most; make the others `worker`", "replicas")
        if not counts.keys() & _PRIMARY_FIRST:
            raise RefusedError(f"a {self.name} needs a `worker`", "replicas")
        specs = {
            role: {"replicas": count, "template": {"spec": {"containers": [{"name": self.container}]}}}
            for role in self.roles
            if (count := counts.get(role.lower()))
        }
        return {self.field: specs}

    def arrange(self, counts: dict[str, int]) -> dict[str, int]:
        return counts

    def complete(self, manifest: Json, pod_builder: PodSpecBuilder, container: str) -> bool:
        job = pod_builder.job
        given = {role.lower(): each.resources for role, each in job.replicas.items()}
        for role, replica in manifest["spec"][self.field].items():
            # A PyTorchJob's default restarts a crashing trial for ever.
            fill(replica, {"replicas": 1, "restartPolicy": replica["template"]["spec"].pop("restartPolicy", "Never")})
            stand_in = "worker" if role == "Master" and "master" not in given else role.lower()
            pod_builder.complete(replica["template"], container or self.container, given.get(stand_in))
        # `Running` frees parameter servers when no manager is alive, but would cut short a replica that reports last.
        primary = self.primary(manifest, ())
        policy = section(manifest, "spec", "runPolicy")
        policy["cleanPodPolicy"] = "Running" if job.metrics_replica.lower() in ("", primary, primary[:-2]) else "None"
        policy.pop("ttlSecondsAfterFinished", None)
        return True

    def replicas(self, body: Json) -> Sequence[str]:
        counts = {role.lower(): each.get("replicas", 1) for role, each in body["spec"][self.field].items()}
        roles = sorted(counts, key=lambda role: (*_PRIMARY_FIRST, role).index(role))
        return [f"{role}-{index}" for role in roles for index in range(min(counts[role], 10_000))]

    def replica(self, pod: Pod) -> str:
        return f"{pod.labels.get(PREFIX + 'replica-type')}-{pod.labels.get(PREFIX + 'replica-index')}"

    def retries(self, body: Json) -> bool:
        """One that would restart for ever is ended by its first failure instead."""
        spec = body["spec"]
        policies = {each.get("restartPolicy") for each in spec[self.field].values()}
        is_limited = "OnFailure" in policies and dig(spec, "runPolicy", "backoffLimit")
        return bool(
            is_limited or "ExitCode" in policies or spec.get("elasticPolicy") or spec.get("enableDynamicWorker")
        )


class TFJob(_Replicated):
    name, field, container = "TFJob", "tfReplicaSpecs", "tensorflow"
    roles = ("Chief", "Master", "Worker", "PS", "Evaluator")


class PyTorchJob(_Replicated):
    name, field, container = "PyTorchJob", "pytorchReplicaSpecs", "pytorch"
    roles = ("Master", "Worker")

    def arrange(self, counts: dict[str, int]) -> dict[str, int]:
        """Only with a Master does the operator set MASTER_ADDR, RANK and WORLD_SIZE."""
        return counts if "master" in counts else {"master": 1, "worker": counts["worker"] - 1}

    def complete(self, manifest: Json, pod_builder: PodSpecBuilder, container: str) -> bool:
        """The operator's default, `auto`, is a process for each GPU, but with none one for each core of the node."""
        super().complete(manifest, pod_builder, container)
        spec = manifest["spec"]
        if spec.get("nprocPerNode") or dig(spec, "elasticPolicy", "nProcPerNode"):
            return True
        pods = [each["template"]["spec"] for each in spec[self.field].values()]
        mains = [main_container(pod, container or self.container) for pod in pods]
        given = {each.get("value") for main in mains for each in main["env"] if each["name"] == _PROCESSES}
        without_gpu = [main for main in mains if not _has_gpu(main, pod_builder.settings.gpu_resource)]
        if len(given) == 1 and None not in given:
            # The operator would override the variable.
            spec["nprocPerNode"] = given.pop()
        elif len(without_gpu) == len(mains):
            spec["nprocPerNode"] = "1"
        else:
            # The field is the whole job's.
            for main in without_gpu:
                if scripts.is_command(main.get("command") or ()):
                    main["args"] = ["env", f"{_PROCESSES}=1", *main["args"]]
        return True


def _has_gpu(container: Json, gpu_resource: str) -> bool:
    """A claim is for a device too."""
    amounts = {**(dig(container, "resources", "requests") or {}), **(dig(container, "resources", "limits") or {})}
    names = [name for name, amount in amounts.items() if str(amount) != "0"]
    is_named = any(name == gpu_resource or "gpu" in name or "/mig-" in name for name in names)
    return is_named or bool(dig(container, "resources", "claims"))
