"""What Kubeflow Trainer v2.3 adds to a JobSet whose runtime has an MPI policy."""

import subprocess
import tempfile
from pathlib import Path

from tests.cluster.operators.controller import named, owned_by, variables

RESERVED = {
    "OMPI_MCA_orte_default_hostfile",
    "OMPI_MCA_orte_keep_fqdn_hostnames",
    "OMPI_MCA_orte_set_default_slots",
    "OMPI_MCA_plm_rsh_args",
}


def node_count(job, policy):
    """Also a job of one node gets a Pod beside its launcher."""
    count = job["spec"].get("trainer", {}).get("numNodes")
    return 1 if count is None else max(count - 1, 1) if policy.get("runLauncherAsNode") else count


def inject(job, policy, name, pod_spec):
    """Into the replicated job of this name."""
    job_name, container = job["metadata"]["name"], named(pod_spec["containers"], "node")
    items = [
        {"key": "ssh-privatekey", "path": "id_rsa", "mode": 0o640},
        {"key": "ssh-publickey", "path": "authorized_keys", "mode": 0o644},
    ]
    mounts = {
        "mpi-ssh-auth": (policy["sshAuthMountPath"], {"secret": {"secretName": f"{job_name}-ssh", "items": items}})
    }
    if name == "launcher":
        mounts["mpi-hostfile"] = "/etc/mpi", {"configMap": {"name": f"{job_name}-mpi-hostfile"}}
        container["env"] = container.get("env", []) + variables(
            OMPI_MCA_orte_default_hostfile="/etc/mpi/hostfile",
            OMPI_MCA_orte_keep_fqdn_hostnames="true",
            OMPI_MCA_orte_set_default_slots=policy["numProcPerNode"],
            OMPI_MCA_plm_rsh_args="-o ConnectionAttempts=10",
        )
    for volume, (path, source) in mounts.items():
        pod_spec.setdefault("volumes", []).append({"name": volume, **source})
        container.setdefault("volumeMounts", []).append({"name": volume, "mountPath": path})


def objects(job, policy, batch_jobs):
    """The Secret and the ConfigMap that those volumes name, by plural."""
    name = job["metadata"]["name"]
    hosts = [
        f"{each['metadata']['name']}-{index}.{name} slots={policy['numProcPerNode']}\n"
        for each in batch_jobs
        if each["metadata"]["name"].endswith("-node-0") or policy.get("runLauncherAsNode")
        for index in range(each["spec"]["parallelism"])
    ]
    with tempfile.TemporaryDirectory() as folder:
        key = Path(folder, "key")
        subprocess.run(["ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", key], check=True)
        keys = {"ssh-privatekey": key.read_text(), "ssh-publickey": key.with_suffix(".pub").read_text()}
    return {
        "secrets": {"metadata": {"name": f"{name}-ssh", "ownerReferences": owned_by(job)}, "stringData": keys},
        "configmaps": {
            "metadata": {"name": f"{name}-mpi-hostfile", "ownerReferences": owned_by(job)},
            "data": {"hostfile": "".join(hosts)},
        },
    }
