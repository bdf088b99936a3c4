"""A trial's constraints, each of which holds at 0 or less. Optuna 4 stores a list of them, and Optuna 5 names each."""

from collections.abc import Mapping
from typing import Any

from optuna.trial import FrozenTrial

_LIST = "constraints"
_NAMED = "constraints:"


def constraints_of(trial: FrozenTrial) -> dict[str, float]:
    """Whichever release stored them. Those of a list are named by their positions, as Optuna 5 does."""
    stored = trial.system_attrs
    listed = {str(position): value for position, value in enumerate(stored.get(_LIST) or ())}
    return listed | {key.removeprefix(_NAMED): value for key, value in stored.items() if key.startswith(_NAMED)}


def as_system_attrs(constraints: Mapping[str, float]) -> dict[str, Any]:
    """In the form that the installed release reads."""
    if hasattr(FrozenTrial, "set_constraint"):
        return {_NAMED + name: value for name, value in constraints.items()}
    # Those that came from a list go back to their positions.
    names = sorted(constraints, key=lambda name: int(name) if name.isdecimal() else len(constraints))
    return {_LIST: [constraints[name] for name in names]} if names else {}
