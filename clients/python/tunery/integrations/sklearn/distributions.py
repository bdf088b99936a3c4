"""Reads one entry of `parameters`: a list, a distribution, or a parameter as a study file has it."""

import math
import numbers
from collections.abc import Collection, Mapping, Sequence, Set
from typing import Any

import numpy as np

from tunery.errors import InvalidArgumentError
from tunery.values import canonical, decode, encode

_MOST_VALUES = 10_000
"""The longest list that a study takes."""
_TAIL = 1e-3
"""The share of a distribution that is left out at each end. The search likes ends, but a draw never lands on one, and
users rely on that: `uniform(0, 4)` is common for a `C` that must be above 0."""
_DISCRETE_QUANTILES = 2000
_DRAWS = 1000
_LONGEST_LABEL = 200


class Distribution:
    """A parameter whose values the search and the estimator see alike."""

    def __init__(self, section: Mapping[str, Any]) -> None:
        self.section = section
        """What is searched, as in a study file."""
        self.stored_section = section
        """What a study that is kept says of it."""

    def value(self, searched: Any) -> Any:
        """For the estimator."""
        return searched

    def stored_value(self, searched: Any) -> Any:
        return searched


class Choices(Distribution):
    """A list of any objects. The search sees a JSON label for each, and the estimator gets the object itself."""

    def __init__(self, values: Collection[Any], section: Mapping[str, Any]) -> None:
        self._objects: dict[str, Any] = {}
        labels: list[Any] = []
        for value in values:
            label = _label(value)
            if canonical(label) in self._objects:
                if _is_same(value, self._objects[canonical(label)]):
                    continue
                label = f"{label} ({len(labels) + 1})"
            self._objects[canonical(label)] = value
            labels.append(label)
        default = {"default": _label(section["default"])} if "default" in section else {}
        super().__init__({**section, "values": labels, **default})

    def value(self, searched: Any) -> Any:
        return self._objects[canonical(searched)]


class Quantiles(Distribution):
    """A continuous distribution. The search sees a value's quantile, so it spaces its points as draws would lie."""

    def __init__(self, distribution: Any) -> None:
        super().__init__({"type": "float", "min": _TAIL, "max": 1 - _TAIL})
        self._distribution = distribution
        low, median, high = map(self.value, (_TAIL, 0.5, 1 - _TAIL))
        is_log = low > 0 and median < (math.sqrt(low * high) + (low + high) / 2) / 2
        self.stored_section = {"type": "float", "min": low, "max": high, "scale": "log" if is_log else "linear"}

    def value(self, searched: float) -> float:
        return float(self._distribution.ppf(searched))

    def stored_value(self, searched: float) -> float:
        return self.value(searched)


def read_distribution(given: Any, field: str, random_state: np.random.RandomState) -> Distribution:
    if isinstance(given, Mapping):
        has_objects = given.get("type") == "categorical" and _is_list(given.get("values"))
        return Choices(given["values"], given) if has_objects else Distribution(given)
    if hasattr(given, "rvs"):
        return _from_random_variable(given, field, random_state)
    if not _is_list(given):
        raise InvalidArgumentError(
            f"expected a list, a distribution, or a mapping such as {{'type': 'int', 'min': 1, 'max': 9}}, but found "
            f"{given!r} of type {type(given).__name__}; put a single value, or those of a set, in a list",
            field,
        )
    if isinstance(given, range) and given:
        low, high = sorted((given[0], given[-1]))
        return Distribution({"type": "int", "min": low, "max": high, "step": abs(given.step)})
    return _from_list(list(given))


def _from_random_variable(variable: Any, field: str, random_state: np.random.RandomState) -> Distribution:
    if not hasattr(variable, "ppf") or np.ndim(variable.ppf(0.5)):
        return _from_list([variable.rvs(random_state=random_state) for _ in range(_DRAWS)])
    if not np.isfinite(variable.ppf([_TAIL, 1 - _TAIL])).all():
        problem = "this distribution has no finite values; check its arguments, such as that `scale` is above 0"
        raise InvalidArgumentError(problem, field)
    if not hasattr(variable, "pmf"):
        return Quantiles(variable)
    # Many quantiles share one value here. As a list, no value is fitted twice.
    values = np.unique(variable.ppf((np.arange(_DISCRETE_QUANTILES) + 0.5) / _DISCRETE_QUANTILES))
    return _from_list([int(value) if value == int(value) else float(value) for value in values])


def _from_list(values: Sequence[Any]) -> Choices:
    # 1 and 1.0 mean different things for `max_features`, so a list with both has no order.
    is_ordered = all(map(_is_number, values)) and len(set(values)) == len({canonical(_label(each)) for each in values})
    if is_ordered:
        values = sorted(values)
    if len(values) > _MOST_VALUES:
        values = [values[index] for index in np.linspace(0, len(values) - 1, _MOST_VALUES, dtype=int)]
    return Choices(values, {"type": "discrete" if is_ordered else "categorical"})


def _is_list(given: Any) -> bool:
    return isinstance(given, Collection) and not isinstance(given, str | bytes | Set | Mapping)


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and abs(float(value)) < 2**63


def _label(value: Any) -> Any:
    try:
        return decode(encode(value))
    except (InvalidArgumentError, TypeError):
        return " ".join(str(getattr(value, "__name__", value)).split())[:_LONGEST_LABEL]


def _is_same(one: Any, other: Any) -> bool:
    """For two values that have one label. Two lambdas do, and yet differ."""
    is_plain = isinstance(one, str | numbers.Number | tuple | np.bool_)
    return one is other or (is_plain and repr(one) == repr(other)) or (_is_number(one) and one == other)
