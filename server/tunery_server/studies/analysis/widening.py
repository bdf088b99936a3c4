"""Proposes a wider range for a parameter. Pure."""

import math
import re
from collections.abc import Callable
from typing import Any

from tunery.analysis.parameter_kinds import Kind, kind_of
from tunery.errors import InvalidArgumentError
from tunery.studyfile.writer import to_dict
from tunery.v1.spec_pb2 import Parameter, StudySpec
from tunery.values import encode
from tunery_server.search.space.numeric import decimal
from tunery_server.search.space.parameters import read_parameter
from tunery_server.studies.analysis.flow_yaml import flow_yaml

_SHARES = (Kind.PROBABILITY, Kind.FRACTION, Kind.MOMENTUM)
_VARIABLE = re.compile(r"[a-z]_?\d*")
_MOST_FACTOR = 10
_MOST_WHOLE_FACTOR = 4
_MORE_VALUES = 2


def widened(name: str, parameter: Parameter, side: str) -> str:
    """A line of a study file, with a range that holds the old one. Empty where no program would take a value beyond."""
    form = _form(parameter)
    wider = Parameter()
    wider.CopyFrom(parameter)
    if "values" in form:
        if not (more := _more_values(name, form["values"], side)):
            return ""
        wider.values.extend(map(encode, more))
    elif side not in form or (bound := _bound(name, form, side)) == form[side]:
        return ""
    else:
        getattr(wider, side).CopyFrom(encode(bound))
    try:
        form |= _form(read_parameter(name, wider)[1])
    except InvalidArgumentError:
        return ""
    return f"{flow_yaml(name)}: {flow_yaml({key: value for key, value in form.items() if value != 'linear'})}"


def _form(parameter: Parameter) -> dict[str, Any]:
    form: dict[str, Any] = to_dict(StudySpec(parameters={"": parameter}))["parameters"][""]
    return form


def _bound(name: str, form: dict[str, Any], side: str) -> float:
    is_whole, is_log, old = form["type"] == "int", form["scale"] == "log", form[side]
    other = form.get("min" if side == "max" else "max", old * (1 / _MOST_FACTOR if side == "max" else _MOST_FACTOR))
    most = _MOST_WHOLE_FACTOR if is_whole else _MOST_FACTOR
    wanted = old * min(max(old / other, 1 / most), most) if is_log else 2 * old - other
    new = _possible(name, old, wanted, is_whole=is_whole, is_log=is_log)
    if step := form.get("step") or int(is_whole):
        # Steps count from `min`, so the old values stay only if it moves by whole steps.
        steps = math.trunc((decimal(new) - decimal(old)) / decimal(step))
        return (int if is_whole else float)(decimal(old) + steps * decimal(step))
    return new


def _more_values(name: str, values: list[float], side: str) -> list[float]:
    """They go on as the last ones do: by a factor, or by a difference."""
    first, second, last = values[-3:] if side == "max" else values[2::-1]
    is_whole = all(isinstance(value, int) for value in values)
    is_log = second * last > 0 and not math.isclose(last - second, second - first)
    following: Callable[[float], float] = (
        (lambda value: value * last / second) if is_log else (lambda value: value + last - second)
    )
    more = [last]
    for _ in range(_MORE_VALUES):
        new = _possible(name, more[-1], following(more[-1]), is_whole=is_whole, is_log=is_log)
        more.append(round(new) if is_whole else new)
    return sorted({*more} - {last})


def _possible(name: str, old: float, wanted: float, *, is_whole: bool, is_log: bool) -> float:
    """The value nearest to the wanted one that a parameter of this name is likely to take."""
    kind, _ = kind_of(name)
    if not is_whole:
        wanted = float(f"{wanted:.{2 + max(0, round(math.log10(abs(old / (wanted - old)) or 1)))}g}")
    if wanted > old:
        if kind not in _SHARES or old > 1 or is_whole:
            return wanted
        # A dropout or a momentum of 1 learns nothing.
        return min(wanted, 1 if kind is Kind.FRACTION else round(1 - (1 - old) / (10 if old >= 0.9 else 2), 12))
    # Next to no hyperparameter can be negative unless its range shows that. A function's argument can.
    if old < 0 or (old == 0 and kind is Kind.OTHER and _VARIABLE.fullmatch(name)):
        return wanted
    if is_whole:
        return max(wanted, min(old, 2 if kind is Kind.LEAF_COUNT else 1))
    can_be_zero = kind in (Kind.PROBABILITY, Kind.MOMENTUM, Kind.WEIGHT_DECAY) and not is_log
    return max(wanted, 0 if can_be_zero else float(f"{old / _MOST_FACTOR:.12g}")) if wanted <= 0 else wanted
