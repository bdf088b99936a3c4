"""Proposes a parameter for a script's option: a range around its default, which always holds that default."""

import ast
import math
from typing import Any

from tunery.analysis.parameter_kinds import Kind
from tunery_cli.user_scripts.argparse_options import ArgparseOption

Parameter = dict[str, Any]
"""As a study file has it."""

_TYPICAL: dict[Kind, float] = {
    Kind.SHRINKAGE: 0.1,
    Kind.WEIGHT_DECAY: 1e-4,
    Kind.PENALTY: 1.0,
    Kind.PROBABILITY: 0.2,
    Kind.FRACTION: 0.8,
    Kind.MOMENTUM: 0.9,
    Kind.BATCH_SIZE: 64,
    Kind.DEPTH: 6,
    Kind.LEAF_COUNT: 16,
    Kind.LEAF_SIZE: 8,
}
"""Stands in for the default of a usual option that has none."""

ANY_LEARNING_RATE: Parameter = {"type": "float", "min": 1e-5, "max": 0.1, "scale": "log"}
_LARGEST = 1e15


def propose(option: ArgparseOption, kind: Kind, *, is_usual: bool) -> Parameter | None:
    """None if nothing shows what values the option takes."""
    declared = getattr(option.keywords.get("type"), "id", "")
    default = _converted(option.literal("default"), declared)
    if option.has_bool_type:
        return _with_default({"type": "categorical", "values": [False, True]}, default)
    if "choices" in option.keywords:
        return _from_choices(option.literal("choices"), default)
    if declared == "str" or isinstance(option.keywords.get("type"), ast.Attribute | ast.Call):
        return None
    if isinstance(default, int | float) and not isinstance(default, bool) and abs(default) < _LARGEST:
        parameter = _around_int(default, kind) if isinstance(default, int) else _around_float(default, kind)
        return parameter and parameter | {"default": default}
    if default is not None or not is_usual:
        return None
    if kind is Kind.LEARNING_RATE:
        return ANY_LEARNING_RATE
    typical = _TYPICAL[kind]
    is_whole = declared == "int" or (declared != "float" and isinstance(typical, int))
    return _around_int(math.ceil(typical), kind) if is_whole else _around_float(typical, kind)


def _converted(default: object, declared: str) -> object:
    """As the script gets it: argparse puts a default that is text through `type`."""
    try:
        if declared == "float" and isinstance(default, str | int) and not isinstance(default, bool):
            return float(default)
        if declared == "int" and (isinstance(default, str) or (isinstance(default, float) and default.is_integer())):
            return int(default)
    except (ValueError, OverflowError):
        pass
    return default


def _from_choices(choices: object, default: object) -> Parameter | None:
    if isinstance(choices, range) and choices.step > 0 and choices[1:]:
        step = {"step": choices.step} if choices.step > 1 else {}
        parameter = {"type": "int", "min": choices[0], "max": choices[-1], **step}
        return parameter | ({"default": default} if type(default) is int and default in choices else {})
    if not isinstance(choices, list):
        return None
    # No command line can spell None.
    values = list(dict.fromkeys(each for each in choices if isinstance(each, str | int | float)))
    if len(values) < 2 or any(isinstance(each, float) and not math.isfinite(each) for each in values):
        return None
    are_numbers = all(type(each) in (int, float) for each in values)
    return _with_default({"type": "discrete" if are_numbers else "categorical", "values": values}, default)


def _with_default(listed: Parameter, default: object) -> Parameter:
    values = listed["values"]
    return listed | ({"default": values[values.index(default)]} if default in values else {})


def _around_int(default: int, kind: Kind) -> Parameter | None:
    if default == 0 and kind is Kind.PENALTY:
        return {"type": "int", "min": 0, "max": 10}
    if default <= 0:
        # It stands for "no limit", which is not the least of the values.
        limits = {Kind.DEPTH: [4, 6, 8, 12], Kind.LEAF_COUNT: [8, 32, 128]}.get(kind)
        return {"type": "categorical", "values": [default, *limits]} if limits else None
    if kind in (Kind.PROBABILITY, Kind.FRACTION) and default == 1:
        return None
    if kind in (Kind.BATCH_SIZE, Kind.WIDTH):
        # Doubling keeps a width divisible by the number of heads. A much larger batch may not fit in memory.
        smaller = [default // 4, default // 2] if kind is Kind.BATCH_SIZE else [default // 2]
        return {"type": "discrete", "values": sorted({*filter(None, smaller), default, 2 * default})}
    if kind in (Kind.LEAF_COUNT, Kind.LEAF_SIZE, Kind.PENALTY):
        least = min(default, 2) if kind is Kind.LEAF_COUNT else 1
        return {"type": "int", "min": max(default // 4, least), "max": max(4 * default, 10), "scale": "log"}
    return {"type": "int", "min": max(default // 2, 1), "max": max(2 * default, 4)}


def _around_float(default: float, kind: Kind) -> Parameter | None:
    if default < 0:
        return None
    if default == 0:
        return _from_zero(kind)
    if kind is Kind.PROBABILITY and default <= 1:
        # A dropout of 1 would leave nothing.
        return _floats(max(default - 0.3, 0), min(max(default + 0.3, 0.5), 0.9 if default < 0.9 else 1), default)
    if kind is Kind.FRACTION and default <= 1:
        low, high = (min(default - 0.2, 0.5), 1.0) if default >= 0.5 else (default / 4, min(4 * default, 1))
        return _floats(low, high, default)
    if kind in (Kind.MOMENTUM, Kind.OTHER) and 0.5 <= default < 1:
        gap = 1 - default
        return _floats(max(1 - 5 * gap, default / 2), 1 - gap / 10, default)
    if kind is Kind.MOMENTUM and default == 1:
        return _floats(0.5, 1, default)
    if kind is Kind.WEIGHT_DECAY:
        return _floats(default / 100, min(100 * default, max(3 * default, 0.3)), default, log=True)
    if kind is Kind.PENALTY:
        return _floats(default / 30, 30 * default, default, log=True)
    # What is below 1 may be a fraction or a rate, which must stay there.
    is_below_one = default < 1 or (kind is Kind.SHRINKAGE and default == 1)
    return _floats(default / 10, min(10 * default, 1 if is_below_one else math.inf), default, log=True)


def _from_zero(kind: Kind) -> Parameter | None:
    """A log scale cannot hold 0, so where the order of magnitude matters, the values are listed."""
    match kind:
        case Kind.WEIGHT_DECAY:
            return {"type": "discrete", "values": [0.0, 1e-5, 1e-4, 1e-3, 1e-2, 0.1]}
        case Kind.PENALTY:
            return {"type": "discrete", "values": [0.0, 1e-3, 1e-2, 0.1, 1.0, 10.0]}
        case Kind.PROBABILITY | Kind.FRACTION:
            return _floats(0, 0.5, 0)
        case Kind.MOMENTUM:
            return _floats(0, 0.99, 0)
    return None


def _floats(low: float, high: float, default: float, *, log: bool = False) -> Parameter:
    bounds = {"min": min(_rounded(low), default) or (default if log else 0), "max": max(_rounded(high), default)}
    return {"type": "float", **bounds} | ({"scale": "log"} if log else {})


def _rounded(bound: float) -> float:
    """To two digits; just below 1, two digits of what is missing."""
    if 0.9 < bound < 1:
        return round(1 - float(f"{1 - bound:.2g}"), 15)
    return float(f"{bound:.2g}")
