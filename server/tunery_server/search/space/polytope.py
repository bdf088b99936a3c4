"""The part of a space that keeps its linear rules. Points are drawn inside it, however small a part it is."""

import random
from collections.abc import Container, Mapping, Sequence
from statistics import fmean
from typing import Any

from tunery.errors import InvalidArgumentError, field_path
from tunery_server.search.space.dimensions import Continuous, Dimension, is_category, nearest
from tunery_server.search.space.gibbs import GibbsChain, mixing_sweeps
from tunery_server.search.space.inequality import Inequality, inequalities_of
from tunery_server.search.space.points import Point
from tunery_server.search.space.rule import AnalysedRule, LinearComparison, Rule

_WORK_OF_A_STEP = 50
_CENTRE_SAMPLES = 32


class Polytope:
    """Immutable. It is false if no rule has a linear part."""

    def __init__(self, rules: Sequence[Rule], dimensions: Mapping[str, Dimension], parents: Container[str]) -> None:
        self._dimensions = dimensions
        self.inequalities: list[Inequality] = []
        self.other_rules: list[Rule] = []
        """Those that say more than the inequalities do."""
        self._unreachable: list[tuple[int, list[str]]] = []
        for index, rule in enumerate(rules):
            if not isinstance(rule, AnalysedRule):
                self.other_rules.append(rule)
                continue
            found = [self._read(index, comparison) for comparison in rule.comparisons]
            self.inequalities += [inequality for each in found for inequality in each]
            if not (rule.is_linear and all(found)):
                self.other_rules.append(rule)
        named = {name for each in self.inequalities for name in each.coefficients}
        self.movable = {
            name: dimension
            for name, dimension in dimensions.items()
            if name in named and name not in parents and dimension.count > 1 and not is_category(dimension)
        }
        """The parameters that are changed to bring a point inside. A parent would change which others are active."""
        terms = sum(len(each.coefficients) for each in self.inequalities)
        self.cost = _WORK_OF_A_STEP * terms * mixing_sweeps(len(self.inequalities))
        """About the work of one `redraw`, in the units of a rule's cost."""

    def __bool__(self) -> bool:
        return bool(self.inequalities)

    def check_equalities(self) -> None:
        """Refuses an equality that names a continuous parameter."""
        for index, names in self._unreachable:
            raise InvalidArgumentError(
                f"`{names[-1]}` is continuous, so no point would meet this equality exactly; take it out of the "
                "parameters, let the program work it out from the others, and bound those with `<=`. "
                "Or give each parameter of the rule a `step`",
                field_path("require", index),
            )

    def contains(self, point: Mapping[str, Any], *, leniently: bool = False) -> bool:
        """If it is false `leniently`, the point breaks a rule for certain."""
        return all(each.slack(point, leniently=leniently) >= 0 for each in self.inequalities if each.applies(point))

    def redraw(self, point: Point, rng: random.Random, fixed: Container[str] = ()) -> Point:
        """The point itself if it lies inside, or if no way there is found. Otherwise a random one that does.

        That has the same active parameters, and the same values of those that are `fixed` or not `movable`.
        """
        if self.contains(point) or not (chain := self._chain(point, rng, fixed)).enter():
            return point
        chain.mix()
        return chain.point

    def centre(self, point: Point, fixed: Container[str] = ()) -> Point:
        """About the mean of what `redraw` gives. It is the same at every call."""
        if not (chain := self._chain(point, random.Random(0), fixed)).enter():
            return point
        samples = []
        for _ in range(_CENTRE_SAMPLES):
            chain.mix()
            samples.append(dict(chain.point))
        varied = [name for name in point if any(sample[name] != samples[0][name] for sample in samples)]
        means = {name: nearest(self.movable[name], fmean(sample[name] for sample in samples)) for name in varied}
        # Rounding to steps can take the mean outside.
        back = self._chain(chain.point | means, random.Random(0), fixed)
        return back.point if back.enter() else chain.point

    def _read(self, index: int, comparison: LinearComparison) -> list[Inequality]:
        named = [name for name, coefficient in comparison.coefficients.items() if coefficient]
        continuous = [name for name in named if isinstance(self._dimensions[name], Continuous)]
        if comparison.operator == "==" and continuous:
            self._unreachable.append((index, continuous))
            return []
        return inequalities_of(comparison, self._dimensions)

    def _chain(self, point: Point, rng: random.Random, fixed: Container[str]) -> GibbsChain:
        inequalities = [each for each in self.inequalities if each.applies(point)]
        bound = {name for each in inequalities for name in each.coefficients if name in point and name not in fixed}
        return GibbsChain(
            point, inequalities, {name: each for name, each in self.movable.items() if name in bound}, rng
        )
