"""Lengths of time as people write them: `90s`, `1h30m`, `1.5d`."""

import numbers
import re
import reprlib
from datetime import timedelta
from decimal import Decimal
from typing import TYPE_CHECKING

from tunery.errors import InvalidArgumentError

if TYPE_CHECKING:
    from google.protobuf.duration_pb2 import Duration

MAX_SECONDS = 36525 * 86400

_UNITS = {
    name: Decimal(seconds)
    for seconds, names in {
        "0.001": "ms msec millisecond milliseconds",
        "1": "s sec secs second seconds",
        "60": "m min mins minute minutes",
        "3600": "h hr hrs hour hours",
        "86400": "d day days",
        "604800": "w week weeks",
    }.items()
    for name in names.split()
}
_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?"
_PART = rf"({_NUMBER})\s*([a-z]+)\s*"


def parse_duration(value: object, field: str = "") -> float:
    """Seconds, from a number of seconds, text with units, or a timedelta. `field` is named in the error."""
    seconds = _seconds(value)
    if seconds is None or seconds != seconds:
        advice = "write seconds as a number, or use the units ms, s, m, h and d, as in 90s or 1h30m"
        if isinstance(value, str) and re.search(r"\d,\d", value):
            advice = "write its number with no comma, as in 1.5h or 1000s"
        raise InvalidArgumentError(f"{reprlib.repr(value)} is not a duration; {advice}", field)
    if seconds < 0:
        raise InvalidArgumentError("a duration cannot be negative", field)
    if seconds > MAX_SECONDS:
        raise InvalidArgumentError("a duration may be 100 years at most; leave it out for no limit", field)
    return float(seconds)


def format_duration(seconds: float, largest: str = "d") -> str:
    """Text that `parse_duration` reads back, to the nanosecond: `1h30m`, `0.5s`."""
    rest = round(Decimal(str(abs(seconds))), 9)
    text = ""
    for unit in "dhm"["dhm".index(largest) :]:
        count, rest = divmod(rest, _UNITS[unit])
        if count:
            text += f"{count}{unit}"
    if rest or not text:
        text += f"{rest.normalize():f}s"
    return f"-{text}" if seconds < 0 else text


def to_seconds(duration: "Duration") -> float:
    return duration.ToNanoseconds() / 10**9


def _seconds(value: object) -> float | None:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, str):
        return _from_text(value.strip().lower()) if len(value) <= 100 else None
    if hasattr(value, "dtype") and value.dtype.kind == "m":
        # NumPy's timedelta64 passes for a whole number, of whatever unit it has.
        return _from_text(str(value))
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return None


def _from_text(text: str) -> float | None:
    sign = -1 if text.startswith("-") else 1
    text = text.removeprefix("-")
    if re.fullmatch(_NUMBER, text):
        return sign * float(text)
    parts = re.findall(_PART, text)
    if not parts or re.sub(_PART, "", text) or any(unit not in _UNITS for _, unit in parts):
        return None
    return sign * float(sum(Decimal(number) * _UNITS[unit] for number, unit in parts))
