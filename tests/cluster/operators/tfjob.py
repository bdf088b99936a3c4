import json

from tests.cluster.operators.controller import named, phase, variables
from tests.cluster.operators.replicas import ReplicatedJobs, leader, replica_name


class TFJobs(ReplicatedJobs):
    kind, plural, field = "TFJob", "tfjobs", "tfReplicaSpecs"
    container, port_name, default_port, default_restart = "tensorflow", "tfjob-port", 2222, "Never"

    def objections(self, job):
        yield from super().objections(job)
        if {"Chief", "Master"} <= job.get("spec", {}).get(self.field, {}).keys():
            yield "it has both a Chief and a Master"

    def inject(self, job, roles, role, index, pod_spec):
        if sum(replica["replicas"] for replica in roles.values()) == 1:
            return
        cluster = {
            each.lower(): [
                f"{replica_name(job, each, number)}.{self.api.namespace}.svc:{replica['port']}"
                for number in range(replica["replicas"])
            ]
            for each, replica in sorted(roles.items())
        }
        config = {"cluster": cluster, "task": {"type": role.lower(), "index": index}, "environment": "cloud"}
        container = named(pod_spec["containers"], self.container)
        container.setdefault("env", []).extend(variables(TF_CONFIG=json.dumps(config, separators=(",", ":"))))

    def judge(self, job, roles, pods, status):
        subject = f"TFJob {self.api.namespace}/{job['metadata']['name']}"
        restarting = next((each for each in status["conditions"] if each["type"] == "Restarting"), None)
        # In this order, and nothing follows Failed: so a failed PS hides worker 0's success, but not a Chief's.
        for role in sorted(roles):
            counts = status["replicaStatuses"][role]
            if role == leader(roles):
                first = pods.get(replica_name(job, role, 0))
                one_is_enough = role == "Worker" and job["spec"].get("successPolicy") != "AllWorkers"
                if counts.get("succeeded", 0) == roles[role]["replicas"] or (
                    one_is_enough and first and phase(first) == "Succeeded"
                ):
                    self.end(status, "Succeeded", f"{subject} successfully completed.")
                elif counts.get("active"):
                    self.mark(status, "Running", f"{subject} is running.")
            if failed := counts.get("failed"):
                if restarting:
                    self.mark(status, "Restarting", restarting["message"])
                elif not (role == "Worker" and job["spec"].get("enableDynamicWorker")):
                    self.end(status, "Failed", f"{subject} has failed because {failed} {role} replica(s) failed.")
