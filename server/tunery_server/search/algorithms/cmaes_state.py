"""The search distribution of CMA-ES, from the `cmaes` library, over our spaces. Importing this module loads NumPy."""

import random
from collections.abc import Sequence

import numpy as np
from cmaes import CMA

from tunery_server.search.history import Observation
from tunery_server.search.space.points import Point, point_key
from tunery_server.search.space.space import Space
from tunery_server.search.space.unit_cube import Array, UnitCube

_STAGNATION_GENERATIONS = 10


class CmaesState:
    """CMA-ES samples the numbers. Categories are inherited from the better half of the last generation, or mutate."""

    def __init__(self, space: Space, population: int, sigma: float) -> None:
        self._cube = UnitCube(space)
        self._numeric = ~self._cube.categorical
        self._size = int(self._numeric.sum())
        self._sigma = sigma
        self.population = population or 4 + int(3 * np.log(self._size))
        ends_and_middles = {
            name: [each.at((each.count - 1) * n // 2) for n in range(3)] for name, each in space.dimensions.items()
        }
        self._spreads = self._cube.spreads[self._numeric]
        self.fingerprint = point_key(ends_and_middles).hex()[:8]
        """Of the space."""
        self._initial_mean: list[float] = []
        self._generations: list[Sequence[Observation]] = []

    def encode(self, trial: Observation | None) -> list[float]:
        """The coordinates of its numbers; with no trial, those of the centre of the space."""
        row = self._cube.encode([trial.point if trial else {}])[0]
        if not trial:
            row = np.where(self._cube.bound, self._cube.centre, row)
        return list(map(float, row[self._numeric]))

    def random_mean(self, rng: random.Random) -> list[float]:
        """For a restart."""
        mean = np.array([rng.uniform(0.1, 0.9) for _ in range(self._size)])
        inside = (
            self._cube.encode([self._cube.space.sample(rng)])[0] if self._cube.space.polytope else self._cube.centre
        )
        return list(map(float, np.where(self._cube.bound[self._numeric], inside[self._numeric], mean)))

    def replay(self, generations: Sequence[Sequence[Observation]], initial_mean: list[float]) -> None:
        """Reaches the state after these generations, from the present one if that lies on the way."""
        if initial_mean != self._initial_mean or generations[: len(self._generations)] != self._generations:
            bounds = np.tile([0.0, 1.0], (self._size, 1))
            self._cma = CMA(
                np.array(initial_mean),
                self._sigma,
                bounds,
                population_size=self.population,
                cov=np.diag(self._spreads**2),
            )
            self._initial_mean, self._generations = initial_mean, []
        for members in generations[len(self._generations) :]:
            ranked = sorted(members, key=lambda trial: trial.rank)
            self._cma.tell([(self._coordinates(trial), float(rank)) for rank, trial in enumerate(ranked)])
            self._generations.append(members)

    @property
    def has_converged(self) -> bool:
        """Whether the last generation lay on one spot, or the latest generations all gave one result."""
        coordinates = np.array([self._coordinates(trial) for trial in self._generations[-1]])
        latest = self._generations[-_STAGNATION_GENERATIONS:]
        losses = {trial.losses for members in latest for trial in members}
        has_stagnated = len(latest) == _STAGNATION_GENERATIONS and len(losses) == 1
        return bool(np.ptp(coordinates, axis=0).max() < 1e-9) or has_stagnated

    def sample(self, rng: random.Random, widening: float) -> tuple[Point, list[float]]:
        """A point, and its coordinates before rounding. `widening` scales the step size and the mutation rate."""
        self._cma.reseed_rng(rng.getrandbits(32))
        coordinates = np.clip(self._cma.mean + (self._cma.ask() - self._cma.mean) * widening, 0, 1)
        generator = np.random.default_rng(rng.getrandbits(64))
        row = self._cube.from_uniform(generator.random((1, self._cube.width)))[0]
        if self._generations and not self._numeric.all():
            better_half = sorted(self._generations[-1], key=lambda trial: trial.rank)[: self.population // 2]
            parent = self._cube.encode([rng.choice(better_half).point])[0]
            is_inherited = (parent >= 0) & (generator.random(len(row)) > widening / (len(row) + 1))
            row = np.where(is_inherited, parent, row)
        row[self._numeric] = coordinates
        if self._cube.breaks_linear_rules(self._cube.snap(row[None]))[0]:
            # The strategy learns from the repaired point, so its mean stays inside.
            row = np.where(self._cube.bound, self._cube.project(row[None])[0], row)
        return self._cube.decode(row), row[self._numeric].tolist()

    def _coordinates(self, trial: Observation) -> Array:
        return np.array(self.encode(trial) if trial.moved else trial.notes["cmaes"]["place"])
