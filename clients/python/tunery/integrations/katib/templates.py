"""A trial template, as the study's `run` section and the settings of a worker that may run it."""

import re
from collections.abc import Iterator
from typing import Any

from tunery.errors import InvalidArgumentError
from tunery.integrations.fields import Field
from tunery.integrations.katib.conditions import has_condition, to_jmespath
from tunery.integrations.katib.placeholders import Placeholders

_BUILT_IN = {
    ("batch/v1", "Job"): ("kubernetes", "Complete"),
    ("v1", "Pod"): ("kubernetes", ""),
    ("kubeflow.org/v1", "TFJob"): ("tfjob", "Succeeded"),
    ("kubeflow.org/v1", "PyTorchJob"): ("pytorchjob", "Succeeded"),
    ("trainer.kubeflow.org/v1alpha1", "TrainJob"): ("trainjob", "Complete"),
    ("adaptdl.petuum.com/v1", "AdaptDLJob"): ("adaptdl", ""),
}
"""Each one's kind of worker, and the condition that Katib takes for its success by default."""
_KUBEFLOW_KINDS = ("TFJob", "PyTorchJob", "XGBoostJob", "MPIJob")
_MASTER = {"training.kubeflow.org/job-role": "master"}
_FIRST_NODE = {"jobset.sigs.k8s.io/replicatedjob-name": "node", "batch.kubernetes.io/job-completion-index": "0"}
_POD_LABELS = {
    "Workflow": "workflows.argoproj.io/workflow",
    "PipelineRun": "tekton.dev/pipelineRun",
    "TaskRun": "tekton.dev/taskRun",
    "SparkApplication": "sparkoperator.k8s.io/app-name",
}


def leave_out_run(template: Field, error: InvalidArgumentError) -> None:
    """The search is still of use where only its template is out of reach."""
    template.out.obstacle = error
    template.out.warnings.append(f"the study has no `run` section: {error}")


def add_run(template: Field, manifest: dict[str, Any], placeholders: Placeholders, namespace: Field) -> None:
    """`template` is the section that says how to follow the object."""
    out, name = template.becomes("run").out, manifest["kind"]
    worker, success = _BUILT_IN.get((manifest["apiVersion"], name), ("", ""))
    is_kubeflows = name in _KUBEFLOW_KINDS
    rules: dict[str, Any] = {}
    for key, condition in ("success", success or "Succeeded"), ("failure", "Failed"):
        given = template[f"{key}Condition"].becomes("run", "template", key)
        default = has_condition(condition)
        if not (worker or is_kubeflows):
            given.required()
        if not worker or given.text(default).replace(" ", "") != default:
            rules[key] = to_jmespath(given, default)
    if not worker and name in _POD_LABELS:
        rules["pod_label"] = _POD_LABELS[name]
    given = template["primaryPodLabels"].becomes("run", "template", "primary_labels")
    labels = {key: given[key].text() for key in given.mapping()} or (_MASTER if is_kubeflows else {})
    if worker and (replica := _replica(labels)) is not None:
        if replica:
            out.study.setdefault("metrics", {})["replica"] = replica
            given.becomes("metrics", "replica")
    elif labels:
        rules["primary_labels"] = labels
    if container := template["primaryContainerName"].becomes("run", "template", "container").text():
        rules["container"] = container
    settings = run_on(worker or "kubernetes", manifest, rules, namespace)
    if template["retain"].value:
        settings["keep_jobs"] = "all"
        template["retain"].warn("is the worker's setting `keep_jobs: all`; logs are kept without it")
    if unused := [each for each in placeholders.names if each not in placeholders.used]:
        template.warn(f"the template never uses {', '.join(f'`{each}`' for each in unused)}")


def run_on(worker: str, manifest: dict[str, Any], rules: dict[str, Any], namespace: Field) -> dict[str, Any]:
    """Has the study run the object on a worker of that kind, and returns the worker's settings."""
    out = namespace.out
    out.study["run"] = {"workers": [worker], "directory": "none", "template": rules | {"inline": manifest}}
    out.workers[worker] = settings = worker_settings(worker, namespace)
    if allow := _needs(manifest):
        settings["allow"] = allow
    return settings


def worker_settings(kind: str, namespace: Field) -> dict[str, Any]:
    """A namespace in the study itself would be refused by any worker that is not allowed there."""
    if not namespace.given:
        return {"kind": kind}
    namespace.warn(f"jobs run in the worker's namespace; for this one, give the worker `namespace: {namespace.text()}`")
    return {"kind": kind, "namespace": namespace.text()}


def pod_specs(tree: Any) -> Iterator[dict[str, Any]]:
    for key, value in _entries(tree):
        if key == "spec" and isinstance(value, dict) and isinstance(value.get("containers"), list):
            yield value


def short_labels(labels: dict[str, str]) -> dict[str, str]:
    """Kubeflow's operators have spelled their labels with several prefixes."""
    return {re.sub(r"^(training\.kubeflow\.org/|tf-|pytorch-)", "", key): value for key, value in labels.items()}


def _replica(labels: dict[str, str]) -> str | None:
    """The replica that Kubeflow's labels pick: "" for the primary, and None if they say something else."""
    short = short_labels(labels)
    if short in ({}, {"job-role": "master"}, _FIRST_NODE):
        return ""
    if "replica-type" in short and short.keys() <= {"replica-type", "replica-index"}:
        return f"{short['replica-type'].lower()}-{short.get('replica-index', 0)}"
    return None


def _needs(manifest: dict[str, Any]) -> dict[str, list[str]]:
    """What a worker must `allow`. Privileges and host paths are not offered for pasting; its refusal names them."""
    needs: dict[str, list[Any]] = {"kinds": [], "service_accounts": [], "secrets": []}
    if (manifest["apiVersion"], manifest["kind"]) not in _BUILT_IN:
        needs["kinds"].append(f"{manifest['kind']}.{manifest['apiVersion'].rpartition('/')[0]}".rstrip("."))
    for key, value in _entries(manifest):
        if key in ("serviceAccount", "serviceAccountName") and value != "default":
            needs["service_accounts"].append(value)
        elif key == "secretName":
            needs["secrets"].append(value)
        elif key in ("secret", "secretRef", "secretKeyRef", "imagePullSecrets"):
            needs["secrets"] += [name for inner, name in _entries(value) if inner == "name"]
    named = {key: sorted({name for name in names if name and isinstance(name, str)}) for key, names in needs.items()}
    return {key: names for key, names in named.items() if names}


def _entries(tree: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(tree, dict):
        yield from tree.items()
    if isinstance(tree, dict | list):
        for each in tree.values() if isinstance(tree, dict) else tree:
            yield from _entries(each)
