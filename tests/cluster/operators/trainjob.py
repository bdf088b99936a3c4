"""Kubeflow Trainer v2.3 and JobSet in one: a TrainJob owns the batch Jobs that its JobSet would."""

import copy
import hashlib
import math
import re

from kubernetes.utils import parse_quantity

from tests.cluster.operators import mpi
from tests.cluster.operators.api import Refused, now, seconds_since
from tests.cluster.operators.controller import RETRY_SECONDS, Controller, holds, named, owned_by, variables

GROUP = "trainer.kubeflow.org"
STEP = f"{GROUP}/trainjob-ancestor-step"
JOBSET = "jobset.sigs.k8s.io/"
RUNTIMES = {"TrainingRuntime": "trainingruntimes", "ClusterTrainingRuntime": "clustertrainingruntimes"}
RESERVED = {"PET_NNODES", "PET_NPROC_PER_NODE", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT"}
PORT = 29500
# A patch replaces any other list whole, tolerations included.
MERGE_KEYS = {"volumeMounts": "mountPath", "ports": "containerPort"} | dict.fromkeys(
    ("replicatedJobs", "containers", "initContainers", "env", "volumes", "imagePullSecrets", "schedulingGates"), "name"
)


def stock_runtime(name, image):
    """Like torch-distributed, it sets neither a restartPolicy nor a backoffLimit."""
    pod = {"spec": {"containers": [{"name": "node", "image": image}]}}
    node = {"name": "node", "template": {"metadata": {"labels": {STEP: "trainer"}}, "spec": {"template": pod}}}
    return {
        "apiVersion": f"{GROUP}/v1alpha1",
        "kind": "TrainingRuntime",
        "metadata": {"name": name, "labels": {f"{GROUP}/framework": "torch"}},
        "spec": {"mlPolicy": {"numNodes": 1, "torch": {}}, "template": {"spec": {"replicatedJobs": [node]}}},
    }


class TrainJobs(Controller):
    kind, plural, children, name_label = "TrainJob", "trainjobs", "jobs", JOBSET + "jobset-name"

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self._runtimes = {}  # By the job's uid: a job keeps the runtime as it first saw it.

    def objections(self, job):
        spec, reference = job["spec"], job["spec"]["runtimeRef"]
        if reference["apiGroup"] != GROUP or reference["kind"] not in RUNTIMES:
            # The controller's own answer, for a cluster with no webhook.
            status, message = {}, f"unsupported runtime: {reference['kind']}.{reference['apiGroup']}"
            mark(status, "Failed", "TrainingRuntimeNotSupported", message)
            self.api.replace_status(self.plural, job, status)
            yield message
            return
        if not (runtime := self.api.get(RUNTIMES[reference["kind"]], reference["name"])):
            yield f"there is no {reference['kind']} named {reference['name']}"
            return
        runtime = self._runtimes[job["metadata"]["uid"]] = runtime["spec"]
        for policy, reserved in ("torch", RESERVED), ("mpi", mpi.RESERVED):
            if policy in runtime.get("mlPolicy", {}):
                for name in sorted(reserved & {each["name"] for each in spec.get("trainer", {}).get("env", [])}):
                    yield f"trainer.env sets {name}, which is reserved"
        faults = [fault for patch in spec.get("runtimePatches", []) for fault in patch_faults(patch, runtime)]
        yield from faults
        if not faults and any(map(names_too_long, batch_jobs(job, runtime))):
            # It is JobSet's webhook that refuses this, so the TrainJob itself is accepted and then hangs.
            cause = "JobSet name is too long, pod names generated for this JobSet will exceed 63 characters"
            self.warn(job, "TrainJobResourcesCreationFailed", f"TrainJob resources reconciliation failed: {cause}")
            yield "the names of its Pods would exceed 63 characters"

    def reconcile(self, job, children):
        if job["spec"].get("managedBy", f"{GROUP}/trainjob-controller") != f"{GROUP}/trainjob-controller":
            return
        runtime, status = self._runtimes[job["metadata"]["uid"]], copy.deepcopy(job.get("status", {}))
        jobset = runtime["template"]["spec"]
        if job["spec"].get("suspend"):
            mark(status, "Suspended", "Suspended", "TrainJob is suspended")
        elif holds(status, "Suspended"):
            mark(status, "Suspended", "Resumed", "TrainJob is resumed", "False")
        if children:
            status["jobsStatus"] = [tally(each["name"], children) for each in jobset["replicatedJobs"]]
        if holds(status, "Complete", "Failed"):
            self.api.delete("jobs", [each for each in children if not ended(each)], "Foreground")
        elif failed := [each["metadata"]["name"] for each in children if holds(each["status"], "Failed")]:
            message = f"jobset failed due to one or more job failures (first failed job: {failed[0]})"
            mark(status, "Failed", "FailedJobs", message)
        elif succeeded(jobset.get("successPolicy", {}), wanted := batch_jobs(job, runtime), children):
            mark(status, "Complete", "AllJobsCompleted", "jobset completed successfully")
        elif self._overdue(job, status):
            mark(status, "Failed", "DeadlineExceeded", "TrainJob exceeded its active deadline")
            self.api.replace_status(self.plural, job, status)
            self.api.delete("jobs", children)
            return
        else:
            self._keep_up(job, runtime, wanted, children)
        self.api.replace_status(self.plural, job, status)

    def _overdue(self, job, status):
        if not (limit := job["spec"].get("activeDeadlineSeconds")) or job["spec"].get("suspend"):
            return False
        resumed = [each["lastTransitionTime"] for each in status.get("conditions", []) if each["type"] == "Suspended"]
        left = limit - seconds_since(resumed[0] if resumed else job["metadata"]["creationTimestamp"])
        if left > 0:
            self.enqueue(job["metadata"]["name"], left)
        return left <= 0

    def _keep_up(self, job, runtime, wanted, children):
        name, suspend = job["metadata"]["name"], job["spec"].get("suspend", False)
        if not children:
            spec = {"clusterIP": "None", "selector": {self.name_label: name}, "publishNotReadyAddresses": True}
            service = {"metadata": {"name": name, "ownerReferences": owned_by(job)}, "spec": spec}
            if not self._create(job, "services", service, "HeadlessServiceCreationFailed"):
                return
            if policy := runtime.get("mlPolicy", {}).get("mpi"):
                for plural, body in mpi.objects(job, policy, wanted).items():
                    self.api.create(plural, body)
        existing = {each["metadata"]["name"]: each for each in children}
        for each in wanted:
            if not (child := existing.get(each["metadata"]["name"])):
                if may_start(named(runtime["template"]["spec"]["replicatedJobs"], replicated_name(each)), children):
                    self._create(job, "jobs", each, "JobCreationFailed")
            elif child["spec"]["suspend"] != suspend and not ended(child):
                self.api.patch("jobs", child["metadata"]["name"], {"spec": {"suspend": suspend}})

    def _create(self, job, plural, body, reason):
        try:
            self.api.create(plural, body)
        except Refused as error:
            # The Event is about the JobSet, which has the TrainJob's name and a uid of its own.
            metadata = job["metadata"] | {"uid": jobset_uid(job)}
            self.warn(
                {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": metadata}, reason, str(error)
            )
            self.enqueue(job["metadata"]["name"], RETRY_SECONDS)
            return False
        return True


def may_start(replicated, children):
    counts = {"Ready": ("ready", "succeeded"), "Complete": ("succeeded",)}
    return all(
        any(tally(each["name"], children)[count] for count in counts[each["status"]])
        for each in replicated.get("dependsOn", [])
    )


def patch_faults(patch, runtime):
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]*[a-z0-9])?/[-A-Za-z0-9/._~%!$&'()*+,;=:]+", patch["manager"]):
        yield f"the manager {patch['manager']} is not a domain-prefixed path"
    for patched in jobset_patch(patch).get("replicatedJobs", []):
        if not (original := named(runtime["template"]["spec"]["replicatedJobs"], patched["name"])):
            yield f"a patch names the replicated job {patched['name']}, which the runtime lacks"
            continue
        known = pod_spec(original).get("initContainers", []) + pod_spec(original)["containers"]
        for container in pod_spec(patched).get("initContainers", []) + pod_spec(patched).get("containers", []):
            if not named(known, container["name"]):
                yield f"a patch names the container {container['name']}, which the runtime lacks"
            elif container.get("env") and container["name"] in ("node", "dataset-initializer", "model-initializer"):
                yield f"a patch sets env on {container['name']}"


def jobset_patch(patch):
    return patch.get("trainingRuntimeSpec", {}).get("template", {}).get("spec", {})


def pod_spec(replicated):
    return replicated.get("template", {}).get("spec", {}).get("template", {}).get("spec", {})


def merge(base, patch, field=None):
    """A strategic merge patch, for the fields that a TrainJob can patch."""
    if isinstance(base, dict):
        return base | {key: merge(base.get(key), value, key) for key, value in patch.items()}
    if isinstance(base, list) and (key := MERGE_KEYS.get(field)):
        return list(merge({each[key]: each for each in base}, {each[key]: each for each in patch}).values())
    return patch


def batch_jobs(job, runtime):
    name, jobset = job["metadata"]["name"], runtime["template"]["spec"]
    for patch in job["spec"].get("runtimePatches", []):
        jobset = merge(jobset, jobset_patch(patch))
    jobs, replicated_jobs = [], copy.deepcopy(jobset["replicatedJobs"])
    for replicated in replicated_jobs:
        if replicated["template"].get("metadata", {}).get("labels", {}).get(STEP) == "trainer":
            apply_trainer(job, runtime.get("mlPolicy"), replicated)
        if policy := runtime.get("mlPolicy", {}).get("mpi"):
            apply_mpi(job, policy, replicated)
    total = sum(replicated.get("replicas", 1) for replicated in replicated_jobs)
    for replicated in replicated_jobs:
        for index in range(replicated.get("replicas", 1)):
            job_name = f"{name}-{replicated['name']}-{index}"
            marks = {
                "jobset-name": name,
                "jobset-uid": jobset_uid(job),
                "replicatedjob-name": replicated["name"],
                "replicatedjob-replicas": replicated.get("replicas", 1),
                "global-replicas": total,
                "job-index": index,
                "job-global-index": len(jobs),
                "job-key": hashlib.sha1(f"{job['metadata']['namespace']}/{job_name}".encode()).hexdigest(),
                "restart-attempt": 0,
            }
            marks = {JOBSET + key: str(value) for key, value in marks.items()}
            metadata = {"labels": marks, "annotations": marks}
            count = replicated["template"]["spec"].get("parallelism", 1)
            defaults = {"completionMode": "Indexed", "template": {"spec": {"restartPolicy": "OnFailure"}}}
            forced = {
                "metadata": {"name": job_name, "ownerReferences": owned_by(job), **metadata},
                "spec": {
                    "parallelism": count,
                    "completions": count,
                    "suspend": job["spec"].get("suspend", False),
                    "template": {"metadata": metadata, "spec": {"subdomain": name}},
                },
            }
            jobs.append(merge(merge({"spec": defaults}, replicated["template"]), forced))
    return jobs


def apply_trainer(job, policy, replicated):
    name, trainer, spec = job["metadata"]["name"], job["spec"].get("trainer"), replicated["template"]["spec"]
    default_nodes = spec.get("parallelism", 1) if policy is None else policy.get("numNodes", 1)
    replicated["replicas"], spec["parallelism"] = 1, (trainer or {}).get("numNodes", default_nodes)
    node = named(pod_spec(replicated)["containers"], "node")
    if trainer is None or not node:
        return
    node |= {key: trainer[key] for key in ("image", "command", "args") if key in trainer}
    resources = trainer.get("resourcesPerNode", node.get("resources", {}))
    if policy is not None:  # Without one, resourcesPerNode is dropped in silence.
        node["resources"] = merge(node.get("resources", {}), resources)
    env = node.get("env", []) + trainer.get("env", [])
    if "torch" in (policy or {}):
        rank = {"fieldRef": {"fieldPath": "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
        processes = trainer.get("numProcPerNode") or processes_for(resources)
        env += variables(PET_NNODES=spec["parallelism"], PET_NPROC_PER_NODE=processes)
        env += [{"name": "PET_NODE_RANK", "valueFrom": rank}]
        env += variables(PET_MASTER_ADDR=f"{name}-node-0-0.{name}", PET_MASTER_PORT=PORT)
        node["ports"] = merge(node.get("ports", []), [{"containerPort": PORT}], "ports")
    node["env"] = list({each["name"]: each for each in env}.values())


def apply_mpi(job, policy, replicated):
    """The nodes get the trainer's variables and resources, but neither its image nor its command."""
    trainer, spec = job["spec"].get("trainer", {}), replicated["template"]["spec"]
    spec["parallelism"] = mpi.node_count(job, policy) if replicated["name"] == "node" else 1
    if replicated["name"] == "node" and policy.get("runLauncherAsNode"):
        node = named(pod_spec(replicated)["containers"], "node")
        node |= merge(node, {"env": trainer.get("env", []), "resources": trainer.get("resourcesPerNode", {})})
    mpi.inject(job, policy, replicated["name"], pod_spec(replicated))


def processes_for(resources):
    amounts = resources.get("limits", {}) | resources.get("requests", {})
    if any("gpu" in name and parse_quantity(amount) for name, amount in amounts.items()):
        return "auto"
    return max(1, math.ceil(parse_quantity(amounts.get("cpu", 0))))


def jobset_uid(job):
    return job["metadata"]["uid"][:-12] + "0" * 12


def names_too_long(batch_job):
    return len(f"{batch_job['metadata']['name']}-{batch_job['spec']['completions'] - 1}-xxxxx") > 63


def replicated_name(batch_job):
    return batch_job["metadata"]["labels"][JOBSET + "replicatedjob-name"]


def ended(batch_job):
    return holds(batch_job["status"], "Complete", "Failed")


def succeeded(policy, wanted, children):
    complete = {each["metadata"]["name"] for each in children if holds(each["status"], "Complete")}
    targets = policy.get("targetReplicatedJobs")
    done = [each["metadata"]["name"] in complete for each in wanted if not targets or replicated_name(each) in targets]
    return any(done) if policy.get("operator") == "Any" else all(done)


def tally(name, children):
    jobs = [each for each in children if replicated_name(each) == name]
    live = [(each["spec"], each["status"]) for each in jobs if not ended(each)]
    return {
        "name": name,
        "active": sum(status.get("active", 0) > 0 for _, status in live),
        "ready": sum(
            status.get("ready", 0) + status.get("succeeded", 0) >= spec["parallelism"] for spec, status in live
        ),
        "suspended": sum(spec["suspend"] for spec, _ in live),
        "succeeded": sum(holds(each["status"], "Complete") for each in jobs),
        "failed": sum(holds(each["status"], "Failed") for each in jobs),
    }


def mark(status, type, reason, message, value="True"):
    conditions = {each["type"]: each for each in status.get("conditions", [])}
    if conditions.get(type, {}).get("status") != value:
        new = {"type": type, "status": value, "reason": reason, "message": message, "lastTransitionTime": now()}
        status["conditions"] = list((conditions | {type: new}).values())
