"""AdaptDL's controller as of v0.2.11, with an allocator that the test drives."""

import copy
import functools
from datetime import UTC, datetime

from tests.cluster.operators.api import Refused
from tests.cluster.operators.controller import Controller, exit_codes, owned_by, phase, variables

HOSTNAME = "kubernetes.io/hostname"


class AdaptDL(Controller):
    kind, plural, name_label = "AdaptDLJob", "adaptdljobs", "adaptdl/job"

    @functools.cached_property
    def node(self):
        return next(node["metadata"] for node in self.api.list("nodes") if not node["spec"].get("taints"))

    def allocate(self, name, replicas):
        self.api.patch(self.plural, f"{name}/status", {"status": {"allocation": [self.node["name"]] * replicas}})

    def objections(self, job):
        spec = job["spec"]
        if spec.get("maxReplicas", float("inf")) < spec.get("minReplicas", 0):
            yield "maxReplicas is less than minReplicas"
        try:
            template = {"metadata": {"name": "spec.template"}, "template": spec["template"]}
            self.api.create("podtemplates", template, dry_run=True)
        except Refused as error:
            if error.passing:
                raise
            yield str(error)

    def reconcile(self, job, pods):
        name = job["metadata"]["name"]
        if "status" not in job:
            # With its resourceVersion, this first allocation cannot overwrite one that the test has just made.
            allocation = [self.node["name"]] * max(1, job["spec"].get("minReplicas", 0))
            self.api.replace_status(self.plural, job, {"allocation": allocation})
            return
        status = {"phase": "Pending"} | job["status"]
        if outcome := outcome_of(pods, job["spec"].get("preemptible", True)):
            status = {"completionTimestamp": datetime.now(UTC).isoformat()} | status | outcome | {"allocation": []}
            self.api.delete("pods", [pod for pod in pods if phase(pod) != "Failed"])
        else:
            status |= self._advance(job, status, pods)
        if allocation := status.get("allocation"):
            status |= {"replicas": len(allocation), "readyReplicas": sum(map(ready, pods))}
        else:
            status |= dict.fromkeys(("allocation", "replicas", "readyReplicas"))
        if changes := {key: value for key, value in status.items() if value != job["status"].get(key)}:
            self.api.patch(self.plural, f"{name}/status", {"status": changes})

    def _advance(self, job, status, pods):
        size, replicas = len(status.get("allocation", [])), status.get("replicas", 0)
        resized = any(group_size(pod) != size for pod in pods)
        match status["phase"]:
            case "Pending" if size and not pods:
                return {"phase": "Starting"}
            case "Starting" if not size or (resized and sum("nodeName" in pod["spec"] for pod in pods) != replicas):
                return {"phase": "Stopping"}
            case "Starting" if not pods:
                return self._start(job, status.get("group", -1) + 1, size)
            case "Starting" if len(pods) != replicas:
                return {"phase": "Stopping"}
            case "Starting" if all(map(ready, pods)):
                return {"phase": "Running"}
            case "Running" if resized or not pods:
                return {"phase": "Stopping"}
            case "Stopping" if not pods:
                return {"phase": "Pending"}
            case "Stopping":
                self.api.delete("pods", pods)
        return {}

    def _start(self, job, group, size):
        made = []
        try:
            for rank in range(size):
                pod = self._pod(job, group, rank, size)
                self.api.create("pods", pod)
                made.append(pod)
        except Refused as error:
            self.api.delete("pods", made)
            # The controller stores its client's whole exception, with the API server's Status as JSON at the end.
            message = (
                f"({error.code})\nReason: {error.reason}\n"
                f"HTTP response headers: {error.headers}\nHTTP response body: {error.body}\n"
            )
            return {"group": group, "phase": "Failed", "reason": "PodCreationError", "message": message}
        return {"group": group}

    def _pod(self, job, group, rank, size):
        name, pod = job["metadata"]["name"], copy.deepcopy(job["spec"]["template"])
        metadata, spec = pod.setdefault("metadata", {}), pod["spec"]
        metadata |= {"name": f"{name}-{job['metadata']['uid']}-{group}-{rank}", "ownerReferences": owned_by(job)}
        metadata.setdefault("labels", {}).update(
            {"adaptdl": "true", "adaptdl/job": name, "petuum.com/nodegroup": "all"}
        )
        notes = {"replicas": size, "group": group, "rank": rank, "node": self.node["name"]}
        metadata.setdefault("annotations", {}).update({f"adaptdl/{key}": str(value) for key, value in notes.items()})
        spec |= {"hostname": f"{name}-{group}-{rank}", "restartPolicy": "Never"}
        spec.setdefault("nodeSelector", {})[HOSTNAME] = self.node["labels"][HOSTNAME]
        spec.setdefault("volumes", []).append({"name": "adaptdl-shm", "emptyDir": {"medium": "Memory"}})
        env = variables(
            ADAPTDL_JOB_ID=f"{self.api.namespace}/{name}",
            ADAPTDL_MASTER_PORT=47000 + group,
            ADAPTDL_NUM_NODES=1,
            ADAPTDL_NUM_RESTARTS=group,
            ADAPTDL_NUM_REPLICAS=size,
            ADAPTDL_REPLICA_RANK=rank,
            ADAPTDL_SUPERVISOR_URL="http://adaptdl-supervisor.invalid:8080",
            ADAPTDL_SCHED_VERSION="0.2.11",
        )
        for container in spec["containers"]:
            container.setdefault("volumeMounts", []).append({"name": "adaptdl-shm", "mountPath": "/dev/shm"})
            container.setdefault("env", []).extend(env)
            if not container.get("resources", {}).get("limits", {}).get("nvidia.com/gpu"):
                container["env"] += variables(NVIDIA_VISIBLE_DEVICES="none")
        return pod


def outcome_of(pods, preemptible):
    # Whatever the job's phase: a program that exits 0 on the SIGTERM of a rescale ends its job as Succeeded.
    if pods and all(phase(pod) == "Succeeded" and group_size(pod) == len(pods) for pod in pods):
        return {"phase": "Succeeded"}
    for pod in pods:
        if phase(pod) in ("Failed", "Unknown") and not forgiven(pod, preemptible):
            return {"phase": "Failed", "reason": "PodFailure", "message": f"{pod['metadata']['name']} {phase(pod)}"}
    return None


def forgiven(pod, preemptible):
    reason = pod["status"].get("reason", "")
    # The controller's own spelling, which misses the kubelet's OutOfcpu.
    if reason == "UnexpectedAdmissionError" or reason.startswith("Outof"):
        return True
    return preemptible and ("deletionTimestamp" in pod["metadata"] or 143 in exit_codes(pod).values())


def group_size(pod):
    return int(pod["metadata"]["annotations"]["adaptdl/replicas"])


def ready(pod):
    containers = pod["status"].get("containerStatuses")
    return bool(containers) and all(container["ready"] for container in containers)
