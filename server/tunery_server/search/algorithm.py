"""What the manager asks of a search algorithm."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from tunery_server.search.points import Point
from tunery_server.search.scatter import scatter
from tunery_server.search.settings import Settings
from tunery_server.search.space import Space


@dataclass(frozen=True)
class Observation:
    """A trial, as an algorithm sees it."""

    number: int
    point: Point
    losses: tuple[float, ...] | None
    """Finite, one an objective, and lower is better. None if the trial is pending or ended with no result."""
    pending: bool


class Algorithm(ABC):
    """Chooses the points of one study.

    An instance is a cache: it is cheap to make, and may be dropped and rebuilt from the stored trials at any time.
    A proposal depends only on the seed, the arguments of `propose`, and the present state of the trials observed;
    never on earlier proposals, or on the order in which trials were observed.

    The caller keeps points unique. When a proposal is a point that the study has, it asks again with the next
    `attempt`. When it tires of that, or is given None, it walks `sweep_point`, at whose end the space is used up.

    If `learns` is false, `propose` is instant and thread-safe, and needs no observations. Otherwise it may be slow,
    and the caller runs one `observe` or `propose` at a time. `sweep_point` is always quick and thread-safe.
    """

    name: ClassVar[str]
    setting_names: ClassVar[tuple[str, ...]] = ()
    learns: ClassVar[bool] = False
    history: tuple[int, int] = (0, 0)
    """How many of the best and of the latest trials a fresh instance needs in order to carry on exactly. The best
    have the lowest first loss, and then the lowest number. The latest have the highest numbers, in any state."""

    def __init__(self, space: Space, objectives: int, seed: int, settings: Settings) -> None:
        self.space = space
        self.objectives = objectives
        self.seed = seed

    def observe(self, changed: Iterable[Observation]) -> None:  # noqa: B027
        """Takes the trials that changed since the last call.

        A number may come again, in any state. A point that lies outside the space is passed over.
        """

    @abstractmethod
    def propose(self, number: int, attempt: int, chosen: Sequence[Point] = ()) -> Point | None:
        """A point of the space for trial `number`. `chosen` are pending points that are not yet stored."""

    def sweep_point(self, position: int) -> Point:
        """A bijection from `range(space.size)`, scattered by the seed.

        An infinite space is swept too, for when proposals keep falling in a finite branch that is used up.
        """
        return self.space.point_at(scatter(position, self.space.lattice_size, self.seed))

    def stream(self, number: int, attempt: int) -> random.Random:
        """The only source of chance for a proposal, so that a restart neither replays nor changes any."""
        return random.Random(f"{self.seed}:{number}:{attempt}")
