from tests.cluster.operators.controller import named, variables
from tests.cluster.operators.replicas import PREFIX, ReplicatedJobs, leader, replica_name

# BusyBox's nslookup fails if any search domain does, so this asks for the full name.
WAIT_FOR_MASTER = """
trap 'exit 143' TERM
for try in $(seq 1000); do
  nslookup -type=a {host}.svc.cluster.local. >/dev/null && exit 0
  sleep 0.2
done
exit 1
"""


class PyTorchJobs(ReplicatedJobs):
    kind, plural, field = "PyTorchJob", "pytorchjobs", "pytorchReplicaSpecs"
    container, port_name, default_port, default_restart = "pytorch", "pytorchjob-port", 23456, "OnFailure"

    def objections(self, job):
        yield from super().objections(job)
        spec = job.get("spec", {})
        roles = spec.get(self.field, {})
        for role in sorted(roles.keys() - {"Master", "Worker"}):
            yield f"{role} is neither Master nor Worker"
        if "Master" in roles and roles["Master"].get("replicas") != 1:
            yield "Master does not say replicas: 1"
        if roles.get("Worker", {}).get("replicas", 1) < 1:
            yield "Worker has no replicas"
        if "elasticPolicy" in spec and "Worker" not in roles:
            yield "it has an elasticPolicy and no Worker"
        if "nprocPerNode" in spec and "nProcPerNode" in spec.get("elasticPolicy", {}):
            yield "it gives the processes for each node twice"

    def inject(self, job, roles, role, index, pod_spec):
        elastic, nodes = job["spec"].get("elasticPolicy"), sum(replica["replicas"] for replica in roles.values())
        processes = job["spec"].get("nprocPerNode", "auto")
        env = {"PYTHONUNBUFFERED": 1, "PET_NPROC_PER_NODE": processes, "PET_NNODES": nodes}
        if "Master" in roles:
            host, port, rank = replica_name(job, "Master", 0), roles["Master"]["port"], index + (role == "Worker")
            env |= {"MASTER_ADDR": host, "MASTER_PORT": port, "RANK": rank}
            env |= {"PET_MASTER_ADDR": host, "PET_MASTER_PORT": port, "PET_NODE_RANK": rank}
            env["WORLD_SIZE"] = nodes * (int(processes) if processes.isdigit() else 1)
            if role == "Worker":
                image = named(pod_spec["containers"], self.container)["image"]
                pod_spec.setdefault("initContainers", []).append(waiter(image, f"{host}.{self.api.namespace}"))
        if elastic is not None:
            env |= rendezvous(job, elastic, roles["Worker"])
        for container in pod_spec["containers"]:
            container.setdefault("env", []).extend(variables(**env))

    def judge(self, job, roles, pods, status):
        name = job["metadata"]["name"]
        for role, counts in status["replicaStatuses"].items():
            counts["selector"] = (
                f"{PREFIX}job-name={name},{PREFIX}operator-name=pytorchjob-controller,"
                f"{PREFIX}replica-type={role.lower()}"
            )
        subject = f"PyTorchJob {name}" if "Master" in roles else f"PyTorchJob {self.api.namespace}/{name}"
        for role, replica in roles.items():
            counts = status["replicaStatuses"][role]
            if role == leader(roles):
                enough = 1 if "elasticPolicy" in job["spec"] else replica["replicas"]
                if counts.get("succeeded", 0) >= enough:
                    self.end(status, "Succeeded", f"{subject} {'is ' * (role == 'Master')}successfully completed.")
                    if role == "Master":
                        return
                elif counts.get("active"):
                    self.mark(status, "Running", f"{subject} is running.")
            if failed := counts.get("failed"):
                cause = f"because {failed} {role} replica(s) failed."
                if replica["restartPolicy"] == "Never":
                    self.end(status, "Failed", f"PyTorchJob {name} is failed {cause}")
                else:
                    self.mark(status, "Restarting", f"PyTorchJob {name} is restarting {cause}")


def waiter(image, host):
    return {
        "name": "init-pytorch",
        "image": image,
        "imagePullPolicy": "IfNotPresent",
        "command": ["sh", "-c", WAIT_FOR_MASTER.format(host=host)],
        "resources": {"requests": {"cpu": "50m", "memory": "10Mi"}, "limits": {"cpu": "100m", "memory": "20Mi"}},
    }


def rendezvous(job, elastic, worker):
    least = elastic.get("minReplicas") or elastic.get("maxReplicas") or worker["replicas"]
    host, port = elastic.get("rdzvHost", replica_name(job, "Worker", 0)), elastic.get("rdzvPort", worker["port"])
    optional = {"PET_MAX_RESTARTS": "maxRestarts", "PET_NPROC_PER_NODE": "nProcPerNode", "PET_RDZV_ID": "rdzvId"}
    return {
        "PET_NNODES": f"{least}:{elastic.get('maxReplicas', least)}",
        "PET_RDZV_BACKEND": elastic.get("rdzvBackend", "c10d"),
        "PET_RDZV_ENDPOINT": f"{host}:{port}",
        **{variable: elastic[key] for variable, key in optional.items() if key in elastic},
    }
