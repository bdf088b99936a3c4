"""An admin's view of the test cluster, by another route than the workers' own."""

import json
import os
import shutil
import subprocess
import uuid

from kubernetes import client, config

from tests import rig
from tunery_workers import Template
from tunery_workers.registry import load_kind

PATHS = {
    "jobs": "/apis/batch/v1",
    "roles": "/apis/rbac.authorization.k8s.io/v1",
    "rolebindings": "/apis/rbac.authorization.k8s.io/v1",
    "tfjobs": "/apis/kubeflow.org/v1",
    "pytorchjobs": "/apis/kubeflow.org/v1",
    "trainjobs": "/apis/trainer.kubeflow.org/v1alpha1",
    "trainingruntimes": "/apis/trainer.kubeflow.org/v1alpha1",
    "studyjobs": "/apis/tunery.dev/v1",
    "adaptdljobs": "/apis/adaptdl.petuum.com/v1",
}


def study(command=None, trials=1, budget=None, run=None, **sections):
    """For the worker of `client_of`."""
    run = {"workers": ["cluster"], **({"command": command} if command else {}), **(run or {})}
    return rig.spec(budget={"max_trials": trials, **(budget or {})}, run=run, **sections)


def job_template(pod=None, rules=None, **spec):
    """A Job whose first container takes the job's command."""
    spec["template"] = {"spec": {"containers": [{"name": "main"}], **(pod or {})}}
    return Template(manifest={"apiVersion": "batch/v1", "kind": "Job", "spec": spec}, **(rules or {}))


def gated(before="", after="echo loss=1"):
    """A script that waits for a file in its output folder."""
    return f'{before}\necho ready; until [ -e "$TUNERY_OUTPUT_DIR/gate" ]; do sleep 0.1; done\n{after}'


def folder_of(trial, volume):
    return volume[1] / rig.until(lambda: trial.refresh().outputs).split("/", 3)[3]


def first_trial(study, condition=lambda trial: "ready" in trial.logs()):
    return rig.until(lambda: next((each for each in study.list_trials()[:1] if condition(each)), None))


def maker(kind, settings):
    worker_type = load_kind(kind)
    return lambda context: worker_type(worker_type.settings_type(**settings), context)


class Cluster:
    """A new namespace, which is deleted at the end."""

    def __init__(self, kubeconfig, image):
        self.kubeconfig, self.image = kubeconfig, image
        self.namespace = f"tunery-test-{uuid.uuid4().hex[:8]}"
        self._volumes = []
        self.configuration = client.Configuration()
        config.load_kube_config(kubeconfig, client_configuration=self.configuration)
        self.pool = client.rest.RESTClientObject(self.configuration).pool_manager

    def __enter__(self):
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        rig.until(lambda: self.list("serviceaccounts"))
        # A token would cost each Pod a call, a watch and a mount.
        self.patch("serviceaccounts", "default", {"automountServiceAccountToken": False})
        return self

    def __exit__(self, *_):
        self.call("DELETE", f"/api/v1/namespaces/{self.namespace}")
        for name in self._volumes:
            self.call("DELETE", f"/api/v1/persistentvolumes/{name}")

    def settings(self, **more):
        """For a worker here."""
        own = {"kubeconfig": self.kubeconfig, "namespace": self.namespace, "image": self.image, "poll_interval": 0.1}
        return own | more

    def add_volume(self, folder):
        """Offers a folder of the node to a claim of the storage class that this returns."""
        self._volumes.append(name := f"{self.namespace}-{len(self._volumes)}")
        spec = {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteMany"],
            "storageClassName": name,
            "hostPath": {"path": str(folder), "type": "DirectoryOrCreate"},
        }
        self.call("POST", "/api/v1/persistentvolumes", {"metadata": {"name": name}, "spec": spec})
        rig.until(lambda: self.call("GET", f"/api/v1/persistentvolumes/{name}")["status"]["phase"] == "Available")
        return name

    def add_claim(self, folder):
        name = self.add_volume(folder)
        spec = {
            "accessModes": ["ReadWriteMany"],
            "storageClassName": name,
            "resources": {"requests": {"storage": "1Gi"}},
        }
        self.create("persistentvolumeclaims", {"metadata": {"name": name}, "spec": spec})
        rig.until(lambda: self.get("persistentvolumeclaims", name)["status"].get("phase") == "Bound")
        return name

    def write_kubeconfig(self, path, server=None, **user):
        """The admin's, but for another address or with other credentials."""
        own = self.configuration
        place = {"server": server} if server else {"server": own.host, "certificate-authority": own.ssl_ca_cert}
        context = {"cluster": "test", "user": "test", "namespace": self.namespace}
        content = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": context}],
            "clusters": [{"name": "test", "cluster": place}],
            "users": [{"name": "test", "user": user}],
        }
        path.write_text(json.dumps(content))
        return str(path)

    def token(self, account):
        return self.call("POST", self.path("serviceaccounts", account) + "/token", {"spec": {}})["status"]["token"]

    def pods_of(self, trial):
        """Those of its latest run, by name."""
        ending = f"-{trial.number}-{trial.refresh().run_number}"
        pods = [pod for pod in self.list("pods") if "deletionTimestamp" not in pod["metadata"]]
        ours = [pod for pod in pods if pod["metadata"]["labels"].get("tunery.dev/job", "").endswith(ending)]
        return sorted(pod["metadata"]["name"] for pod in ours if pod["status"]["phase"] == "Running")

    def kubectl(self, *arguments, code=0, text=None):
        program = os.environ.get("TUNERY_TEST_KUBECTL") or shutil.which("kubectl") or rig.missing("no kubectl on PATH")
        command = [program, "--kubeconfig", self.kubeconfig, "--cache-dir=", *map(str, arguments)]
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        assert code in (None, done.returncode), done.stdout + done.stderr
        return done.stdout + done.stderr

    def account(self, rules):
        """A service account that has these rights here."""
        name = f"account-{uuid.uuid4().hex[:6]}"
        self.create("serviceaccounts", {"metadata": {"name": name}})
        self.create("roles", {"metadata": {"name": name}, "rules": rules})
        binding = {"subjects": [{"kind": "ServiceAccount", "name": name}], "roleRef": {"kind": "Role", "name": name}}
        self.create("rolebindings", {"metadata": {"name": name}, **binding})
        return name

    def evict(self, pod):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        self.call("POST", self.path("pods", pod) + "/eviction", eviction)

    def leftovers(self, selector="tunery.dev/study"):
        kinds = ("jobs", "pods", "configmaps", "secrets", "persistentvolumeclaims")
        return [f"{kind}/{each['metadata']['name']}" for kind in kinds for each in self.list(kind, selector)]

    def call(self, method, path, body=None, harmless=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Content-Type": kind, **self.credentials()}
        reply = self.pool.request(method, self.configuration.host + path, json=body, headers=headers)
        if reply.status == harmless:
            return None
        assert reply.status < 300, reply.data
        return json.loads(reply.data)

    def credentials(self):
        return {auth["key"]: auth["value"] for auth in self.configuration.auth_settings().values()}

    def path(self, plural, name=""):
        return f"{PATHS.get(plural, '/api/v1')}/namespaces/{self.namespace}/{plural}/{name}".rstrip("/")

    def list(self, plural, selector=""):
        return self.call("GET", f"{self.path(plural)}?labelSelector={selector}")["items"]

    def get(self, plural, name):
        return self.call("GET", self.path(plural, name))

    def create(self, plural, body):
        return self.call("POST", self.path(plural), body)

    def patch(self, plural, name, body):
        return self.call("PATCH", self.path(plural, name), body)

    def delete(self, plural, name):
        return self.call("DELETE", f"{self.path(plural, name)}?propagationPolicy=Background")
