"""Finds the region of the space in which the trials that failed in one way lie, if chance does not explain it.

The region is one or two conditions on a parameter, as in a decision tree. Each must pass a permutation test of the
best condition's G statistic, which allows for all the conditions that were tried.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import xlogy

from tunery.values import canonical
from tunery_server.search.space.dimensions import is_category
from tunery_server.search.space.points import Point
from tunery_server.search.space.space import Space
from tunery_server.search.space.unit_cube import Array

_PERMUTATIONS = 1000
_SIGNIFICANCE = 0.01
_LEAST_FAILURES = 2
_MOST_CONDITIONS = 2
_MOST_VALUES = 40
_MOST_PARAMETERS = 64


class Condition(NamedTuple):
    parameter: str
    operator: Literal["<=", ">=", "=="]
    value: Any

    def holds(self, point: Point) -> bool:
        if self.parameter not in point:
            return False
        own = point[self.parameter]
        if self.operator == "==":
            return canonical(own) == canonical(self.value)
        return bool(own <= self.value if self.operator == "<=" else own >= self.value)


def failure_region(space: Space, points: Sequence[Point], failed: Sequence[bool]) -> list[Condition]:
    """Empty where the failures may lie anywhere."""
    region: list[Condition] = []
    inside = list(zip(points, failed, strict=True))
    while len(region) < _MOST_CONDITIONS and (condition := _best_condition(space, inside)):
        region.append(condition)
        inside = [(point, has_failed) for point, has_failed in inside if condition.holds(point)]
    return region


def _best_condition(space: Space, outcomes: Sequence[tuple[Point, bool]]) -> Condition | None:
    failed = np.array([has_failed for _, has_failed in outcomes], dtype=float)
    if not _LEAST_FAILURES <= failed.sum() < len(failed) or len(space.dimensions) > _MOST_PARAMETERS:
        return None
    conditions = list(_conditions(space, [point for point, _ in outcomes]))
    masks = np.array([[each.holds(point) for point, _ in outcomes] for each in conditions], dtype=float)
    shuffled = np.random.default_rng(0).permuted(np.tile(failed[:, None], _PERMUTATIONS), axis=0)
    observed, by_chance = _concentration(masks, failed[:, None]), _concentration(masks, shuffled).max(0)
    is_significant = np.mean(by_chance >= observed.max() - 1e-9) <= _SIGNIFICANCE
    return _tightened(conditions[int(observed.argmax())], outcomes) if is_significant else None


def _tightened(condition: Condition, outcomes: Sequence[tuple[Point, bool]]) -> Condition:
    """To the value of a trial that failed, since not every threshold was tried."""
    if condition.operator == "==":
        return condition
    values = [point[condition.parameter] for point, has_failed in outcomes if has_failed and condition.holds(point)]
    return condition._replace(value=min(values) if condition.operator == ">=" else max(values))


def _conditions(space: Space, points: Sequence[Point]) -> Iterator[Condition]:
    for name, dimension in space.dimensions.items():
        values = list({canonical(point[name]): point[name] for point in points if name in point}.values())
        if is_category(dimension):
            yield from (Condition(name, "==", value) for value in values[:_MOST_VALUES])
            continue
        for value in sorted(values)[:: len(values) // _MOST_VALUES + 1]:
            yield from (Condition(name, ">=", value), Condition(name, "<=", value))


def _concentration(masks: Array, failed: Array) -> Array:
    """By condition and column of `failed`, the log-likelihood of one rate inside and a lower one outside."""

    def log_likelihood(failures: Array, count: Array) -> Array:
        return np.asarray(xlogy(failures, failures) + xlogy(count - failures, count - failures) - xlogy(count, count))

    hits, sizes, total, count = masks @ failed, masks.sum(1, keepdims=True), failed.sum(0), len(failed)
    split = log_likelihood(hits, sizes) + log_likelihood(total - hits, count - sizes)
    return np.where(hits * count > total * sizes, split - log_likelihood(total, np.array(count)), 0)
