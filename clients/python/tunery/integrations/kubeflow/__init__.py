"""Kubeflow Trainer's OptimizationJob."""

from collections.abc import Mapping
from typing import Any


def recognises(data: Mapping[str, Any]) -> bool:
    return data.get("kind") == "OptimizationJob"
