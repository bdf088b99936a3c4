"""The API server in raw JSON, since the generated client's models cost more than the calls do."""

import contextlib
import json
import threading
from datetime import UTC, datetime

from kubernetes import client, config

GROUPS = {
    "clustertrainingruntimes": "/apis/trainer.kubeflow.org/v1alpha1",
    "customresourcedefinitions": "/apis/apiextensions.k8s.io/v1",
    "jobs": "/apis/batch/v1",
    "pytorchjobs": "/apis/kubeflow.org/v1",
    "tfjobs": "/apis/kubeflow.org/v1",
    "trainingruntimes": "/apis/trainer.kubeflow.org/v1alpha1",
    "trainjobs": "/apis/trainer.kubeflow.org/v1alpha1",
}
CLUSTER_WIDE = {"clustertrainingruntimes", "customresourcedefinitions"}
METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


def now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def seconds_since(timestamp):
    return (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()


class Refused(Exception):
    def __init__(self, reply):
        self.code, self.reason, self.headers, self.body = reply.status, reply.reason, reply.headers, reply.data.decode()
        super().__init__(json.loads(self.body).get("message") if self.body.startswith("{") else self.body)

    @property
    def passing(self):
        """Whether the cause is a race or a busy server, and not the request."""
        return self.code in (404, 409, 429) or self.code >= 500 or "NamespaceTerminating" in self.body


class Api:
    def __init__(self, kubeconfig, namespace=None):
        self.namespace, self.closed, self._watches = namespace, threading.Event(), set()
        self._configuration = client.Configuration()
        config.load_kube_config(str(kubeconfig), client_configuration=self._configuration)
        self._configuration.connection_pool_maxsize = 16
        self._pool = client.rest.RESTClientObject(self._configuration).pool_manager

    def close(self):
        self.closed.set()
        for reply in list(self._watches):
            with contextlib.suppress(OSError, RuntimeError, ValueError):  # It may have just ended.
                reply.shutdown()
        self._pool.clear()

    def get(self, plural, name):
        return self._call("GET", f"{plural}/{name}", harmless=404)

    def list(self, plural, selector=""):
        return self._call("GET", plural, query=f"labelSelector={selector}")["items"]

    def create(self, plural, body):
        """Leaves alone an object that exists."""
        return self._call("POST", plural, body, harmless=409)

    def patch(self, plural, name, body):
        return self._call("PATCH", f"{plural}/{name}", body)

    def replace_status(self, plural, item, status):
        if status != item.get("status", {}):
            self._call("PUT", f"{plural}/{item['metadata']['name']}/status", {**item, "status": status})

    def delete(self, plural, items, propagation="Background"):
        for item in items:
            if "deletionTimestamp" not in item["metadata"]:
                options = {"propagationPolicy": propagation}
                self._call("DELETE", f"{plural}/{item['metadata']['name']}", options, harmless=404)

    def watch(self, plural, selector=""):
        """Yields the metadata of every object, and then of each that changes, until the server or `close` ends it."""
        query = f"watch=1&resourceVersion=0&labelSelector={selector}"
        reply = self._send("GET", plural, None, query, METADATA_ONLY, preload_content=False)
        self._watches.add(reply)
        try:
            if reply.status != 200:
                raise Refused(reply)
            if not self.closed.is_set():
                for event in map(json.loads, reply):
                    if event["type"] != "ERROR":
                        yield event["object"]["metadata"]
        finally:
            self._watches.discard(reply)
            reply.close()

    def _call(self, method, resource, body=None, query="", harmless=None):
        reply = self._send(method, resource, body, query, "application/json", timeout=60)
        if reply.status == harmless:
            return None
        if reply.status >= 300:
            raise Refused(reply)
        return json.loads(reply.data)

    def _send(self, method, resource, body, query, accept, **options):
        plural = resource.partition("/")[0]
        scope = "" if plural in CLUSTER_WIDE else f"/namespaces/{self.namespace}"
        url = f"{self._configuration.host}{GROUPS.get(plural, '/api/v1')}{scope}/{resource}?{query}"
        headers = {
            "Accept": accept,
            "Content-Type": "application/merge-patch+json" if method == "PATCH" else "application/json",
            "User-Agent": "stand-in-operator",
            **{auth["key"]: auth["value"] for auth in self._configuration.auth_settings().values()},
        }
        return self._pool.request(method, url, json=body, headers=headers, retries=False, **options)
