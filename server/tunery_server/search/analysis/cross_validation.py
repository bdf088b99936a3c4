"""How well a Gaussian process predicts results that it has not seen.

Each fold fits the hyperparameters afresh. Leave-one-out residuals would be cheaper, but their hyperparameters have
seen every result, and so find a pattern in pure noise far too often.
"""

import math
from dataclasses import dataclass

import numpy as np

from tunery_server.search.space.unit_cube import Array
from tunery_server.search.surrogate.gaussian_process import GaussianProcess
from tunery_server.search.surrogate.kernel import InputTransform

_FOLDS = 10
_FOLDS_OF_MANY = 4
_MANY = 80
_LEAST_R_SQUARED = 0.2
_LEAST_EVIDENCE = 6


@dataclass(frozen=True)
class Validation:
    r_squared: float
    """The share of the held-out results' variance that was predicted. Below 0 where their mean would do better."""
    is_predictive: bool
    """Whether that is more than chance gives, and enough to go by."""
    overconfidence: float
    """How many times as large the errors were as the model expected."""


def cross_validate(transform: InputTransform, rows: Array, values: Array) -> Validation:
    """Equal rows are held out together, since one run of a point gives the others away."""
    _, points = np.unique(rows, axis=0, return_inverse=True)
    points = points.ravel()
    count = int(points.max()) + 1
    folds = np.random.default_rng(0).permutation(count)[points] % (_FOLDS if count <= _MANY else _FOLDS_OF_MANY)
    residuals, variances = np.zeros((2, len(rows)))
    for fold in np.unique(folds):
        held = folds == fold
        model = GaussianProcess(transform, rows[~held], values[~held], warps=False)
        means, stds = model.predict(rows[held])
        residuals[held], variances[held] = values[held] - means, stds**2 + model.fit.noise * model.fit.signal_variance
    weights = 1 / np.bincount(points)[points]
    deviations = values - np.average(values, weights=weights)
    r_squared = float(1 - weights @ residuals**2 / max(weights @ deviations**2, 1e-300))
    # Twice the log of the likelihood ratio, against a model that knows only the mean.
    evidence = -count * math.log(max(1 - r_squared, 1e-300))
    overconfidence = float(np.sqrt(np.quantile(residuals**2 / variances, 0.8)) / 1.28)
    return Validation(r_squared, r_squared >= _LEAST_R_SQUARED and evidence >= _LEAST_EVIDENCE, overconfidence)
