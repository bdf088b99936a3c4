"""The Gaussian processes of one set of results: a global one for each objective and constraint, and local ones."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tunery_server.search.algorithms.gp.hypervolume import non_dominated
from tunery_server.search.history import Observation
from tunery_server.search.space.unit_cube import Array, UnitCube
from tunery_server.search.surrogate.gaussian_process import GaussianProcess
from tunery_server.search.surrogate.kernel import UNIFORM_PRECISION, InputTransform, TransferFeature, Whitening

_MOST_ROWS = 120
"""In one model. A fit's cost grows with the cube of this."""
_LEAST_COSTS = 3
_FLAT_WITHIN = 0.15
"""A tie further away than this is chance."""


class FittedModels:
    """Each is fitted when it is first needed. `transfer` has the `transfer_features` of each earlier study."""

    def __init__(
        self, cube: UnitCube, results: Sequence[Observation], transfer: Sequence[Sequence[TransferFeature]] = ()
    ) -> None:
        self._cube, self._transfer = cube, transfer
        self.rows = cube.encode([trial.point for trial in results])
        self.feasible = np.array([trial.feasible for trial in results])
        self.ranked = np.array(sorted(range(len(results)), key=lambda index: results[index].rank))
        """The indices of the rows, the best first."""
        self._losses = np.array([trial.losses for trial in results])
        self._errors = np.array([trial.errors or [0] * len(self._losses[0]) for trial in results], dtype=float)
        self._costs = np.array([0 if trial.cut_short else trial.cost for trial in results], dtype=float)
        self._excesses = np.array([trial.excesses for trial in results])
        self._finished = np.array([trial.state != "stopped" for trial in results])
        self._local_size = min(4 * cube.width + 8, _MOST_ROWS)
        self._local_models: dict[int, GaussianProcess] = {}

    @cached_property
    def _subset(self) -> Array:
        """The indices of the rows that a global model sees: the best, the latest, and an even share of the rest."""
        count = len(self.rows)
        if count <= _MOST_ROWS:
            return np.arange(count)
        best = self.ranked if self._losses.shape[1] == 1 else np.flatnonzero(non_dominated(self._losses))[::-1]
        kept = np.union1d(best[: _MOST_ROWS // 3], np.arange(count - _MOST_ROWS // 6, count))
        rest = np.setdiff1d(np.arange(count), kept)
        return np.union1d(kept, rest[np.linspace(0, len(rest) - 1, _MOST_ROWS - len(kept)).astype(int)])

    @cached_property
    def objectives(self) -> list[GaussianProcess]:
        models = []
        for objective, losses in enumerate(self._losses[self._subset].T):
            features = [study[objective] for study in self._transfer]
            transform = InputTransform(self._cube.categorical, transfer_features=features)
            models.append(
                GaussianProcess(transform, self.rows[self._subset], losses, self._errors[self._subset, objective])
            )
        return models

    @cached_property
    def constraints(self) -> list[GaussianProcess]:
        """One for each bound that some trial has reported on. A bound is met where its model is 0 or less."""
        models, transform = [], InputTransform(self._cube.categorical)
        for excesses in self._excesses[self._subset].T:
            if (known := np.isfinite(excesses)).any():
                # This warp is fixed, and keeps the sign.
                unit = np.quantile(np.abs(excesses[known]) / 2, 0.75) + 1e-300
                values = np.arcsinh(np.clip(excesses / 2 / unit, -1e6, 1e6))
                values[~known] = max(values[known].max(), 1)
                # A trial that was stopped before it could report the metric says nothing about it.
                used = known | self._finished[self._subset]
                models.append(GaussianProcess(transform, self.rows[self._subset][used], values[used], warps=False))
        return models

    @cached_property
    def log_cost(self) -> GaussianProcess | None:
        """Of a full training. None until a few have told theirs."""
        known = self._subset[self._costs[self._subset] > 0]
        if len(known) < _LEAST_COSTS:
            return None
        return GaussianProcess(
            InputTransform(self._cube.categorical), self.rows[known], np.log(self._costs[known]), warps=False
        )

    @property
    def stall(self) -> int:
        """How many results have come since the best one."""
        return int(len(self.rows) - 1 - self.ranked[0])

    @cached_property
    def flat_radius(self) -> float:
        """How far from the best point a result has been the very same. A shorter step would only tie again."""
        best, smooth = self.ranked[0], self._cube.smooth
        if not smooth.any():
            return 0
        ties = self.rows[self._losses[:, 0] == self._losses[best, 0]]
        distances = np.sqrt(((ties - self.rows[best])[:, smooth] ** 2).mean(1))
        return float(distances[distances < _FLAT_WITHIN].max())

    @cached_property
    def lengthscales(self) -> Array:
        """The first objective's, for each column. A category's is 1."""
        lengthscales, numeric = np.ones(self._cube.width), ~self._cube.categorical
        lengthscales[numeric] = self.objectives[0].fit.lengthscales[: numeric.sum()]
        return lengthscales

    def transfer_features(self) -> list[TransferFeature]:
        """For a study that is warm-started from these results: each objective's posterior mean, standardised."""
        return [_standardised_mean(model) for model in self.objectives]

    def has_local_models(self) -> bool:
        return len(self.rows) >= 0.7 * self._local_size

    def local_model(self, index: int) -> GaussianProcess:
        """Of the first objective, on the rows nearest to this one.

        It sees detail that the global model smooths over and, being whitened, a narrow valley at any angle.
        """
        if index not in self._local_models:
            centre, numeric = self.rows[index], ~self._cube.categorical
            nearest = np.argsort(self.objectives[0].squared_distances(centre, self.rows))[: self._local_size]
            nearest = nearest[np.argsort(self._losses[nearest, 0], kind="stable")]
            whitening = Whitening(centre[numeric], _whitening_matrix((self.rows[nearest] - centre)[:, numeric]))
            transform = InputTransform(self._cube.categorical, whitening)
            self._local_models[index] = GaussianProcess(
                transform, self.rows[nearest], self._losses[nearest, 0], self._errors[nearest, 0]
            )
        return self._local_models[index]


def _standardised_mean(model: GaussianProcess) -> TransferFeature:
    mean, std = model.values.mean(), model.values.std() + 1e-9
    return lambda rows: (model.mean(rows) - mean) / std


def _whitening_matrix(offsets: Array) -> Array:
    """From the covariance of offsets that come best first, and are weighted by their rank as CMA-ES does."""
    weights = np.log((len(offsets) + 0.5) / np.arange(1, len(offsets) + 1))
    variances, axes = np.linalg.eigh((offsets.T * weights) @ offsets / weights.sum())
    axes /= np.sqrt(np.maximum(variances, 0) + 0.02 * variances.mean() + 1e-14)
    axes /= math.sqrt(UNIFORM_PRECISION * ((offsets @ axes) ** 2).mean() + 1e-12)
    return np.asarray(axes)
