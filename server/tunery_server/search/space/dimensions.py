"""The values that one parameter can take: a range, a range in steps, a rounded range, or a list."""

import bisect
import copy
import math
import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from tunery.errors import InvalidArgumentError, hint
from tunery.values import canonical
from tunery_server.search.space.numeric import decimal, finite_number, quote, whole_number

# Bounds whose ratio is this near to 1 have logarithms too close to work with, and the two scales are alike there.
_NARROW = 1e-6


class Dimension(ABC):
    """Immutable. Its values are numbered from 0, in their own order."""

    count: int

    @abstractmethod
    def at(self, index: int) -> Any: ...

    @abstractmethod
    def admit(self, value: Any, field: str) -> Any:
        """The dimension's own form of a JSON value, or an error that says what it holds instead."""

    def sample(self, rng: random.Random) -> Any:
        return self.at(rng.randrange(self.count))

    @abstractmethod
    def sample_between(self, low: float, high: float, rng: random.Random) -> int | float | None:
        """As `sample`, of the values from `low` to `high`; None if there is none. Not for categories."""

    def density(self, value: float) -> float:
        """In proportion to how likely `sample` is to give the value."""
        return 1.0


class Range(Dimension):
    """Numbers, laid over the unit interval so that a uniform draw from it has their distribution."""

    @abstractmethod
    def to_unit(self, value: float) -> float:
        """Where the value lies on the dimension's scale, from 0 to 1."""

    @abstractmethod
    def from_unit(self, unit: float) -> int | float: ...

    def sample(self, rng: random.Random) -> Any:
        return self.from_unit(rng.random())


class Continuous(Range):
    """Every float between two different bounds. `count` and `at` lay a very fine lattice over them."""

    count = 2**53

    def __init__(self, low: float, high: float, log: bool) -> None:
        self.low, self.high = low, high
        self.log = log and high / low > 1 + _NARROW
        # Halved, so that the width of -1e308..1e308 is finite.
        self._start, self._end = (math.log(low), math.log(high)) if self.log else (low / 2, high / 2)

    def to_unit(self, value: float) -> float:
        on_scale = math.log(value) if self.log else value / 2
        return min(max((on_scale - self._start) / (self._end - self._start), 0.0), 1.0)

    def from_unit(self, unit: float) -> float:
        on_scale = min(self._start + unit * (self._end - self._start), self._end)
        return min(max(math.exp(on_scale) if self.log else on_scale * 2, self.low), self.high)

    def at(self, index: int) -> float:
        return self.from_unit(index / self.count)

    def sample_between(self, low: float, high: float, rng: random.Random) -> float | None:
        low, high = max(low, self.low), min(high, self.high)
        if low > high:
            return None
        return float(min(max(self.from_unit(rng.uniform(self.to_unit(low), self.to_unit(high))), low), high))

    def density(self, value: float) -> float:
        return 1 / value if self.log else 1.0

    def admit(self, value: Any, field: str) -> float:
        number = float(finite_number(value, field))
        if not self.low <= number <= self.high:
            raise InvalidArgumentError(f"{value} is out of range; give a value from {self.low} to {self.high}", field)
        return number


class Finite(Dimension):
    """A dimension whose every value has an index."""

    @abstractmethod
    def index_of(self, value: Any) -> int:
        """The inverse of `at`, for a value that `admit` returned."""


class Stepped(Finite, Range):
    """low, low + step, and so on up to high. Each is computed exactly and rounded once, so 3 * 0.1 is 0.3."""

    def __init__(self, low: Fraction, high: Fraction, step: Fraction, log: bool, whole: bool) -> None:
        self.count = (high - low) // step + 1
        self._low, self._step, self._whole = low, step, whole
        self._denominator = math.lcm(low.denominator, step.denominator)
        self._first, self._stride = int(low * self._denominator), int(step * self._denominator)
        self.log = log and (self.count - 1) * step / low > _NARROW
        self.offset = max(float(low / step), 1e-280) if self.log else 0.0
        """On a log scale, the lowest value counted in steps."""
        # Each value owns half a step on either side, but a log scale cannot reach down to 0.
        start = max(self.offset - 0.5, self.offset / 2) if self.log else -0.5
        self._axis = Continuous(start, self.offset + self.count - 0.5, self.log)

    def at(self, index: int) -> int | float:
        numerator = self._first + index * self._stride
        return numerator if self._whole else numerator / self._denominator

    def index_of(self, value: float) -> int:
        return self._clamp(round((Fraction(value) - self._low) / self._step))

    def to_unit(self, value: float) -> float:
        return self._axis.to_unit(self.offset + self.index_of(value))

    def from_unit(self, unit: float) -> int | float:
        return self.at(self._clamp(round(self._axis.from_unit(unit) - self.offset)))

    def sample(self, rng: random.Random) -> Any:
        return self.from_unit(rng.random()) if self.log else self.at(rng.randrange(self.count))

    def sample_between(self, low: float, high: float, rng: random.Random) -> int | float | None:
        start, step = self._first / self._denominator, self._stride / self._denominator
        first = math.ceil(min(max((low - start) / step, 0), self.count))
        last = math.floor(min(max((high - start) / step, -1), self.count - 1))
        if first > last:
            return None
        if not self.log:
            return self.at(rng.randint(first, last))
        drawn = self._axis.sample_between(self.offset + first - 0.5, self.offset + last + 0.5, rng) or 0.0
        return self.at(min(max(round(drawn - self.offset), first), last))

    def density(self, value: float) -> float:
        return 1 / value if self.log else 1.0

    def admit(self, value: Any, field: str) -> int | float:
        return _on_step(self, self._step, self._whole, value, field)

    def _clamp(self, index: int) -> int:
        return min(max(index, 0), self.count - 1)


class Rounded(Finite, Range):
    """A draw from the `axis`, rounded to `origin` plus a multiple of the quantum, and then into the `bounds`."""

    def __init__(
        self, axis: Continuous, origin: Fraction, quantum: Fraction, bounds: tuple[float, float], whole: bool
    ) -> None:
        self._axis, self._origin, self._quantum, self._whole = axis, origin, quantum, whole
        self._low, self._high = bounds
        self._first = self._multiple(max(axis.low, self._low))
        self.count = self._multiple(min(axis.high, self._high)) - self._first + 1

    def at(self, index: int) -> int | float:
        exact = self._origin + (self._first + index) * self._quantum
        return min(max(int(exact) if self._whole else float(exact), self._low), self._high)

    def index_of(self, value: float) -> int:
        return min(max(self._multiple(value) - self._first, 0), self.count - 1)

    def to_unit(self, value: float) -> float:
        """The middle of the interval that rounds to the value."""
        middle = self._origin + (self._first + self.index_of(value)) * self._quantum
        half = float(self._quantum) / 2
        below, above = float(middle) - half, float(middle) + half
        low, high = self._axis.low, self._axis.high
        return (self._axis.to_unit(min(max(below, low), high)) + self._axis.to_unit(min(max(above, low), high))) / 2

    def from_unit(self, unit: float) -> int | float:
        return self.at(self.index_of(self._axis.from_unit(unit)))

    def sample_between(self, low: float, high: float, rng: random.Random) -> int | float | None:
        least, most = ends(self)
        first, last = self.index_of(min(max(low, least), most)), self.index_of(min(max(high, least), most))
        first, last = first + (self.at(first) < low), last - (self.at(last) > high)
        if first > last:
            return None
        start = float(self._origin + (self._first + first - Fraction(1, 2)) * self._quantum)
        drawn = self._axis.sample_between(start, start + float((last - first + 1) * self._quantum), rng)
        return self.at(first if drawn is None else min(max(self.index_of(drawn), first), last))

    def density(self, value: float) -> float:
        return self._axis.density(max(value, self._axis.low))

    def admit(self, value: Any, field: str) -> int | float:
        return _on_step(self, self._quantum, self._whole, value, field)

    def _multiple(self, value: float) -> int:
        return round((decimal(value) - self._origin) / self._quantum)


def _on_step(dimension: Stepped | Rounded, step: Fraction, whole: bool, value: Any, field: str) -> int | float:
    number = whole_number(value, field) if whole else finite_number(value, field)
    nearest = dimension.at(dimension.index_of(number))
    rounding = 0 if whole else 1e-9 * float(step) + 4 * math.ulp(nearest)
    if abs(number - nearest) <= rounding:
        return nearest
    first, last = ends(dimension)
    if first < number < last:
        raise InvalidArgumentError(f"{value} lies between two steps; the nearest value is {nearest}", field)
    raise InvalidArgumentError(f"{value} is out of range; give a value from {first} to {last}", field)


class Listed(Finite):
    """Distinct values. Ordered ones are numbers, among which 16.0 means 16; the others match in type as well."""

    def __init__(self, values: Sequence[Any], ordered: bool) -> None:
        self.count = len(values)
        self.ordered = ordered
        self._values = tuple(values)
        self._indices = {self._key(value): index for index, value in enumerate(values)}

    def at(self, index: int) -> Any:
        value = self._values[index]
        return copy.deepcopy(value) if isinstance(value, list | dict) else value

    def index_of(self, value: Any) -> int:
        return self._indices[self._key(value)]

    def sample_between(self, low: float, high: float, rng: random.Random) -> int | float | None:
        first, end = bisect.bisect_left(self._values, low), bisect.bisect_right(self._values, high)
        return self._values[rng.randrange(first, end)] if first < end else None

    def admit(self, value: Any, field: str) -> Any:
        index = self._indices.get(self._key(finite_number(value, field) if self.ordered else value))
        if index is None:
            fix = hint(quote(value), map(quote, self._values))
            raise InvalidArgumentError(f"{quote(value)} is not one of the parameter's values; {fix}", field)
        return self.at(index)

    def _key(self, value: Any) -> Any:
        return value if self.ordered else canonical(value)


def is_category(dimension: Dimension) -> bool:
    """Whether its values have no order."""
    return isinstance(dimension, Listed) and not dimension.ordered


def ends(dimension: Dimension) -> tuple[float, float]:
    """The lowest and the highest value of a dimension that is no category."""
    if isinstance(dimension, Continuous):
        return dimension.low, dimension.high
    return dimension.at(0), dimension.at(dimension.count - 1)


def middle(dimension: Dimension) -> Any:
    """The value halfway along the dimension's own scale, or the first category."""
    if isinstance(dimension, Range):
        return dimension.from_unit(0.5)
    return dimension.at(0 if is_category(dimension) else (dimension.count - 1) // 2)


def nearest(dimension: Dimension, number: float) -> Any:
    """The value closest to the number, in a dimension that is no category."""
    if isinstance(dimension, Stepped | Rounded):
        return dimension.at(dimension.index_of(number))
    if isinstance(dimension, Listed):
        return min(map(dimension.at, range(dimension.count)), key=lambda listed: abs(listed - number))
    low, high = ends(dimension)
    return float(min(max(number, low), high))
