"""Katib's files: an Experiment, the older StudyJob, and the study config of its first releases."""

from collections.abc import Mapping
from typing import Any

from tunery.integrations.converted import Converted
from tunery.integrations.fields import Field
from tunery.integrations.katib import resources
from tunery.studyfile.yaml import Document

_KINDS = ("Experiment", "StudyJob")


def recognises(data: Mapping[Any, Any]) -> bool:
    return resources.holds(data, _is_resource) or ("parameterconfigs" in data and "apiVersion" not in data)


def convert(document: Document, folder: str) -> Converted:
    from tunery.integrations.katib import experiment, studyjob

    out = Converted()
    root = Field.top(document, out)
    if "parameterconfigs" in root.value and "apiVersion" not in root.value:
        studyjob.convert_config(root, folder)
        return out
    root = resources.only_one(root, _is_resource, "experiment")
    (experiment.convert if root["kind"].word(_KINDS) == "Experiment" else studyjob.convert)(root, folder)
    if root["status"].value:
        root["status"].warn("the trials that Katib has run are not carried over")
    return out


def _is_resource(data: object) -> bool:
    """Also one whose `kind` is mistyped, so that the error can say so."""
    if not (isinstance(data, Mapping) and str(data.get("apiVersion")).startswith("kubeflow.org/")):
        return False
    spec = data.get("spec")
    return data.get("kind") in _KINDS or (
        isinstance(spec, Mapping) and bool({"parameters", "parameterconfigs"} & set(spec))
    )
