"""Finds a Kubernetes resource in a file: alone, or in the list that `kubectl get` prints."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from tunery.integrations.fields import Field

F = TypeVar("F", bound=Field)


def holds(data: Mapping[Any, Any], is_wanted: Callable[[object], bool]) -> bool:
    if isinstance(items := data.get("items"), list) and str(data.get("kind")).endswith("List"):
        return any(map(is_wanted, items))
    return is_wanted(data)


def only_one(top: F, is_wanted: Callable[[object], bool], noun: str) -> F:
    """For a file that `holds` one."""
    if is_wanted(top.value):
        return top
    first, *others = (item for item in top["items"].items() if is_wanted(item.value))
    if others:
        raise others[0].error(f"this is a second {noun}, and a file can hold one; give `kubectl get` a name")
    return first
