"""Output warping: the model fits a logarithm of each value's gap to the lowest, shifted by an amount that it learns.

Snelson, Rasmussen and Ghahramani (2003), "Warped Gaussian Processes". Their warp is a sum of tanh functions.
"""

import numpy as np

from tunery_server.search.space.unit_cube import Array

_MAX_GAP = 1e12


def normalised_gaps(values: Array, errors: Array) -> tuple[Array, Array]:
    """How far each value lies above the lowest, in units of the median gap; and the errors in that unit."""
    # Halved, so that no difference overflows.
    gaps = values / 2 - values.min() / 2
    positive = np.sort(gaps[gaps > 0])
    unit = max(positive[len(positive) // 2], positive[-1] / _MAX_GAP) if len(positive) else 1
    return gaps / unit, np.minimum(errors / 2 / _MAX_GAP, unit) / unit * _MAX_GAP


def warp(gaps: Array, shift: float) -> Array:
    """Close to the logarithm for a small shift, and close to linear for a large one."""
    return np.asarray(np.log1p(gaps / shift))


def negative_log_jacobian(gaps: Array, shift: float) -> tuple[float, float]:
    """The warp's term in the negative log likelihood, and its derivative with respect to the log of the shift."""
    # A gap of 0 would reward an ever smaller shift, so it counts as the next smallest gap.
    shifted = np.maximum(gaps, gaps.min(initial=1, where=gaps > 0)) + shift
    return np.log(shifted).sum(), (shift / shifted).sum()
