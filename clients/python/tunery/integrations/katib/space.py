"""Katib's parameters, in which every number is text."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from tunery.errors import InvalidArgumentError
from tunery.integrations.fields import Field

ARCHITECTURE_SEARCH = "architecture search cannot be converted, as it has no ordinary search space"
MAX_GRID = 10_000

_TYPES = ("double", "int", "discrete", "categorical")
_DISTRIBUTIONS = ("uniform", "logUniform", "normal", "logNormal", "unknown")


def own_name(name: str) -> str:
    return re.sub(r"[\s=]", "_", name)


def read_parameters(parameters: Field, type_key: str, space_key: str) -> list[str]:
    """Adds them to the study, and returns their names in Katib."""
    space: dict[str, Any] = parameters.out.study.setdefault("parameters", {})
    names = []
    for item in parameters.becomes("parameters").required().items():
        name = item.only(f"name {type_key} {space_key}")["name"].required().text()
        if (own := own_name(name)) in space:
            raise item["name"].error(f"a parameter `{own}` is given twice; keep one")
        if own != name:
            item["name"].warn(f"renamed to `{own}`, as a name may hold no space or `=`")
        item.becomes("parameters", own)
        numbered = {str(number): kind for number, kind in enumerate(_TYPES, 1)}
        kind = numbered.get(item[type_key].text()) or item[type_key].word(_TYPES)
        feasible = item[space_key].required().only("min max step list distribution")
        space[own] = (_range if kind in ("double", "int") else _list)(feasible, own, kind)
        names.append(name)
    return names


def _range(feasible: Field, name: str, kind: str) -> dict[str, Any]:
    if feasible["list"].value:
        raise feasible["list"].error(f"the type {kind} takes `min` and `max`; a list is for discrete or categorical")
    read = Field.whole if kind == "int" else Field.number
    low, high = (read(feasible[key].becomes("parameters", name, key)) for key in ("min", "max"))
    parameter: dict[str, Any] = {"type": "int" if kind == "int" else "float", "min": low, "max": high}
    step = read(feasible["step"]) if feasible["step"].given else 0
    distribution = feasible["distribution"].word(_DISTRIBUTIONS, "uniform")
    is_log, is_normal = distribution.startswith("log"), distribution in ("normal", "logNormal") and low < high
    if is_log:
        if low <= 0:
            raise feasible["min"].error(f"{distribution} needs a `min` above 0")
        parameter["scale"] = "log"
    if is_normal:
        ends = (math.log(low), math.log(high)) if is_log else (low, high)
        parameter |= {"mean": _tidy(ends[0] / 2 + ends[1] / 2), "std": _tidy(ends[1] / 6 - ends[0] / 6)}
        feasible["distribution"].warn("cut off at `min` and `max`, which Katib's own draws may pass")
    if step and not (kind == "int" and step == 1):
        # Katib's hyperopt rounds these draws to multiples of the step, wherever `min` lies.
        key = "quantum" if is_normal or (is_log and Fraction(str(low)) % Fraction(str(step))) else "step"
        parameter[key] = step
        feasible["step"].becomes("parameters", name, key)
    return parameter


def _list(feasible: Field, name: str, kind: str) -> dict[str, Any]:
    for key in ("min", "max", "step"):
        if feasible[key].given:
            raise feasible[key].error(f"the type {kind} takes only a `list`")
    items = feasible["list"].becomes("parameters", name, "values").required().items()
    values: list[Any] = list(map(category, items))
    if kind == "discrete":
        try:
            values = [item.number() for item in items]
        except InvalidArgumentError:
            kind = "categorical"
            feasible["list"].warn("not all are numbers, so the parameter is categorical")
    return {"type": kind, "values": distinct(values, feasible["list"])}


def category(item: Field) -> str:
    """An unquoted `null` is still a category's name."""
    return item.text(item.document.typed(item.keys) or "")


def distinct(values: list[Any], listed: Field) -> list[Any]:
    if len(unique := list(dict.fromkeys(values))) < len(values):
        listed.warn("a value that is listed twice counts once")
    return unique


def thin_out(space: dict[str, Any], counts: Mapping[str, Field], default: Field | None) -> int:
    """The first `grid` was told how many points each parameter has. Returns the size of that grid."""
    for name, parameter in space.items():
        count = max(field.whole(), 1) if (field := counts.get(name, default)) else 1
        if field and count > MAX_GRID:
            raise field.error(f"a grid may have {MAX_GRID:,} points for a parameter at most")
        shares = [Fraction(index, max(count - 1, 1)) for index in range(count)]
        if "values" in parameter:
            listed = parameter["values"]
            values = [listed[int(share * (len(listed) - 1))] for share in shares if listed]
        else:
            low, high = Fraction(str(parameter["min"])), Fraction(str(parameter["max"]))
            exact = [low + share * (high - low) for share in shares]
            values = [math.floor(each) for each in exact] if parameter["type"] == "int" else _decimals(exact)
        kind = "categorical" if parameter["type"] == "categorical" else "discrete"
        space[name] = {"type": kind, "values": list(dict.fromkeys(values))}
    return math.prod(len(parameter["values"]) for parameter in space.values())


def _decimals(exact: list[Fraction]) -> list[float]:
    """With Katib's four decimals, unless those would move an end or merge two points."""
    rounded = [round(each, 4) for each in exact]
    is_kept = len(set(rounded)) == len(set(exact)) and (rounded[0], rounded[-1]) == (exact[0], exact[-1])
    return [_tidy(float(each)) for each in (rounded if is_kept else exact)]


def _tidy(number: float) -> float:
    return float(f"{number:.15g}")
