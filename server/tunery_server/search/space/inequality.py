"""The linear parts of a study's rules, in one form."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any

from tunery_server.search.space.dimensions import Dimension, ends, is_category
from tunery_server.search.space.rule import LinearComparison

ROUNDING = 1e-13
"""Rules reckon in decimals, and sums of floats differ from theirs by less than this share of the terms' sizes."""
_LARGEST = 1e100


@dataclass(frozen=True)
class Inequality:
    """The sum of each parameter times its coefficient is at most the bound, or if it `is_strict`, below it."""

    coefficients: Mapping[str, float]
    bound: float
    is_strict: bool
    if_inactive: Mapping[str, float]
    needs: Set[str]

    def applies(self, point: Mapping[str, Any]) -> bool:
        return self.needs <= point.keys()

    def slack(self, point: Mapping[str, Any], *, leniently: bool = False) -> float:
        """How much the sum may grow. It is below 0 `leniently` only where no rounding can be the cause."""
        terms = [
            coefficient * point[name] if name in point else self.if_inactive[name]
            for name, coefficient in self.coefficients.items()
        ]
        rounding = ROUNDING * (abs(self.bound) + sum(map(abs, terms))) + 1 / _LARGEST
        return self.bound - sum(terms) + (-rounding if self.is_strict and not leniently else rounding)


def inequalities_of(comparison: LinearComparison, dimensions: Mapping[str, Dimension]) -> list[Inequality]:
    """Two for an equality. None where the sum could overflow."""
    sizes = [
        (1 + abs(each)) * max(map(abs, extremes(dimensions[name]))) for name, each in comparison.coefficients.items()
    ]
    if not abs(comparison.bound) + sum(sizes) + sum(map(abs, comparison.if_inactive.values())) < _LARGEST:
        return []
    return [
        Inequality(
            {name: sign * each for name, each in comparison.coefficients.items()},
            sign * comparison.bound,
            comparison.operator == "<",
            {name: sign * each for name, each in comparison.if_inactive.items()},
            comparison.needs,
        )
        for sign in ((1, -1) if comparison.operator == "==" else (1,))
    ]


def extremes(dimension: Dimension) -> tuple[float, float]:
    """As `ends`, but also of categories that are numbers."""
    if not is_category(dimension):
        return ends(dimension)
    values = list(map(dimension.at, range(dimension.count)))
    return min(values), max(values)
