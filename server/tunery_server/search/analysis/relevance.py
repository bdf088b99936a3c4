"""Whether a model needs a parameter to explain the results.

A search leaves a cluster of good trials, and a few poor ones that differ from it in every parameter. A model can then
predict well while it blames the wrong one. So it is compared with a model that has to do without that parameter.
"""

import numpy as np

from tunery_server.search.space.unit_cube import Array
from tunery_server.search.surrogate.gaussian_process import GaussianProcess
from tunery_server.search.surrogate.kernel import InputTransform

_LEAST_LOG_BAYES_FACTOR = 3


def is_relevant(model: GaussianProcess, categorical: Array, column: int) -> bool:
    """For a model that predicts held-out results, so that an only parameter needs no test."""
    if len(categorical) == 1:
        return True
    others = InputTransform(np.delete(categorical, column))
    without = GaussianProcess(others, np.delete(model.rows, column, 1), model.values, warps=False)
    return model.log_likelihood - without.log_likelihood > _LEAST_LOG_BAYES_FACTOR
