"""Checks one parameter of a spec, apart from its `when`."""

import math
from fractions import Fraction
from typing import Any

from tunery.errors import InvalidArgumentError, field_path
from tunery.v1 import spec_pb2
from tunery.values import canonical, decode, encode
from tunery_server.search.dimensions import Continuous, Dimension, Listed, Stepped
from tunery_server.search.numeric import finite_number, quote, whole_number

MAX_NAME_LENGTH = 128
MAX_VALUES = 10_000

_RANGE_KEYS = ("min", "max", "step", "scale")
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
        if key not in ("type", "when", *keys):
            raise InvalidArgumentError(
                f"the type {kind} takes {', '.join(f'`{own}`' for own in keys)}; remove `{key}`, or change the type",
                parameter_field(name, key),
            )
    if keys == _RANGE_KEYS:
        return _read_range(name, spec, whole=kind == "int")
    return _read_list(name, spec, ordered=kind == "discrete")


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
    def read(key: str) -> float:
        field = parameter_field(name, key)
        if not spec.HasField(key):  # type: ignore[arg-type]
            raise InvalidArgumentError(f"a range needs both `min` and `max`; add `{key}`", field)
        value = decode(getattr(spec, key))
        if whole:
            return whole_number(value, field, "give a whole one, or change the type to float")
        return float(finite_number(value, field))

    low, high = read("min"), read("max")
    step = read("step") if spec.HasField("step") else None
    scale = spec.scale or spec_pb2.SCALE_LINEAR
    log = scale == spec_pb2.SCALE_LOG
    if not log and scale != spec_pb2.SCALE_LINEAR:
        raise InvalidArgumentError("there is no such scale; choose from linear, log", parameter_field(name, "scale"))
    if low > high:
        raise InvalidArgumentError(f"`min` ({low}) is above `max` ({high}); swap them", parameter_field(name, "min"))
    if log and low <= 0:
        raise InvalidArgumentError(
            f"a log scale cannot reach 0, and `min` is {low}; raise it above 0, or use `scale: linear`",
            parameter_field(name, "min"),
        )
    if step is not None and step <= 0:
        raise InvalidArgumentError(f"the step is {step}; give one above 0, or none", parameter_field(name, "step"))

    normal = spec_pb2.Parameter(
        type=spec.type, min=encode(low), max=encode(high), step=None if step is None else encode(step), scale=scale
    )
    spacing = math.ulp(max(abs(low), abs(high)))
    if not whole and step is not None and step < 2 * spacing and low < high:
        raise InvalidArgumentError(
            f"a float cannot tell steps of {step} apart between {low} and {high}; give a larger step, or none",
            parameter_field(name, "step"),
        )
    if whole or step is not None:
        # Through `repr`, 0.1 is the tenth that the user typed and not the float nearest to it.
        return Stepped(Fraction(repr(low)), Fraction(repr(high)), Fraction(repr(step or 1)), log, whole), normal
    if high - low < 2**20 * spacing:
        # So few floats lie between the bounds, mostly just one, that a study can use them up.
        stride = Fraction(spacing)
        return Stepped(math.ceil(Fraction(low) / stride) * stride, Fraction(high), stride, log, whole), normal
    return Continuous(low, high, log), normal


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
        value = decode(item)
        if not ordered:
            encode(value, field)  # Refuses NaN and deep nesting, which a client made from the proto can send.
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
