"""The metrics that a program has reported to its TrainJob's status, through Kubeflow Trainer's own server."""

import json
from contextlib import suppress

from tunery.program import MARKER, is_metric_name
from tunery_workers.kubernetes.client.api import KubernetesApi
from tunery_workers.kubernetes.objects.fields import dig, key_of
from tunery_workers.kubernetes.objects.labels import PREFIX
from tunery_workers.kubernetes.status.snapshot import JobSnapshot

ANNOTATION = PREFIX + "final-metrics"
"""With the value `status`, it asks for them. Transformers reports there unasked, and prints the same values."""


def is_wanted(snapshot: JobSnapshot) -> bool:
    return bool(dig(snapshot.body, "metadata", "annotations", ANNOTATION) == "status")


def as_report(api: KubernetesApi, snapshot: JobSnapshot) -> bytes:
    """The line that `tunery.report` would write. Empty if there are no metrics."""
    assert snapshot.body is not None
    # The watch on the TrainJob may be behind the one that saw its Pod end.
    body = api.find(snapshot.tracking.resource, *key_of(snapshot.body)) or snapshot.body
    metrics = {}
    for metric in dig(body, "status", "trainerStatus", "metrics") or ():
        # A value is any text.
        with suppress(ValueError):
            if is_metric_name(metric["name"]):
                metrics[metric["name"]] = float(metric["value"])
    return f"{MARKER}{json.dumps({'metrics': metrics})}\n".encode() if metrics else b""
