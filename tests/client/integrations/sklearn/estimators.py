"""An estimator that costs nothing, and whose score on each fold is known."""

import numpy as np
from sklearn.base import BaseEstimator

ROWS = np.arange(10.0)[:, None]
"""With 5 folds, fold `k` tests the rows `2k` and `2k + 1`."""
FOLD_EFFECTS = np.array([0, 50, -50, 100, -100])
X_RANGE = {"x": {"type": "float", "min": 0, "max": 1}}


class Parabola(BaseEstimator):
    """Best at 0.3. Its folds differ far more than its points do."""

    def __init__(self, x=0.0, fails_above=np.inf, kind=None):
        self.x, self.fails_above, self.kind = x, fails_above, kind

    def fit(self, X, y=None):
        if self.x > self.fails_above:
            raise ArithmeticError("it diverged")
        self.rows_ = len(X)
        return self

    def score(self, X, y=None):
        return -((self.x - 0.3) ** 2) + FOLD_EFFECTS[int(X[0, 0]) // 2]


def two_metrics(estimator, X, y=None):
    return {"fit": estimator.score(X), "size": estimator.x}
