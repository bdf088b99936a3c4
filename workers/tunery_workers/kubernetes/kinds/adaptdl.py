"""AdaptDLJob. Its controller replaces all Pods at each rescale, and deletes them as soon as they have succeeded."""

import re
from collections.abc import Collection, Sequence

from tunery_workers.interface import Job, RefusedError
from tunery_workers.kubernetes.kinds.kind import TerminalCondition, WorkloadKind
from tunery_workers.kubernetes.manifests import scripts
from tunery_workers.kubernetes.manifests.merge import add, fill
from tunery_workers.kubernetes.manifests.pod_spec import PodSpecBuilder
from tunery_workers.kubernetes.objects import quotas
from tunery_workers.kubernetes.objects.fields import Json, dig
from tunery_workers.kubernetes.objects.pod import PendingReason, Pod
from tunery_workers.kubernetes.settings import AdaptDLSettings, KubernetesSettings
from tunery_workers.launch.script import LaunchScript

KEEPER = "tunery-keeper"
_FOLDERS = ("ADAPTDL_CHECKPOINT_PATH", "ADAPTDL_SHARE_PATH", "ADAPTDL_TENSORBOARD_LOGDIR")
# The adaptdl library names a checkpoint by its job's count of restarts, and cannot save where that name is taken. A new
# run counts from 0 again, so what it inherits moves up by one. The library loads the highest, and removes it on saving.
_FREE_CHECKPOINT_NAME = """\
(cd "$ADAPTDL_CHECKPOINT_PATH" && own=checkpoint-$ADAPTDL_NUM_RESTARTS next=checkpoint-$((ADAPTDL_NUM_RESTARTS + 1)) &&
[ -e $own/adaptdl-metrics ] && [ ! -e $next ] && mv $own $next) 2>/dev/null"""


class AdaptDLJob(WorkloadKind):
    api_version, name = "adaptdl.petuum.com/v1", "AdaptDLJob"
    pod_label = "adaptdl/job"
    rank_field = "metadata.annotations['adaptdl/rank']"
    replaces_pods = deletes_by_label = True

    def default_spec(self, job: Job, settings: KubernetesSettings) -> Json:
        assert isinstance(settings, AdaptDLSettings)
        counts = self.counts(job, ("worker", "min", "max"))
        if "worker" in counts and len(counts) > 1:
            raise RefusedError("give either a number of replicas, or `min` and `max`", "replicas")
        least, most = counts.get("worker", counts.get("min")), counts.get("worker", counts.get("max"))
        if most is not None and most < max(least or 0, 1):
            raise RefusedError("`max` must be at least 1, and at least `min`", "replicas")
        # Without a checkpoint, each rescale would start the trial from nothing.
        preemptible = bool(settings.storage) if settings.preemptible is None else settings.preemptible
        spec = {"preemptible": preemptible, "template": {"spec": {"containers": [{"name": "trial"}]}}}
        fill(spec, {"minReplicas": least, "maxReplicas": most})
        return spec

    def complete(self, manifest: Json, pod_builder: PodSpecBuilder, container: str) -> bool:
        template = manifest["spec"]["template"]
        resources = next((each.resources for each in pod_builder.job.replicas.values() if each.resources), None)
        prelude = LaunchScript(_FREE_CHECKPOINT_NAME).exec().arguments(shell="sh")
        # The controller mounts a /dev/shm of its own.
        main = pod_builder.complete(
            template, container, resources, shared_memory=False, kind_prelude=prelude, sign_off=True
        )
        add(main, "env", [{"name": name, "value": scripts.OUTPUTS} for name in _FOLDERS])
        if not main.get("command"):
            return True
        if not scripts.is_command(main["command"]):
            main["command"], main["args"] = scripts.command(sign_off=True), main["command"] + (main.get("args") or [])
        small = {"cpu": "10m", "memory": "32Mi"}
        keeper = {
            "name": KEEPER,
            "command": scripts.keeper(),
            "resources": {"requests": small, "limits": dict(small)},
            "volumeMounts": [{"name": "tunery-state", "mountPath": scripts.STATE}],
        }
        fill(keeper, {key: main.get(key) for key in ("image", "imagePullPolicy", "securityContext")})
        template["spec"]["containers"].append(keeper)
        return True

    def warnings(self, manifest: Json) -> list[str]:
        if manifest["spec"]["template"]["spec"]["containers"][-1]["name"] == KEEPER:
            return []
        return ["AdaptDL deletes a Pod as it ends, so its last metrics may be lost; give the container a `command`"]

    def replicas(self, body: Json) -> Sequence[str]:
        return [f"worker-{rank}" for rank in range(dig(body, "status", "replicas") or 0)]

    def replica(self, pod: Pod) -> str:
        return f"worker-{pod.annotations.get('adaptdl/rank')}"

    def primary(self, body: Json, seen: Collection[str]) -> str:
        return "worker-0"

    def current(self, pods: Sequence[Pod]) -> Sequence[Pod]:
        groups = [int(pod.annotations.get("adaptdl/group", 0)) for pod in pods]
        return [pod for pod, group in zip(pods, groups, strict=True) if group == max(groups)]

    def retries(self, body: Json) -> bool:
        return False

    def terminal_condition(self, body: Json) -> TerminalCondition | None:
        status = body.get("status") or {}
        if status.get("phase") not in ("Succeeded", "Failed"):
            return None
        return TerminalCondition(status["phase"] == "Succeeded", f"{status.get('reason')}: {status.get('message')}")

    def pending_reason(self, body: Json) -> PendingReason | None:
        status = body.get("status") or {}
        if status.get("reason") == "PodCreationError":
            # The message is a whole exception, with the API server's answer at its end.
            answer = re.search(r'"message": ?"((?:[^"\\]|\\.)*)"', status.get("message", ""))
            error_message = answer[1].replace('\\"', '"') if answer else status.get("message", "")
            return quotas.reason_for_refused_pods(error_message)
        if status.get("phase") == "Pending" and not status.get("allocation"):
            is_placed_at_once = dig(body, "spec", "preemptible") is not False
            delay = "" if is_placed_at_once else ", and places jobs that are not `preemptible` only once a minute"
            return PendingReason(f"waiting in the queue: AdaptDL has given it no replicas{delay}")
        return PendingReason("rescaling") if status.get("phase") == "Stopping" or status.get("group") else None
