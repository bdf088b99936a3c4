"""AdaptDL's own controller and validating webhook, unchanged, in one Pod that serves the whole cluster."""

import base64
import subprocess
from pathlib import Path

from tests import rig

NAME = "tunery-test-adaptdl"
VERSION = "0.2.11"
PORT = 8443
GROUP = "adaptdl.petuum.com"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
RULES = [
    {"apiGroups": [GROUP], "resources": ["adaptdljobs", "adaptdljobs/status"], "verbs": ["*"]},
    {"apiGroups": [""], "resources": ["pods", "podtemplates"], "verbs": ["*"]},
    {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get", "list"]},
]
# AdaptDL's allocator places a job that is not preemptible only once a minute, at a cost of seconds of processor time,
# and would undo a test's rescale. This one gives each new job its fewest replicas.
ALLOCATOR = f"""
import asyncio
from kubernetes_asyncio import client, config, watch
from adaptdl_sched.utils import patch_job_status

async def allocate():
    jobs, (node,) = client.CustomObjectsApi(), (await client.CoreV1Api().list_node()).items
    async for event in watch.Watch().stream(jobs.list_cluster_custom_object, "{GROUP}", "v1", "adaptdljobs"):
        job = event["object"]
        if event["type"] == "ADDED" and not job.get("status", {{}}).keys() & {{"allocation", "group"}}:
            status = {{"allocation": [node.metadata.name] * max(1, job["spec"].get("minReplicas", 0))}}
            await patch_job_status(jobs, job["metadata"]["namespace"], job["metadata"]["name"], {{"status": status}})

config.load_incluster_config()
while True:
    asyncio.get_event_loop().run_until_complete(allocate())
"""


class AdaptDL:
    def __init__(self, cluster, prefix):
        """`prefix` is a Python environment that has `adaptdl-sched`."""
        self.python = f"{prefix}/bin/python"
        self.folders = ["/usr", prefix]
        self._cluster = cluster

    def start(self, scratch):
        """It stays, as the CRDs do. Several processes may call this at once."""
        self._create("/api/v1/namespaces")
        self._create(f"{RBAC}/clusterroles", rules=RULES)
        subjects = [{"kind": "ServiceAccount", "name": NAME, "namespace": NAME}]
        self._create(f"{RBAC}/clusterrolebindings", subjects=subjects, roleRef={"kind": "ClusterRole", "name": NAME})
        own = f"/api/v1/namespaces/{NAME}"
        self._create(f"{own}/serviceaccounts")
        certificate = self._create(f"{own}/secrets", data=_self_signed(scratch))["data"]["tls.crt"]
        # The controller does not survive being told that the API server's cache of a new kind is still filling.
        rig.until(lambda: self._cluster.call("GET", f"/apis/{GROUP}/v1/adaptdljobs?resourceVersion=0", harmless=429))
        self._create(f"{own}/pods", spec=self._pod_spec())
        rig.until(self._is_ready)
        webhooks = [_webhook(certificate)]
        self._create("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", webhooks=webhooks)
        rig.until(self._refuses_an_empty_template)

    def allocate(self, job_name, replicas):
        """Rescales a job. With no replicas it is preempted, and stays Pending until it gets some."""
        (node,) = self._cluster.call("GET", "/api/v1/nodes")["items"]
        status = {"allocation": [node["metadata"]["name"]] * replicas}
        self._cluster.patch("adaptdljobs", f"{job_name}/status", {"status": status})

    def _create(self, path, **body):
        """Returns the object, whichever process has made it."""
        made = self._cluster.call("POST", path, {"metadata": {"name": NAME}, **body}, harmless=409)
        return made or self._cluster.call("GET", f"{path}/{NAME}")

    def _is_ready(self):
        status = self._cluster.call("GET", f"/api/v1/namespaces/{NAME}/pods/{NAME}")["status"]
        return all(each["ready"] for each in status.get("containerStatuses", [{"ready": False}]))

    def _refuses_an_empty_template(self):
        job = {"apiVersion": f"{GROUP}/v1", "kind": "AdaptDLJob", "metadata": {"name": NAME}, "spec": {"template": {}}}
        return not self._cluster.call("POST", self._cluster.path("adaptdljobs") + "?dryRun=All", job, harmless=422)

    def _pod_spec(self):
        sources = {path: {"hostPath": {"path": path}} for path in self.folders} | {
            "/tls": {"secret": {"secretName": NAME}}
        }
        volumes = [{"name": f"volume-{index}", **source} for index, source in enumerate(sources.values())]
        mounts = [
            {"name": f"volume-{index}", "mountPath": path, "readOnly": True} for index, path in enumerate(sources)
        ]
        env = {"ADAPTDL_SUPERVISOR_URL": "http://adaptdl-supervisor.invalid:8080", "ADAPTDL_SCHED_VERSION": VERSION}

        def container(name, *arguments):
            return {
                "name": name,
                "image": self._cluster.image,
                "command": [self.python, *arguments],
                "env": [{"name": key, "value": value} for key, value in env.items()],
                "volumeMounts": mounts,
            }

        listen = f"--host=127.0.0.1 --port={PORT} --tls-crt=/tls/tls.crt --tls-key=/tls/tls.key".split()
        probe = {"tcpSocket": {"host": "127.0.0.1", "port": PORT}, "periodSeconds": 1, "failureThreshold": 60}
        containers = [
            container("controller", "-m", "adaptdl_sched"),
            container("allocator", "-c", ALLOCATOR),
            container("validator", "-m", "adaptdl_sched.validator", *listen) | {"startupProbe": probe},
        ]
        # With no kube-proxy, the API server reaches a webhook on the node's own loopback.
        return {"hostNetwork": True, "serviceAccountName": NAME, "containers": containers, "volumes": volumes}


def _self_signed(folder):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=validator"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout tls.key -out tls.crt"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return {name: base64.b64encode(Path(folder, name).read_bytes()).decode() for name in ("tls.crt", "tls.key")}


def _webhook(certificate):
    rule = {"operations": ["CREATE", "UPDATE"], "apiGroups": [GROUP], "apiVersions": ["v1"]}
    return {
        "name": f"validator.{GROUP}",
        "clientConfig": {"url": f"https://127.0.0.1:{PORT}/validate", "caBundle": certificate},
        "rules": [rule | {"resources": ["adaptdljobs"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
    }
