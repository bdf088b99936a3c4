"""JSON values in Python, to and from the proto's `Value`."""

import json
import math
import numbers
from collections.abc import Mapping
from typing import Any

from google.protobuf.struct_pb2 import NULL_VALUE

from tunery.errors import InvalidArgumentError
from tunery.v1.value_pb2 import Value, ValueList, ValueMap

MAX_DEPTH = 16


def encode(value: object, field: str = "", depth: int = 0) -> Value:
    """Takes any JSON value, and NumPy's scalars. `field` is named in the error for anything else."""
    if depth > MAX_DEPTH:
        raise InvalidArgumentError(f"a value may be nested {MAX_DEPTH} levels deep at most", field)
    if value is None:
        return Value(null_value=NULL_VALUE)
    if isinstance(value, bool):
        return Value(bool_value=value)
    if isinstance(value, str):
        try:
            return Value(string_value=value)
        except ValueError:
            raise InvalidArgumentError(f"{value!r} is not valid Unicode", field) from None
    if isinstance(value, numbers.Integral):
        if not -(2**63) <= int(value) < 2**63:
            raise InvalidArgumentError("a whole number must fit in 64 bits; put a longer one in quotes", field)
        return Value(int_value=int(value))
    if isinstance(value, numbers.Real):
        if not math.isfinite(value):
            raise InvalidArgumentError(f"{value} is not a finite number; put it in quotes to pass it as text", field)
        return Value(float_value=float(value))
    if isinstance(value, list | tuple):
        return Value(list_value=ValueList(values=[encode(item, field, depth + 1) for item in value]))
    if isinstance(value, Mapping):
        return Value(map_value=ValueMap(values=encode_map(value, field, depth + 1)))
    if hasattr(value, "tolist"):
        return encode(value.tolist(), field, depth + 1)
    raise InvalidArgumentError(f"a {type(value).__name__} is not a JSON value", field)


def checked_text(text: str, field: str) -> str:
    """A command line can hold bytes that no proto string can."""
    if isinstance(text, str):
        encode(text, field)
    return text


def encode_map(values: Mapping[Any, object], field: str = "", depth: int = 0) -> dict[str, Value]:
    for key in values:
        if not isinstance(key, str):
            raise InvalidArgumentError(f"the key {key!r} must be text; put it in quotes", field)
    return {checked_text(key, field): encode(value, field, depth) for key, value in values.items()}


def decode(value: Value) -> Any:
    """A `Value` with nothing set is None."""
    match value.WhichOneof("kind"):
        case None | "null_value":
            return None
        case "list_value":
            return [decode(item) for item in value.list_value.values]
        case "map_value":
            return decode_map(value.map_value.values)
        case kind:
            return getattr(value, kind)


def decode_map(values: Mapping[str, Value]) -> dict[str, Any]:
    """Sorted by key, since a proto map's own order differs from one process to the next."""
    return {key: decode(values[key]) for key in sorted(values)}


def canonical(value: object) -> str:
    """JSON text that is equal exactly when two values are, types included; in Python, 1 == 1.0 == True."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def as_text(value: object) -> str:
    """A value as a program or a table sees it: a string as it is, anything else as JSON."""
    return value if isinstance(value, str) else canonical(value)
