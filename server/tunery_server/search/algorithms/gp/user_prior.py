"""The user's belief that good points lie near the parameters' defaults.

Hvarfner and others (2022), "πBO: Augmenting Acquisition Functions with User Beliefs for Bayesian Optimization". As
theirs, it multiplies the acquisition function, with a power that falls as results come in. Ours also loses weight at
once if the defaults themselves rank poorly.
"""

from collections.abc import Sequence

import numpy as np

from tunery_server.search.history import Observation
from tunery_server.search.space.unit_cube import Array, UnitCube

_STD = 0.25
"""As a share of each range."""
_OTHER_CATEGORY = 1.5
"""How much less likely another category is, as a logarithm."""
_STRENGTH = 3
"""The prior has its full weight at this many results."""
_DISTANT = 2


class UserPrior:
    def __init__(self, cube: UnitCube) -> None:
        self._cube, self._defaults = cube, cube.space.defaults
        self.row = cube.encode([dict(self._defaults)])[0]
        self._has_default = np.array([name in self._defaults for name in cube.columns])

    def log_density(self, rows: Array) -> Array:
        """Up to a constant."""
        offsets = rows - self.row
        costs = np.where(self._cube.categorical, _OTHER_CATEGORY * (offsets != 0), (offsets / _STD) ** 2 / 2)
        return np.asarray(-(costs * self._has_default * self._cube.active(rows)).sum(1))

    def weight(self, trials: Sequence[Observation]) -> float:
        """The power to which the density is raised."""
        ended = [trial for trial in trials if trial.has_outcome]
        if not self._defaults or not ended:
            return 0
        closeness = self.log_density(self._cube.encode([trial.point for trial in ended]))
        default = ended[int(closeness.argmax())]
        # Its near neighbours are bound to pass it in time, so only distant trials can speak against it.
        distant = [trial for trial, each in zip(ended, closeness, strict=True) if each < -_DISTANT]
        beaten = (1 + sum(default.rank < trial.rank for trial in distant)) / (1 + len(distant))
        return _STRENGTH / len(ended) * beaten**4
