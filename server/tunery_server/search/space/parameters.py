"""Checks one parameter of a spec, apart from its `when`."""

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NoReturn

from tunery.errors import InvalidArgumentError, field_path
from tunery.v1 import spec_pb2
from tunery.values import canonical, decode, encode
from tunery_server.search.space.dimensions import Continuous, Dimension, Listed, Rounded, Stepped, ends
from tunery_server.search.space.normal import TruncatedNormal
from tunery_server.search.space.numeric import decimal, finite_number, quote, whole_number

MAX_NAME_LENGTH = 128
MAX_VALUES = 10_000

_RANGE_KEYS = ("min", "max", "step", "scale", "mean", "std", "quantum")
_TYPES = {
    spec_pb2.PARAMETER_TYPE_FLOAT: ("float", _RANGE_KEYS),
    spec_pb2.PARAMETER_TYPE_INT: ("int", _RANGE_KEYS),
    spec_pb2.PARAMETER_TYPE_DISCRETE: ("discrete", ("values",)),
    spec_pb2.PARAMETER_TYPE_CATEGORICAL: ("categorical", ("values",)),
}


def parameter_field(name: str, *parts: str | int) -> str:
    """A name of any length is cut, since an error has to fit in gRPC's trailers."""
    return field_path("parameters", *(part[:256] if isinstance(part, str) else part for part in (name, *parts)))


def read_parameter(name: str, spec: spec_pb2.Parameter) -> tuple[Dimension, spec_pb2.Parameter]:
    """Returns the parameter's values, and its normal form with no `when`."""
    _check_name(name)
    if spec.type not in _TYPES:
        raise InvalidArgumentError(
            "a parameter needs a type; choose from float, int, discrete, categorical", parameter_field(name, "type")
        )
    kind, keys = _TYPES[spec.type]
    for key in (descriptor.name for descriptor, _ in spec.ListFields()):
        if key not in ("type", "when", "when_any", "default", *keys):
            raise InvalidArgumentError(
                f"the type {kind} takes {', '.join(f'`{own}`' for own in keys)}; remove `{key}`, or change the type",
                parameter_field(name, key),
            )
    if keys == _RANGE_KEYS:
        dimension, normal_form = _read_range(name, spec, whole=kind == "int")
    else:
        dimension, normal_form = _read_list(name, spec, ordered=kind == "discrete")
    if spec.HasField("default"):
        field = parameter_field(name, "default")
        default = decode(encode(decode(spec.default, field), field))
        normal_form.default.CopyFrom(encode(dimension.admit(default, field)))
    return dimension, normal_form


def _check_name(name: str) -> None:
    if not 1 <= len(name) <= MAX_NAME_LENGTH:
        raise InvalidArgumentError(
            f"a parameter's name has 1 to {MAX_NAME_LENGTH} characters, not {len(name)}; rename it",
            parameter_field(name),
        )
    for character in name:
        if character in " =" or not character.isprintable():
            raise InvalidArgumentError(
                f"a parameter's name may hold no whitespace, `=` or control character; remove {character!r}",
                parameter_field(name),
            )


def _read_range(name: str, spec: spec_pb2.Parameter, whole: bool) -> tuple[Dimension, spec_pb2.Parameter]:
    def refuse(key: str, problem: str) -> NoReturn:
        raise InvalidArgumentError(problem, parameter_field(name, key))

    fields = {descriptor.name: value for descriptor, value in spec.ListFields()}
    moments = {key: finite_number(fields[key], parameter_field(name, key)) for key in ("mean", "std") if key in fields}
    given: dict[str, float] = {}
    for key in ("min", "max", "step", "quantum"):
        field = parameter_field(name, key)
        if key in fields and whole:
            given[key] = whole_number(decode(fields[key]), field, "give a whole one, or change the type to float")
        elif key in fields:
            given[key] = float(finite_number(decode(fields[key]), field))
        elif key in ("min", "max") and not moments:
            refuse(key, f"a range needs both `min` and `max`; add `{key}`")
    low, high = given.get("min", -math.inf), given.get("max", math.inf)
    scale = spec.scale or spec_pb2.SCALE_LINEAR
    log = scale == spec_pb2.SCALE_LOG
    if not log and scale != spec_pb2.SCALE_LINEAR:
        refuse("scale", "there is no such scale; choose from linear, log")
    if low > high:
        refuse("min", f"`min` ({low}) is above `max` ({high}); swap them")
    for key in ("min", "max"):
        if log and given.get(key, 1) <= 0:
            refuse(
                key,
                f"a log scale cannot reach 0, and `{key}` is {given[key]}; raise it above 0, or use `scale: linear`",
            )
    for key in ("step", "quantum"):
        if given.get(key, 1) <= 0:
            refuse(key, f"the {key} is {given[key]}; give one above 0, or none")
    if "step" in given and "quantum" in given:
        refuse("quantum", "`step` counts from `min`, and `quantum` rounds to its own multiples; remove one of them")
    if "step" in given and "min" not in given:
        refuse("step", "`step` counts from `min`; add that, or use `quantum`")
    if moments and (missing := {"mean", "std"} - moments.keys()):
        refuse(key := missing.pop(), f"a normal distribution needs both `mean` and `std`; add `{key}`")
    if moments and moments["std"] <= 0:
        refuse("std", f"`std` is {moments['std']}; give one above 0")

    normal_form = spec_pb2.Parameter(type=spec.type, scale=scale, mean=moments.get("mean"), std=moments.get("std"))
    for key, number in given.items():
        getattr(normal_form, key).CopyFrom(encode(number))
    if low < high and (moments or "quantum" in given):
        return _normal_or_quantised(name, given | moments, log, whole), normal_form
    step = given.get("step")
    _check_spacing(name, "step", None if whole else step, low, high)
    if whole or step is not None:
        return Stepped(decimal(low), decimal(high), decimal(step or 1), log, whole), normal_form
    if _is_tiny(low, high):
        stride = Fraction(math.ulp(max(abs(low), abs(high))))
        return Stepped(math.ceil(Fraction(low) / stride) * stride, Fraction(high), stride, log, whole), normal_form
    return Continuous(low, high, log), normal_form


def _normal_or_quantised(name: str, given: Mapping[str, float], log: bool, whole: bool) -> Dimension:
    """A range that is normally distributed, or has a quantum, or both."""
    default_low = 1 if whole and log and "quantum" not in given else -math.inf
    low, high = given.get("min", default_low), given.get("max", math.inf)
    key = "quantum" if "quantum" in given else "step"
    step = given.get(key, 1 if whole else None)
    origin, start, end = Fraction(0), float(low), float(high)
    if step and key == "step":
        origin = decimal(given.get("min", 0))
        if "max" in given:
            last = decimal(high) - (decimal(high) - origin) % decimal(step)
            high = int(last) if whole else float(last)
        # Each value owns half a step on either side, but a log scale cannot reach down to 0.
        start, end = max(low - step / 2, low / 2) if log else low - step / 2, high + step / 2
    if "mean" in given:
        axis: Continuous = TruncatedNormal(given["mean"], given["std"], (start, end), log, parameter_field(name))
    elif start < end:
        axis = Continuous(start, end, log)
    else:
        raise InvalidArgumentError("a float cannot tell these bounds apart; use `step`", parameter_field(name, key))
    if step is None:
        return axis
    rounded = Rounded(axis, origin, decimal(step), (low, high), whole)
    if whole and not all(-(2**63) <= each < 2**63 for each in ends(rounded)):
        raise InvalidArgumentError(
            "this spreads beyond 64 bits; lower `std`, or give both bounds", parameter_field(name)
        )
    _check_spacing(name, key, None if whole else step, axis.low, axis.high)
    return rounded


def _check_spacing(name: str, key: str, step: float | None, low: float, high: float) -> None:
    if step is not None and step < 2 * math.ulp(max(abs(low), abs(high))) and low < high:
        raise InvalidArgumentError(
            f"a float cannot tell steps of {step} apart between {low} and {high}; give a larger {key}, or none",
            parameter_field(name, key),
        )


def _is_tiny(low: float, high: float) -> bool:
    """So few floats lie between the bounds, mostly just one, that a study can use them up."""
    return high - low < 2**20 * math.ulp(max(abs(low), abs(high)))


def _read_list(name: str, spec: spec_pb2.Parameter, ordered: bool) -> tuple[Dimension, spec_pb2.Parameter]:
    if not spec.values:
        raise InvalidArgumentError("there are no values; list at least one", parameter_field(name, "values"))
    if len(spec.values) > MAX_VALUES:
        raise InvalidArgumentError(
            f"there are {len(spec.values):,} values and the limit is {MAX_VALUES:,}; list fewer, or use a range",
            parameter_field(name, "values"),
        )
    seen: dict[Any, Any] = {}
    for index, item in enumerate(spec.values):
        field = parameter_field(name, "values", index)
        value = decode(item, field)
        if not ordered:
            encode(value, field)  # Refuses NaN, which a client made from the proto can send.
        elif isinstance(value, bool) or not isinstance(value, int | float):
            raise InvalidArgumentError(
                f"{quote(value)} is not a number; give a number, or change the type to categorical", field
            )
        else:
            value = finite_number(value, field)
        key = value if ordered else canonical(value)
        if key in seen:
            raise InvalidArgumentError(f"{quote(value)} is listed twice; remove one", field)
        seen[key] = value
    values = sorted(seen.values()) if ordered else list(seen.values())
    return Listed(values, ordered), spec_pb2.Parameter(type=spec.type, values=map(encode, values))
