"""The trust region: a box around the incumbent, whose sides are in proportion to the lengthscales.

Eriksson, Pearce, Gardner, Turner and Poloczek (2019), "Scalable Global Optimization via Local Bayesian Optimization"
(TuRBO). Theirs is resized by counting successes and failures. Ours keeps no state: it is as large as it takes to hold a
few neighbours, so it shrinks as results gather, and grows when the incumbent moves away from them.
"""

import numpy as np

from tunery_server.search.algorithms.gp.optimizer import SearchRegion
from tunery_server.search.space.unit_cube import Array, UnitCube

_MAX_RADIUS = 0.3


def trust_region(cube: UnitCube, centre: Array, rows: Array, lengthscales: Array, least: float = 0) -> SearchRegion:
    """`rows` are those of all results, and `least` is a radius below which results have not differed."""
    numeric = ~cube.categorical
    geometric_mean = np.exp(np.log(lengthscales[numeric]).mean())
    aspect = np.clip(lengthscales / geometric_mean, 0.3, 3)
    distances = np.sort(np.sqrt((((rows - centre) / aspect)[:, numeric] ** 2).mean(1)))
    to_neighbour = distances[min(len(distances) - 1, cube.width + 2)]
    radii = aspect * (min(max(1.5 * to_neighbour, least), _MAX_RADIUS) + 1e-7)
    # A discrete parameter can always reach its next value.
    half_sides = np.maximum(radii, 1.1 * cube.resolution)
    return SearchRegion(centre[None], radii, np.maximum(centre - half_sides, 0), np.minimum(centre + half_sides, 1))
