"""Finds the containers of a trial's object that become the primary container of a primary Pod."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tunery.integrations.fields import Field
from tunery.integrations.katib.templates import short_labels

_MASTER_ROLES = ("master", "chief", "launcher", "worker")
"""The first of these that a Kubeflow job has gets the label `job-role: master`."""
_KUBEFLOW_CONTAINERS = ("tensorflow", "pytorch")


@dataclass(frozen=True)
class _Pod:
    labels: dict[str, str]
    """As far as the object shows them."""
    containers: list[tuple[Any, dict[str, Any]]]
    """Each with the name that it has in the Pod."""


def primary_containers(template: Field, manifest: dict[str, Any]) -> Iterator[dict[str, Any]]:
    given = template["primaryPodLabels"]
    wanted = short_labels({key: given[key].text() for key in given.mapping()})
    # Katib has no default labels for a template in a ConfigMap, so there every Pod is primary.
    if not wanted and not template["configMap"].value:
        wanted = {"job-role": "master"}
    pods = list(_pods(manifest.get("spec"), {}))
    for key, value in wanted.items():
        # A label that no Pod shows is one that an operator adds.
        if any(key in pod.labels for pod in pods):
            pods = [pod for pod in pods if pod.labels.get(key) == value]
    name = template["primaryContainerName"].text()
    for pod in pods:
        named = [each for own, each in pod.containers if own in ((name,) if name else _KUBEFLOW_CONTAINERS)]
        yield from named if named or name else (each for _, each in pod.containers[:1])


def _pods(tree: Any, labels: dict[str, str]) -> Iterator[_Pod]:
    for item in mappings_in(tree):
        yield from _pods(item, labels)
    if not isinstance(tree, dict):
        return
    match tree:
        case {"metadata": {"labels": dict(own)}}:
            labels = labels | short_labels(own)
    for key, value in tree.items():
        match key, value:
            case "containers", _:
                yield _Pod(labels, [(each.get("name"), each) for each in mappings_in(value)])
            case "container", dict():  # Argo
                yield _Pod(labels, [("main", value)])
            case "steps", [dict(), *_]:  # Tekton
                yield _Pod(labels, [(f"step-{each.get('name')}", each) for each in mappings_in(value)])
            case "trainer", dict():  # TrainJob
                yield _Pod(labels, [("node", value)])
            case "replicatedJobs", _:  # JobSet
                for job in mappings_in(value):
                    yield from _pods(job, labels | {"jobset.sigs.k8s.io/replicatedjob-name": str(job.get("name"))})
            case _, dict() if key.endswith("ReplicaSpecs"):  # Kubeflow's training operators
                roles = {role.lower(): replica for role, replica in value.items()}
                master = next((role for role in _MASTER_ROLES if role in roles), "")
                for role, replica in roles.items():
                    added = {"replica-type": role, "job-role": "master" if role == master else ""}
                    yield from _pods(replica, labels | added)
            case _:
                yield from _pods(value, labels)


def mappings_in(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
