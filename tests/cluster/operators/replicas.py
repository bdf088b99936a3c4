"""What TFJob and PyTorchJob share in Kubeflow's training operator v1.9.4."""

import copy
import re
from collections import Counter

from tests.cluster.operators.api import Refused, now, seconds_since
from tests.cluster.operators.controller import RETRY_SECONDS, Controller, exit_codes, holds, named, owned_by, phase

PREFIX = "training.kubeflow.org/"
OPERATOR = "kubeflow.org/training-operator"


class ReplicatedJobs(Controller):
    """A subclass gives these attributes, `inject` and `judge`."""

    name_label = PREFIX + "job-name"
    field = container = port_name = default_port = default_restart = None

    def inject(self, job, roles, role, index, pod_spec):
        """Tells a new Pod where the others are."""
        raise NotImplementedError

    def judge(self, job, roles, pods, status):
        """Sets the conditions that follow from `replicaStatuses`."""
        raise NotImplementedError

    def objections(self, job):
        if not re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", job["metadata"]["name"]):
            yield "its name is not a DNS-1035 label"
        spec = job.get("spec", {})
        if spec.get("runPolicy", {}).get("managedBy", OPERATOR) not in (OPERATOR, "kueue.x-k8s.io/multikueue"):
            yield "managedBy names an unknown controller"
        if self.field not in spec:
            yield f"it has no {self.field}"
        for role, replica in spec.get(self.field, {}).items():
            containers = replica.get("template", {}).get("spec", {}).get("containers", [])
            if not named(containers, self.container):
                yield f"{role} has no container named {self.container}"
            if not all(container.get("image") for container in containers):
                yield f"a container of {role} has no image"

    def roles(self, job):
        """The replica specs with their defaults, which the operator never stores."""
        roles = {}
        for role, replica in copy.deepcopy(job["spec"][self.field]).items():
            ports = named(replica["template"]["spec"]["containers"], self.container).setdefault("ports", [])
            if not named(ports, self.port_name):
                ports.append({"name": self.port_name, "containerPort": self.default_port})
            defaults = {"replicas": 1, "restartPolicy": self.default_restart}
            extra = {"ports": ports, "port": named(ports, self.port_name)["containerPort"]}
            roles["PS" if role.upper() == "PS" else role.capitalize()] = defaults | replica | extra
        return roles

    def reconcile(self, job, children):
        name, policy, roles = job["metadata"]["name"], job["spec"].get("runPolicy", {}), self.roles(job)
        if policy.get("managedBy", OPERATOR) != OPERATOR:
            return
        pods = {pod["metadata"]["name"]: pod for pod in children}
        status = {"conditions": [], "replicaStatuses": {}} | copy.deepcopy(job.get("status", {}))
        self.mark(status, "Created", f"{self.kind} {name} is created.")
        if holds(status, "Succeeded", "Failed"):
            if self._tidy(job, policy, children, status):
                return
        elif policy.get("suspend"):
            self._remove(children)
            for counts in status["replicaStatuses"].values():
                counts.pop("active", None)
            if holds(status, "Running"):
                self.mark(status, "Running", f"{self.kind} {name} is suspended.", "False", "Suspended")
            self.mark(status, "Suspended", f"{self.kind} {name} is suspended.")
        else:
            if holds(status, "Suspended"):
                self.mark(status, "Suspended", f"{self.kind} {name} is resumed.", "False", "Resumed")
                status["startTime"] = now()
            services = {each["metadata"]["name"] for each in self.api.list("services", f"{self.name_label}={name}")}
            if excess := self._excess(name, policy, pods, status):
                self.end(status, "Failed", f"Job {name} has failed because it {excess}")
                self._tidy(job, policy, children, status)
            elif all(self._keep_up(job, roles, role, pods, services, status) for role in roles):
                status.setdefault("startTime", now())
                self.judge(job, roles, pods, status)
            else:
                # After a refusal the operator writes no status at all, not even Created.
                self.enqueue(name, RETRY_SECONDS)
                return
        self.api.replace_status(self.plural, job, status)

    def mark(self, status, type, message, value="True", reason=None):
        new = {"type": type, "status": value, "reason": self.kind + (reason or type)}
        if holds(status, "Failed") or any(new.items() <= old.items() for old in status["conditions"]):
            return
        replaced = {"Running", "Restarting"} if type in ("Running", "Restarting") else {type}
        kept = [old for old in status["conditions"] if old["type"] not in replaced]
        if type in ("Succeeded", "Failed"):
            kept = [{**old, "status": "False"} if old["type"] == "Running" else old for old in kept]
        status["conditions"] = [*kept, new | {"message": message, "lastUpdateTime": now(), "lastTransitionTime": now()}]

    def end(self, status, type, message):
        status.setdefault("completionTime", now())
        self.mark(status, type, message)

    def _tidy(self, job, policy, pods, status):
        """Cleans up after an ended job, and returns whether the job itself went."""
        doomed = {"All": pods, "Running": [pod for pod in pods if phase(pod) in ("Pending", "Running")]}
        self._remove(doomed.get(policy.get("cleanPodPolicy"), []))
        if holds(status, "Succeeded"):
            for counts in status["replicaStatuses"].values():
                if active := counts.pop("active", 0):
                    counts["succeeded"] = counts.get("succeeded", 0) + active
        if "ttlSecondsAfterFinished" in policy and "completionTime" in status:
            left = policy["ttlSecondsAfterFinished"] - seconds_since(status["completionTime"])
            if left <= 0:
                self.api.delete(self.plural, [job])
                return True
            self.enqueue(job["metadata"]["name"], left)
        return False

    def _remove(self, pods):
        self.api.delete("pods", pods)
        self.api.delete("services", pods)  # Each has its Pod's name.

    def _excess(self, name, policy, pods, status):
        if (limit := policy.get("backoffLimit")) is not None:
            # Only a running Pod's restarts count, so a Pod that is made anew starts again from none.
            restarts = sum(
                container["restartCount"]
                for pod in pods.values()
                if phase(pod) == "Running" and pod["spec"]["restartPolicy"] != "Never"
                for key in ("initContainerStatuses", "containerStatuses")
                for container in pod["status"].get(key, [])
            )
            known = sum(counts.get("failed", 0) for counts in status["replicaStatuses"].values())
            failed = sum(phase(pod) == "Failed" for pod in pods.values())
            if restarts >= max(limit, 1) or (limit == 0 and failed > known):
                return "has reached the specified backoff limit"
        if "activeDeadlineSeconds" in policy and "startTime" in status:
            left = policy["activeDeadlineSeconds"] - seconds_since(status["startTime"])
            if left <= 0:
                return "was active longer than specified deadline"
            # The real operator sets no timer, and sees a passed deadline only when something else changes.
            self.enqueue(name, left)
        return None

    def _keep_up(self, job, roles, role, pods, services, status):
        """Makes, restarts and counts the Pods of one role. Returns whether the API server took them all."""
        name, restart, counts = job["metadata"]["name"], roles[role]["restartPolicy"], Counter()
        for index in range(roles[role]["replicas"]):
            pod = pods.get(replica_name(job, role, index))
            if not pod:
                if not self._start(job, roles, role, index):
                    return False
            elif phase(pod) == "Running":
                counts["failed" if "deletionTimestamp" in pod["metadata"] else "active"] += 1
            elif phase(pod) == "Succeeded":
                counts["succeeded"] += 1
            elif phase(pod) == "Failed":
                counts["failed"] += 1
                if restart == "ExitCode" and exit_codes(pod).get(self.container, 128) < 128:
                    # The operator sets no completionTime on this path.
                    self.mark(status, "Failed", f'job "{name}" is failing because "{role}" replica(s) failed.')
                elif restart != "Never":
                    self.api.delete("pods", [pod])
                    self.mark(status, "Restarting", f"job {name} is restarting because {role} replica(s) failed.")
        status["replicaStatuses"][role] = dict(counts)
        return all(
            replica_name(job, role, index) in services or self._expose(job, roles[role], role, index)
            for index in range(roles[role]["replicas"])
        )

    def _start(self, job, roles, role, index):
        replica, metadata = roles[role], self._metadata(job, role, index)
        given, spec = replica["template"].get("metadata", {}), copy.deepcopy(replica["template"]["spec"])
        if "restartPolicy" in spec:
            message = "Restart policy in pod template will be overwritten by restart policy in replica spec"
            self.warn(job, "SetPodTemplateRestartPolicy", message)
        spec["restartPolicy"] = replica["restartPolicy"].replace("ExitCode", "Never")
        self.inject(job, roles, role, index, spec)
        primary = {PREFIX + "job-role": "master"} if (role, index) == (leader(roles), 0) else {}
        labels = given.get("labels", {}) | metadata["labels"] | primary
        return self._create(job, "Pod", {"metadata": given | metadata | {"labels": labels}, "spec": spec})

    def _expose(self, job, replica, role, index):
        metadata = self._metadata(job, role, index)
        ports = [{"name": port.get("name", ""), "port": port["containerPort"]} for port in replica["ports"]]
        spec = {"clusterIP": "None", "selector": metadata["labels"], "ports": ports}
        return self._create(job, "Service", {"metadata": metadata, "spec": spec})

    def _metadata(self, job, role, index):
        labels = {
            self.name_label: job["metadata"]["name"],
            PREFIX + "operator-name": f"{self.kind.lower()}-controller",
            PREFIX + "replica-type": role.lower(),
            PREFIX + "replica-index": str(index),
        }
        return {"name": replica_name(job, role, index), "labels": labels, "ownerReferences": owned_by(job)}

    def _create(self, job, kind, body):
        try:
            self.api.create(f"{kind.lower()}s", body)
        except Refused as error:
            self.warn(job, f"FailedCreate{kind}", f"Error creating: {error}")
            return False
        return True


def leader(roles):
    return next((role for role in ("Chief", "Master") if role in roles), "Worker")


def replica_name(job, role, index):
    return f"{job['metadata']['name']}-{role.lower()}-{index}"
