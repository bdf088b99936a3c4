"""Chooses the results that a model is fitted to, where there are too many."""

import numpy as np

from tunery_server.search.space.unit_cube import Array


def farthest_points(rows: Array, categorical: Array, most: int) -> Array:
    """The indices of rows that lie far apart, so that a cluster around the optimum counts for little."""
    if len(rows) <= most:
        return np.arange(len(rows))
    # Without random weights it would choose the corners of the space, and never its middle.
    chosen, nearest, weights = [0], np.full(len(rows), np.inf), np.random.default_rng(0).random(len(rows))
    while len(chosen) < most:
        offsets = rows - rows[chosen[-1]]
        nearest = np.minimum(nearest, np.where(categorical, offsets != 0, offsets**2).sum(1))
        nearest[chosen[-1]] = -np.inf
        chosen.append(int(np.argmax(nearest * weights)))
    return np.array(chosen)
