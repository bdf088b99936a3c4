"""`sobol`: a scrambled Sobol sequence, which covers a space more evenly than chance does.

Sobol' (1967), "On the distribution of points in a cube and the approximate evaluation of integrals". A point that is
turned down is replaced by a random one.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from tunery_server.search.algorithm import Algorithm
from tunery_server.search.history import Observation
from tunery_server.search.space.points import Point

if TYPE_CHECKING:
    from tunery_server.search.space.sobol_design import SobolDesign


class Sobol(Algorithm):
    name = "sobol"
    memory = (0, 0)

    @cached_property
    def design(self) -> "SobolDesign":
        from tunery_server.search.space.sobol_design import SobolDesign

        return SobolDesign(self.space, self.stream(0, 0).getrandbits(64))

    def propose(self, number: int, attempt: int, chosen: Sequence[Observation] = ()) -> Point:
        if attempt:
            return self.space.draw(self.stream(number, attempt))
        stored = number - 1 - len(chosen)
        return self.design.point(stored // self.task.repeats + len(chosen))
