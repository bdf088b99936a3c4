"""Kubeflow Trainer's OptimizationJob. It succeeds Katib's Experiment, and is read with that converter's parts."""

from collections.abc import Mapping
from typing import Any

from tunery.integrations.converted import Converted
from tunery.integrations.katib import resources
from tunery.studyfile.yaml import Document


def recognises(data: Mapping[str, Any]) -> bool:
    return resources.holds(data, _is_resource)


def convert(document: Document, folder: str) -> Converted:
    from tunery.integrations.kubeflow import optimization_job
    from tunery.integrations.kubeflow.fields import StrictField

    out = Converted()
    optimization_job.convert(resources.only_one(StrictField.top(document, out), _is_resource, "OptimizationJob"))
    return out


def _is_resource(data: object) -> bool:
    """Also one whose `kind` is mistyped, so that the error can say so."""
    match data:
        case {"kind": "OptimizationJob"} | {"spec": {"trainJobTemplate": _}}:
            return True
    return False
