"""A value as its position in an Optuna distribution, from 0 to 1 on the distribution's own scale. Pure.

Every position stands for a value in every distribution. So a trial can be planned before its ranges are known.
"""

import math
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

_MARGIN = 1e-6
"""The share of a range that is left out at each end. It shows in a 32-bit float, and a step rounds it away.

The search likes ends, but a draw never lands on one, and users rely on that. `suggest_float("C", 0, 10)` is common for
a value that must be above 0, and one exception ends Optuna's `optimize`.
"""


def count(distribution: BaseDistribution) -> int | None:
    """How many values it has. None if it is continuous."""
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.choices)
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    return round((distribution.high - distribution.low) / distribution.step) + 1 if distribution.step else None


def contains(distribution: BaseDistribution, value: Any) -> bool:
    try:
        return distribution._contains(distribution.to_internal_repr(value))
    except (TypeError, ValueError):
        return False


def position_of(distribution: BaseDistribution, value: Any) -> float:
    """A number outside the range counts as the nearer end."""
    if isinstance(distribution, CategoricalDistribution):
        return (distribution.to_internal_repr(value) + 0.5) / len(distribution.choices)
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    start, end = _ends(distribution)
    inside = min(max(float(value), distribution.low), distribution.high)
    return _off_the_ends((_on_scale(distribution, inside) - start) / (end - start)) if start < end else 0.5


def value_at(distribution: BaseDistribution, position: float) -> Any:
    if isinstance(distribution, CategoricalDistribution):
        return distribution.choices[min(int(position * len(distribution.choices)), len(distribution.choices) - 1)]
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    start, end = _ends(distribution)
    on_scale = min(start + _off_the_ends(position) * (end - start), end)
    value = math.exp(on_scale) if distribution.log else on_scale * 2
    if distribution.step:
        value = distribution.low + round((value - distribution.low) / distribution.step) * distribution.step
    inside = min(max(value, distribution.low), distribution.high)
    return int(inside) if isinstance(distribution, IntDistribution) else float(inside)


def stands_for(distribution: BaseDistribution, position: float, value: Any) -> bool:
    found = position_of(distribution, value_at(distribution, position))
    return math.isclose(found, position_of(distribution, value), abs_tol=1e-12)


def _off_the_ends(position: float) -> float:
    return min(max(position, _MARGIN), 1 - _MARGIN)


def _ends(distribution: FloatDistribution | IntDistribution) -> tuple[float, float]:
    """Each value owns half a step on either side."""
    margin = (distribution.step or 0) / 2
    return _on_scale(distribution, distribution.low - margin), _on_scale(distribution, distribution.high + margin)


def _on_scale(distribution: FloatDistribution | IntDistribution, value: float) -> float:
    # Halved, so that the width of -1e308..1e308 is finite.
    return math.log(value) if distribution.log else value / 2
