"""An OptimizationJob of trainer.kubeflow.org/v1alpha1, with the defaults of its CRD."""

import re
from typing import Any

from tunery.integrations.katib.space import category, distinct
from tunery.integrations.kubeflow import trainjob
from tunery.integrations.kubeflow.fields import StrictField

_SPEC = "objectives searchAlgorithm parameters numTrials parallelTrials trainJobTemplate"
_COUNTS = {"numTrials": "max_trials", "parallelTrials": "parallel"}


def convert(root: StrictField) -> None:
    root.only("apiVersion kind metadata spec status")["kind"].word(["OptimizationJob"])
    if root["apiVersion"].required().text().strip() != trainjob.API_VERSION:
        raise root["apiVersion"].error(f"only an OptimizationJob of {trainjob.API_VERSION} can be carried over")
    study, metadata, spec = root.out.study, root["metadata"], root["spec"].required().only(_SPEC)
    generated = metadata["generateName"].text().rstrip("-")
    study["name"] = metadata["name"].becomes("name").text(generated) or metadata["name"].required().text()
    study["objectives"] = [_objective(item, index) for index, item in enumerate(_entries(spec["objectives"]))]
    study["parameters"] = _parameters(spec["parameters"])
    study["algorithm"] = _algorithm(spec["searchAlgorithm"].becomes("algorithm"))
    counts = {own: spec[key].becomes("budget", own) for key, own in _COUNTS.items()}
    study["budget"] = {own: count.whole() if count.given else 1 for own, count in counts.items()}
    if not spec["numTrials"].given:
        spec["numTrials"].warn("is not set, so the study has one trial, as in Kubeflow")
    trainjob.add_run(spec["trainJobTemplate"].required(), metadata["namespace"])
    if root["status"].value:
        root["status"].warn("the trials that Kubeflow has run are not carried over")
    for sibling in root.document.siblings:
        match sibling.data:
            case {"kind": str(kind), "metadata": {"name": str(name)}}:
                root.out.warnings.append(f"the file's {kind} `{name}` is not created; apply it with kubectl")


def _entries(listed: StrictField) -> list[StrictField]:
    if not (items := listed.becomes(listed.keys[-1]).required().items()):
        raise listed.error("this is empty, and Kubeflow requires an entry")
    return items


def _objective(given: StrictField, index: int) -> dict[str, str]:
    """Kubeflow compares the values that trials reported last, as a study does by default."""
    given.becomes("objectives", index).only("metric direction")
    direction = given["direction"].word(("Minimize", "Maximize"), "Minimize")
    return {"metric": given["metric"].required().text(), "goal": direction.lower()}


def _parameters(listed: StrictField) -> dict[str, dict[str, Any]]:
    space: dict[str, dict[str, Any]] = {}
    for item in _entries(listed):
        name = item.only("name searchSpace")["name"].required().text()
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise item["name"].error("it names a variable, so it may hold only letters, digits, `_`, `.` and `-`")
        if name in space:
            raise item["name"].error(f"a parameter `{name}` is given twice; keep one")
        kind, given = item.becomes("parameters", name)["searchSpace"].one_of("uniform logUniform categorical")
        space[name] = _choices(given, name) if kind == "categorical" else _range(given, name, kind == "logUniform")
    return space


def _range(given: StrictField, name: str, is_log: bool) -> dict[str, Any]:
    kind = given.only("min max type")["type"].word(("Float", "Int"), "Float").lower()
    read = StrictField.whole if kind == "int" else StrictField.number
    bounds = {key: read(given[key].becomes("parameters", name, key)) for key in ("min", "max")}
    if is_log and bounds["min"] <= 0:
        raise given["min"].error("logUniform needs a `min` above 0")
    return {"type": kind, **bounds} | ({"scale": "log"} if is_log else {})


def _choices(given: StrictField, name: str) -> dict[str, Any]:
    choices = given.only("choices")["choices"].becomes("parameters", name, "values").required()
    return {"type": "categorical", "values": distinct(list(map(category, choices.items())), choices)}


def _algorithm(given: StrictField) -> dict[str, Any]:
    if not given.given:
        return {"name": "random"}
    name, settings = given.one_of("random grid")
    seed = settings.only("seed" if name == "random" else "")["seed"].becomes("algorithm", "seed")
    return {"name": name} | ({"seed": seed.whole()} if seed.given else {})
