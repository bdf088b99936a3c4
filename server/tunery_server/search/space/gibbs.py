"""A Markov chain whose points keep linear inequalities, and otherwise have each parameter's own distribution.

A step redraws one parameter from the interval that the others leave it: Gibbs sampling, which on linear scales is
coordinate hit-and-run (Berbee et al., 1987, "Hit-and-run algorithms for the identification of nonredundant linear
inequalities"). A sum that is bounded on both sides leaves one parameter little room or none, so there Metropolis steps
also move an amount from one parameter to another.

The chain may start outside. An inequality that is broken may then only be broken less, which leads inside with no
linear program.
"""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence

from tunery_server.search.space.dimensions import Dimension, ends, nearest
from tunery_server.search.space.inequality import Inequality
from tunery_server.search.space.points import Point

_LEAST_SWEEPS = 8
_MOST_SWEEPS = 150
_SWEEPS_TO_ENTER = 40


def mixing_sweeps(inequalities: int) -> int:
    """Along a chain such as `a <= b <= c`, a change spreads by diffusion, so it takes the square of the length."""
    return min(_LEAST_SWEEPS + inequalities**2 // 3, _MOST_SWEEPS)


class GibbsChain:
    """Changes only the parameters in `movable`, each of which is active and has ordered values."""

    def __init__(
        self, start: Point, inequalities: Sequence[Inequality], movable: Mapping[str, Dimension], rng: random.Random
    ) -> None:
        self.point = dict(start)
        self._inequalities, self._movable, self._rng = inequalities, movable, rng
        self._terms: dict[str, list[tuple[int, float]]] = {name: [] for name in movable}
        """For each parameter, its inequalities with its coefficient in each."""
        self._members: list[list[str]] = []
        for index, inequality in enumerate(inequalities):
            self._members.append([name for name, each in inequality.coefficients.items() if each and name in movable])
            for name in self._members[-1]:
                self._terms[name].append((index, inequality.coefficients[name]))
        sharing = Counter(map(frozenset, self._members))
        self._slabs = {
            frozenset(names): index
            for index, names in enumerate(self._members)
            if len(names) > 1 and sharing[frozenset(names)] > 1
        }.values()
        self._measure()

    @property
    def is_inside(self) -> bool:
        return min(self._slacks, default=0) >= 0

    def enter(self) -> bool:
        """Moves inside, unless the parameters that cannot move bar that, or it finds no way."""
        if not all(map(self._can_hold, range(len(self._inequalities)))):
            return False
        for _ in range(_SWEEPS_TO_ENTER + mixing_sweeps(len(self._inequalities))):
            if self.is_inside:
                break
            self._sweep()
        return self.is_inside

    def mix(self) -> None:
        """Moves on until it has about forgotten where it was."""
        for _ in range(mixing_sweeps(len(self._inequalities))):
            self._sweep()

    def _measure(self) -> None:
        self._slacks = [inequality.slack(self.point) for inequality in self._inequalities]

    def _can_hold(self, index: int) -> bool:
        inequality = self._inequalities[index]
        best = {name: ends(self._movable[name])[inequality.coefficients[name] < 0] for name in self._members[index]}
        return inequality.slack(self.point | best) >= 0

    def _sweep(self) -> None:
        names = list(self._movable)
        self._rng.shuffle(names)
        for name in names:
            self._redraw(name)
        for index in self._slabs:
            for _ in self._members[index]:
                self._exchange(self._inequalities[index], *self._rng.sample(self._members[index], 2))
        self._measure()  # Rounding errors would add up.

    def _redraw(self, name: str) -> None:
        down = up = math.inf
        for index, coefficient in self._terms[name]:
            room = max(self._slacks[index], 0) / coefficient
            if coefficient > 0:
                up = min(up, room)
            else:
                down = min(down, -room)
        value = self.point[name]
        if (new := self._movable[name].sample_between(value - down, value + up, self._rng)) is not None:
            self._set(name, new)

    def _exchange(self, inequality: Inequality, one: str, other: str) -> None:
        """Redraws one parameter, and changes the other so that the inequality's sum stays."""
        rate = inequality.coefficients[one] / inequality.coefficients[other]
        first, second, dimension = self.point[one], self.point[other], self._movable[other]
        low, high = sorted(first + (second - end) / rate for end in ends(dimension))
        if (new_first := self._movable[one].sample_between(low, high, self._rng)) is None:
            return
        new_second = nearest(dimension, second - rate * (new_first - first))
        if self._rng.random() * dimension.density(second) > dimension.density(new_second):
            return
        before = list(self._slacks)
        self._set(one, new_first)
        self._set(other, new_second)
        if any(new < min(old, 0) for old, new in zip(before, self._slacks, strict=True)):
            self.point[one], self.point[other], self._slacks = first, second, before

    def _set(self, name: str, value: float) -> None:
        change, self.point[name] = value - self.point[name], value
        for index, coefficient in self._terms[name]:
            self._slacks[index] -= coefficient * change
