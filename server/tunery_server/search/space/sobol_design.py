"""A scrambled Sobol sequence over a space, from SciPy. Importing this module loads SciPy."""

import random

import numpy as np
import scipy
from scipy.stats import qmc

from tunery_server.search.space.points import Point
from tunery_server.search.space.space import Space
from tunery_server.search.space.unit_cube import UnitCube

# Skipping ahead takes time, so the sequence starts again after this many points.
_LENGTH = 2**20
_GENERATOR_KEYWORD = "rng" if np.lib.NumpyVersion(scipy.__version__) >= "1.15.0" else "seed"


class SobolDesign:
    def __init__(self, space: Space, seed: int) -> None:
        self._cube, self._seed = UnitCube(space), seed
        self._sequence = qmc.Sobol(self._cube.width, **{_GENERATOR_KEYWORD: np.random.default_rng(seed)})

    def point(self, index: int, spread: float = 1) -> Point:
        """Numbers keep to this share of their range, around its middle. The point keeps the linear rules."""
        index %= _LENGTH
        if self._sequence.num_generated > index:
            self._sequence.reset()
        if skipped := index - self._sequence.num_generated:
            self._sequence.fast_forward(skipped)
        units = self._sequence.random(1)
        units = np.where(self._cube.categorical, units, 0.5 + (units - 0.5) * spread)
        point = self._cube.decode(self._cube.from_uniform(units)[0])
        return point if self._cube.space.polytope.contains(point) else self._inside(point, index, spread)

    def near_defaults(self, index: int, share: float) -> Point:
        """This share of the way from the defaults to a point of the sequence. Most categories stay at their default."""
        cube = self._cube
        point, rng = self.point(index), random.Random(f"{self._seed}/{index}")
        own, default = cube.encode([point, point | dict(cube.space.defaults)])
        is_own = np.array([rng.random() < share for _ in own]) & (own >= 0)
        # A category that was inactive needs a value, in case the defaults make it active.
        categories = np.maximum(np.where(is_own, own, default), 0)
        row = np.where(cube.categorical, categories, default + share * (own - default))
        return cube.decode(cube.project(row[None], own[None])[0])

    def _inside(self, point: Point, index: int, spread: float) -> Point:
        """The rules may leave so small a part of the space that the sequence never meets it, so this is random."""
        cube, polytope, rng = self._cube, self._cube.space.polytope, random.Random(f"{self._seed}/{index}")
        point = polytope.redraw(point, rng)
        if not polytope.contains(point):
            point = cube.space.draw(rng)
        if spread == 1:
            return point
        row = cube.encode([point])
        drawn_in = np.where(cube.bound, cube.centre + (row - cube.centre) * spread, row)
        return cube.decode(cube.project(drawn_in, row)[0])
