"""One parameter, as a study file writes it, to and from Optuna's distributions. Pure."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from tunery.analysis.domains import usual_range
from tunery.errors import InvalidArgumentError
from tunery.v1 import spec_pb2
from tunery.values import canonical, decode, encode

Parameter = dict[str, Any]

_MOST_LISTED = 64


def holds(parameter: Parameter, value: Any) -> bool:
    if parameter["type"] == "categorical":
        return canonical(value) in map(canonical, parameter["values"])
    if not is_number(value):
        return False
    if parameter["type"] == "discrete":
        return value in parameter["values"]
    return bool(parameter["min"] <= value <= parameter["max"]) and _is_on_step(parameter, value)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def values_of(parameter: Parameter, most: int) -> list[Any] | None:
    """All of a list's values, or those of a range that has at most `most`."""
    if "values" in parameter:
        return list(parameter["values"])
    count = _count(parameter)
    return [_at(parameter, index) for index in range(count)] if count and count <= most else None


def middle(parameter: Parameter) -> Any:
    """The middle of a range, on its scale, or the first value of a list."""
    if "values" in parameter:
        return parameter["values"][0]
    low, high = parameter["min"], parameter["max"]
    value = math.sqrt(low) * math.sqrt(high) if _is_log(parameter) else low / 2 + high / 2
    return snapped(parameter, min(max(value, low), high))


def snapped(parameter: Parameter, value: Any) -> Any:
    """The nearest step. Optuna's are binary: it has 0.30000000000000004 for 0.3."""
    if "values" in parameter or not (count := _count(parameter)):
        return value
    index = round((_exact(value) - _exact(parameter["min"])) / _step(parameter))
    return _at(parameter, min(max(index, 0), count - 1))


def plain(parameter: Parameter, values: Iterable[float] = ()) -> Parameter:
    """With no `mean`, `std` or `quantum`. Bounds that were left out hold the `values`. A quantum stays where it can."""
    own = {key: value for key, value in parameter.items() if key not in ("mean", "std", "quantum")}
    if own == parameter:
        return parameter
    message = spec_pb2.Parameter(
        type=spec_pb2.PARAMETER_TYPE_INT if own["type"] == "int" else spec_pb2.PARAMETER_TYPE_FLOAT,
        scale=spec_pb2.SCALE_LOG if _is_log(own) else spec_pb2.SCALE_LINEAR,
        mean=parameter.get("mean"),
        std=parameter.get("std"),
    )
    for key in parameter.keys() & {"min", "max", "quantum"}:
        getattr(message, key).CopyFrom(encode(parameter[key]))
    every = [*usual_range(message), *values]
    low, high = own.setdefault("min", min(every)), own.setdefault("max", max(every))
    if low <= 0:
        own["scale"] = "linear"
    if not (quantum := _exact(parameter.get("quantum", 0))):
        return own
    first, last = _exact(low) / quantum, _exact(high) / quantum
    if first.denominator == last.denominator == 1:
        return own | {"step": parameter["quantum"]}
    if last - first > _MOST_LISTED:
        return own
    multiples = [type(parameter["quantum"])(each * quantum) for each in range(round(first), round(last) + 1)]
    listed = {"type": "discrete", "values": [min(max(each, low), high) for each in multiples]}
    return listed | beside_values(own)


def beside_values(parameter: Parameter) -> Parameter:
    """The keys that do not say what values it can take."""
    return {key: parameter[key] for key in ("when", "default") if key in parameter}


def union(parameters: Sequence[Parameter], values: Iterable[Any]) -> Parameter:
    """The least parameter that holds all of these parameters and values. It has no `when` or `default`."""
    values, kinds = list(values), {parameter["type"] for parameter in parameters}
    if kinds & {"categorical", "discrete"}:
        every = [*(value for parameter in parameters for value in parameter.get("values", ())), *values]
        if "categorical" not in kinds:
            return {"type": "discrete", "values": sorted(set(every))}
        return {"type": "categorical", "values": list({canonical(value): value for value in every}.values())}
    number = int if kinds == {"int"} and all(value % 1 == 0 for value in values) else float
    ends = [parameter[key] for parameter in parameters for key in ("min", "max")]
    whole: Parameter = {"type": number.__name__, "min": number(min(ends + values)), "max": number(max(ends + values))}
    if any(map(_is_log, parameters)) and whole["min"] > 0:
        whole["scale"] = "log"
    # A range of one value is on any step.
    ranges = [parameter for parameter in parameters if parameter["min"] < parameter["max"]] or parameters
    if all(map(_step, ranges)):
        anchors = [parameter["min"] for parameter in parameters]
        strays = [value for value in values if not any(holds(parameter, value) for parameter in parameters)]
        steps = [_step(parameter) for parameter in ranges]
        step = _common(steps + [_exact(value) - _exact(whole["min"]) for value in anchors + strays])
        # A step that is far finer than any given is an accident of where the ranges start.
        if step != 1 if number is int else step * 100 >= min(steps):
            whole["step"] = number(step)
    return whole


def from_distribution(distribution: BaseDistribution) -> Parameter:
    if isinstance(distribution, CategoricalDistribution):
        return {"type": "categorical", "values": list(map(as_json, distribution.choices))}
    if not isinstance(distribution, FloatDistribution | IntDistribution):
        raise InvalidArgumentError(f"tunery has no parameter like Optuna's {type(distribution).__name__}")
    kind = "int" if isinstance(distribution, IntDistribution) else "float"
    parameter: Parameter = {"type": kind, "min": distribution.low, "max": distribution.high}
    parameter |= {"step": distribution.step} if distribution.step else {}
    return parameter | ({"scale": "log"} if distribution.log else {})


def as_json(value: Any) -> Any:
    """Text for what JSON cannot hold: NaN, or a class or another object in a study that is in memory."""
    try:
        return decode(encode(value))
    except InvalidArgumentError:
        return str(getattr(value, "__name__", None) or ascii(value))


def to_distribution(parameter: Parameter) -> BaseDistribution:
    if "values" in parameter:
        values = parameter["values"]
        return CategoricalDistribution(list(map(canonical, values)) if needs_text(parameter) else values)
    low, high = parameter["min"], parameter["max"]
    step = None if loses_step(parameter) else _step(parameter) or None
    high = snapped(parameter, high) if step else high
    if parameter["type"] == "int":
        # Optuna checks a value as a double, which may round it past a bound.
        low, high = min(low, int(float(low))), max(high, int(float(high)))
        return IntDistribution(low, high, log=_is_log(parameter), step=int(step or 1))
    return FloatDistribution(low, high, log=_is_log(parameter), step=step and float(step))


def needs_text(parameter: Parameter) -> bool:
    """Optuna's choices are scalars, and it finds them with `==`, to which 1, 1.0 and true are one."""
    values = parameter.get("values", ())
    return any(isinstance(value, list | dict) for value in values) or len(set(values)) < len(values)


def loses_step(parameter: Parameter) -> bool:
    """Optuna has no steps on a log scale, and its check of a step fails where a double's error comes near it."""
    if "step" not in parameter or (parameter["type"], parameter["step"]) == ("int", 1):
        return False
    size = max(abs(parameter["min"]), abs(parameter["max"]))
    return _is_log(parameter) or bool(size > (2**52 if parameter["type"] == "int" else 1e7 * parameter["step"]))


def _is_log(parameter: Parameter) -> bool:
    return parameter.get("scale") == "log"


def _exact(number: float) -> Fraction:
    """Through `repr`, 0.1 is a tenth."""
    return Fraction(repr(number))


def _step(parameter: Parameter) -> Fraction:
    return _exact(parameter.get("step", int(parameter["type"] == "int")))


def _count(parameter: Parameter) -> int | None:
    step = _step(parameter)
    return (_exact(parameter["max"]) - _exact(parameter["min"])) // step + 1 if step else None


def _at(parameter: Parameter, index: int) -> float:
    value = _exact(parameter["min"]) + index * _step(parameter)
    return int(value) if parameter["type"] == "int" else float(value)


def _is_on_step(parameter: Parameter, value: float) -> bool:
    error = 1e-8 * parameter.get("step", 0) + 4 * math.ulp(value) if parameter["type"] == "float" else 0
    return bool(abs(snapped(parameter, value) - value) <= error)


def _common(lengths: Sequence[Fraction]) -> Fraction:
    """Their greatest common divisor."""
    denominator = math.lcm(*(length.denominator for length in lengths))
    return Fraction(math.gcd(*(int(length * denominator) for length in lengths)), denominator)
