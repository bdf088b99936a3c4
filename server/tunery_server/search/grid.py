"""`grid`: every point, in order."""

from collections.abc import Sequence

from tunery.errors import InvalidArgumentError
from tunery_server.search.algorithm import Algorithm
from tunery_server.search.parameters import parameter_field
from tunery_server.search.points import Point
from tunery_server.search.settings import Settings
from tunery_server.search.space import Space


class Grid(Algorithm):
    name = "grid"

    def __init__(self, space: Space, objectives: int, seed: int, settings: Settings) -> None:
        super().__init__(space, objectives, seed, settings)
        if space.continuous:
            name = space.continuous[0]
            raise InvalidArgumentError(
                f"`grid` needs a finite space, but `{name}` is continuous; give it a `step`, "
                "list its values with `type: discrete`, or choose another algorithm",
                parameter_field(name),
            )

    def propose(self, number: int, attempt: int, chosen: Sequence[Point] = ()) -> None:
        return None

    def sweep_point(self, position: int) -> Point:
        return self.space.point_at(position)
