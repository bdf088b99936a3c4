"""A study's results, point by point, as every claim about them sees them."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from tunery_server.search.estimates import NoiseModel
from tunery_server.search.history import History, Observation
from tunery_server.search.space.points import Point
from tunery_server.search.space.space import Space


@dataclass(frozen=True)
class PointResult:
    number: int
    """Of its first trial."""
    point: Point
    losses: Sequence[float]
    """One for each run that had all its training, less the effect of its seed. With no such run, a forecast."""
    is_forecast: bool
    is_feasible: bool

    @property
    def loss(self) -> float:
        return self.losses[0] if len(set(self.losses)) == 1 else fmean(self.losses)


def point_results(space: Space, trials: Sequence[Observation], objective: int, noise: NoiseModel) -> list[PointResult]:
    """Of the points that lie in the space, in order."""
    history = History(space, len(trials), len(trials))
    history.add(trials)
    results = []
    for point in history.results():
        assert point.losses
        runs = [noise.mean({run.seed_index: run.losses[objective]}) for run in point.full_results if run.losses]
        losses = runs or [noise.mean({point.seed_index: point.losses[objective]})]
        results.append(PointResult(point.number, point.point, losses, not runs, point.feasible))
    return results
