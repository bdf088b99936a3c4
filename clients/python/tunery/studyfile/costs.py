"""`budget.max_cost`: a time with its unit, or a bare number of what `cost_metric` counts."""

import math
import re

from tunery.errors import InvalidArgumentError
from tunery.studyfile import units
from tunery.studyfile.durations import MAX_SECONDS, format_duration, parse_duration
from tunery.values import brief

_FORMS = "write a time such as 200h, or a bare number together with `cost_metric`"


def parse_cost(value: object, field: str) -> float:
    """Seconds for a time, and otherwise the number itself."""
    if _is_number(value):
        return float(units.number(value, field))
    try:
        return parse_duration(value, field)
    except InvalidArgumentError as error:
        if "is not a duration" not in error.problem:
            raise
        no_comma = ", with no comma" if isinstance(value, str) and re.search(r"\d,\d", value) else ""
        raise InvalidArgumentError(f"{units.describe(value)} is not a cost; {_FORMS}{no_comma}", field) from None


def check_cost_unit(value: object, cost_metric: str, field: str) -> None:
    """The proto holds only a number, so a unit that does not fit would be lost."""
    if cost_metric and not _is_number(value):
        raise InvalidArgumentError(
            f"this is a time, but costs are in `{cost_metric:.80}`; write a bare number, or remove `cost_metric`",
            field,
        )
    if not cost_metric and _is_number(value):
        number = brief(units.number(value, field))
        raise InvalidArgumentError(
            f"{number} has no unit; for a time write {number}h or {number}s, and for anything else give "
            "`cost_metric` beside it, the metric in which a trial reports its cost",
            field,
        )


def format_cost(cost: float, cost_metric: str) -> float | str:
    """What `parse_cost` reads back. Machine time is counted in hours, not days."""
    is_time = not cost_metric and math.isfinite(cost) and abs(cost) <= MAX_SECONDS
    return format_duration(cost, largest="h") if is_time else cost


def _is_number(value: object) -> bool:
    # NumPy's timedelta64 passes for a whole number.
    if getattr(getattr(value, "dtype", None), "kind", "") == "m":
        return False
    try:
        units.number(value, "")
    except InvalidArgumentError:
        return False
    return True
