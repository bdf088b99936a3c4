"""Reads a ResourceQuota's refusal."""

import re

from kubernetes.utils import parse_quantity

from tunery_workers.kubernetes.findings import Obstacle

_REFUSAL = re.compile(r"exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: ([-\w./=,]+)")


def read(complaint: str) -> Obstacle | None:
    """A full quota is waited for. One that is smaller than the request never has room."""
    if not (match := _REFUSAL.search(complaint)):
        return None
    name, requested, used, limited = match.groups()
    limits = _amounts(limited)
    if any(
        parse_quantity(amount) > parse_quantity(limits.get(key, amount)) for key, amount in _amounts(requested).items()
    ):
        return Obstacle(
            f"over quota `{name}` even when it is empty: needs {requested}, and the limit is {limited}", True
        )
    return Obstacle(f"over quota `{name}`, waiting for room: needs {requested}, with {used} of {limited} in use")


def _amounts(text: str) -> dict[str, str]:
    return dict(re.findall(r"([^=,]+)=([^=,]+)", text))
