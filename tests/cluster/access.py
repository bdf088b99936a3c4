"""An admin's view of the test cluster, by another route than the workers' own."""

import json
import uuid

from kubernetes import client, config

from tests import rig

PATHS = {
    "jobs": "/apis/batch/v1",
    "roles": "/apis/rbac.authorization.k8s.io/v1",
    "rolebindings": "/apis/rbac.authorization.k8s.io/v1",
    "tfjobs": "/apis/kubeflow.org/v1",
    "pytorchjobs": "/apis/kubeflow.org/v1",
    "trainjobs": "/apis/trainer.kubeflow.org/v1alpha1",
    "trainingruntimes": "/apis/trainer.kubeflow.org/v1alpha1",
    "adaptdljobs": "/apis/adaptdl.petuum.com/v1",
}


class Cluster:
    """A new namespace, which is deleted at the end."""

    def __init__(self, kubeconfig, image):
        self.kubeconfig, self.image = kubeconfig, image
        self.namespace = f"tunery-test-{uuid.uuid4().hex[:8]}"
        self.configuration = client.Configuration()
        config.load_kube_config(kubeconfig, client_configuration=self.configuration)
        self.pool = client.rest.RESTClientObject(self.configuration).pool_manager

    def __enter__(self):
        self.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        rig.until(lambda: self.list("serviceaccounts"))
        return self

    def __exit__(self, *_):
        self.call("DELETE", f"/api/v1/namespaces/{self.namespace}")

    def call(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Content-Type": kind, **self.credentials()}
        reply = self.pool.request(method, self.configuration.host + path, json=body, headers=headers)
        assert reply.status < 300, reply.data
        return json.loads(reply.data)

    def credentials(self):
        return {auth["key"]: auth["value"] for auth in self.configuration.auth_settings().values()}

    def path(self, plural, name=""):
        return f"{PATHS.get(plural, '/api/v1')}/namespaces/{self.namespace}/{plural}/{name}".rstrip("/")

    def list(self, plural, selector=""):
        return self.call("GET", f"{self.path(plural)}?labelSelector={selector}")["items"]

    def create(self, plural, body):
        return self.call("POST", self.path(plural), body)

    def patch(self, plural, name, body):
        return self.call("PATCH", self.path(plural, name), body)

    def delete(self, plural, name):
        return self.call("DELETE", f"{self.path(plural, name)}?propagationPolicy=Background")
