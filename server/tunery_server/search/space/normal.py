"""A normally distributed range. Algorithms see it through its CDF, which makes it uniform."""

import math
from statistics import NormalDist
from typing import Any

from tunery.errors import InvalidArgumentError
from tunery_server.search.space.dimensions import Continuous
from tunery_server.search.space.numeric import finite_number

_SEARCHED_STDS = 5
"""How many standard deviations a search goes from the likeliest value. A model tries the ends of every range."""

_MAX_STDS_TO_BOUNDS = 8
_FLAT = 1e-6
_STANDARD = NormalDist()


class TruncatedNormal(Continuous):
    """Cut off at the bounds. `low` and `high` stand in for infinite ones, though a value given by hand may lie beyond.

    Making one raises `InvalidArgumentError`, for `field`, where floats cannot hold the distribution.
    """

    def __init__(self, mean: float, std: float, bounds: tuple[float, float], log: bool, field: str) -> None:
        self._mean, self._std, self._bounds, self._is_log = mean, std, bounds, log
        below, above = map(self._z_score, bounds)
        if below > _MAX_STDS_TO_BOUNDS or above < -_MAX_STDS_TO_BOUNDS:
            fix = "on a log scale, `mean` and `std` are those of the natural logarithm" if log else "move them or it"
            raise InvalidArgumentError(
                f"the bounds lie over {_MAX_STDS_TO_BOUNDS} times `std` from `mean`; {fix}", field
            )
        start, end = max(below, min(above, 0) - _SEARCHED_STDS), min(above, max(below, 0) + _SEARCHED_STDS)
        near, far = self._value(start), self._value(end)
        low = near if math.isinf(below) else bounds[0]
        high = far if math.isinf(above) else bounds[1]
        if not math.isfinite(low / 2 + high / 2) or (log and low <= 0):
            raise InvalidArgumentError(
                "this spreads beyond what a float holds; lower `std`, or give both bounds", field
            )
        if far - near < 2**20 * math.ulp(far):
            raise InvalidArgumentError("this spreads over too few floats; raise `std`, or widen the bounds", field)
        super().__init__(low, high, log)
        self._is_flat = end - start < _FLAT
        # Probabilities keep their digits near 0 and not near 1, so the upper tail is mirrored.
        self._sign = -1 if start > 0 else 1
        self._first, self._last = self._cdf(start), self._cdf(end)

    def to_unit(self, value: float) -> float:
        if self._is_flat:
            return super().to_unit(value)
        return min(max((self._cdf(self._z_score(value)) - self._first) / (self._last - self._first), 0.0), 1.0)

    def from_unit(self, unit: float) -> float:
        if self._is_flat:
            return super().from_unit(unit)
        unit = min(max(unit, 0.0), 1.0)
        value = self._value(self._sign * _STANDARD.inv_cdf((1 - unit) * self._first + unit * self._last))
        return min(max(value, self.low), self.high) + 0.0

    def density(self, value: float) -> float:
        return math.exp(-(self._z_score(value) ** 2) / 2) / (value if self._is_log else 1)

    def admit(self, value: Any, field: str) -> float:
        number, (low, high) = float(finite_number(value, field)), self._bounds
        if self._is_log and number <= 0:
            raise InvalidArgumentError(f"{value} is out of range; give a value above 0", field)
        if not low <= number <= high:
            side = f"at least {low}" if number < low else f"at most {high}"
            raise InvalidArgumentError(f"{value} is out of range; give a value of {side}", field)
        return number

    def _z_score(self, value: float) -> float:
        on_scale = (math.log(value) if value > 0 else -math.inf) if self._is_log else value
        return (on_scale - self._mean) / self._std

    def _value(self, z: float) -> float:
        on_scale = self._mean + z * self._std
        return (math.exp(on_scale) if on_scale < 709 else math.inf) if self._is_log else on_scale

    def _cdf(self, z: float) -> float:
        return math.erfc(-self._sign * z / math.sqrt(2)) / 2
