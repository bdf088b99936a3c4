"""Gaussian process regression.

Rasmussen and Williams (2006), "Gaussian Processes for Machine Learning", chapter 2, and section 5.4.2 for the
leave-one-out residuals. We use those to find outliers, and fit again with more noise on each.
"""

import copy

import numpy as np

from tunery_server.search.space.unit_cube import Array
from tunery_server.search.surrogate import kernel, warping
from tunery_server.search.surrogate.fit import MapEstimator
from tunery_server.search.surrogate.kernel import InputTransform, KernelInputs

_OUTLIER_STDS = 3
"""How many robust standard deviations a result may lie above what the others predict for it."""
_MAD_OF_NORMAL = 0.67
_LEAST_FOR_OUTLIERS = 11
_STDS_OF_ERROR = 0.5
"""A forecast's error is a bound, of about two standard deviations."""
_MOST_NOISE = 1e6


class GaussianProcess:
    """Fitted when it is made. With `warps`, it predicts on the warped scale, on which the lowest value is 0."""

    def __init__(
        self, transform: InputTransform, rows: Array, values: Array, errors: Array | None = None, *, warps: bool = True
    ) -> None:
        """`errors` say how far each value may be off, if it is a forecast. They count only with `warps`."""
        self._transform, self.rows = transform, rows
        self._inputs = transform.apply(rows)
        errors = np.zeros(len(rows)) if errors is None else errors
        if warps:
            values, errors = warping.normalised_gaps(values, errors)
        estimator = MapEstimator(self._inputs, values, warps=warps)
        self.fit = estimator.optimize(evaluations=20)
        if warps and (extra_noise := self._outlier_noise() + self._forecast_noise(values, errors)).any():
            self.fit = estimator.optimize(evaluations=8, extra_noise=extra_noise)
        self.values = warping.warp(values, self.fit.warp_shift) if warps else values
        self._inverse_cholesky, self._alpha = self.fit.inverse_cholesky, self.fit.alpha

    def predict(self, rows: Array) -> tuple[Array, Array]:
        """The posterior mean and standard deviation, without the noise."""
        fit, inputs = self.fit, self._transform.apply(rows)
        cross = self._covariance(inputs, self._inputs)
        explained = cross @ self._inverse_cholesky.T
        variance = 1 + fit.trend_variances @ kernel.trend_diagonals(inputs) - (explained * explained).sum(1)
        return fit.mean + cross @ self._alpha, np.sqrt(fit.signal_variance * np.maximum(variance, 1e-14))

    def mean(self, rows: Array) -> Array:
        return np.asarray(self.fit.mean + self._covariance(self._transform.apply(rows), self._inputs) @ self._alpha)

    def covariance(self, rows: Array) -> Array:
        """Of the posterior at these rows, without the noise."""
        inputs = self._transform.apply(rows)
        explained = self._covariance(inputs, self._inputs) @ self._inverse_cholesky.T
        return np.asarray(self.fit.signal_variance * (self._covariance(inputs, inputs) - explained @ explained.T))

    def fantasize(self, rows: Array) -> "GaussianProcess":
        """A copy that has seen its own mean at these rows, so that its variance there is gone: the Kriging believer.

        Ginsbourger, Le Riche and Carraro (2010), "Kriging Is Well-Suited to Parallelize Optimization".
        """
        if not len(rows):
            return self
        inputs, old = self._transform.apply(rows), self._inverse_cholesky
        explained = self._covariance(inputs, self._inputs) @ old.T
        # The factor grows by one block: an inverse square root of the posterior covariance at the new rows.
        eigenvalues, eigenvectors = np.linalg.eigh(self._covariance(inputs, inputs) - explained @ explained.T)
        block = eigenvectors.T / np.sqrt(np.maximum(eigenvalues, 0) + min(self.fit.noise, 1e-4))[:, None]
        new = copy.copy(self)
        new._inputs = self._inputs.stacked(inputs)
        new._inverse_cholesky = np.block([[old, np.zeros(explained.T.shape)], [-block @ explained @ old, block]])
        new._alpha = np.append(self._alpha, np.zeros(len(rows)))
        return new

    def squared_distances(self, row: Array, rows: Array) -> Array:
        """As the Matérn term measures them."""
        one, others = self._transform.apply(row[None]), self._transform.apply(rows)
        offsets = (others.numbers - one.numbers) @ self.fit.scaling
        mismatches = others.categories != one.categories
        return np.asarray((offsets * offsets).sum(1) + mismatches @ self.fit.category_weights)

    def leave_one_out(self) -> tuple[Array, Array]:
        """For each result: how far it lies above what the others predict, and the standard deviation of that."""
        precision = (self.fit.inverse_cholesky**2).sum(0)
        return self.fit.alpha / precision, np.sqrt(self.fit.signal_variance / precision)

    @property
    def explained_share(self) -> float:
        """Of the values' variance, by leave-one-out predictions. Below 0 for a model that is worse than their mean."""
        return float(1 - (self.leave_one_out()[0] ** 2).mean() / max(self.values.var(), 1e-300))

    @property
    def log_likelihood(self) -> float:
        """The marginal one, up to a constant that depends on the number of results. Not for a model that `warps`."""
        fit = self.fit
        return float(np.log(fit.inverse_cholesky.diagonal()).sum() - len(self.rows) / 2 * np.log(fit.signal_variance))

    def _outlier_noise(self) -> Array:
        """Extra noise for each result that is far worse than predicted, as that of a run that diverged is."""
        if len(self.rows) < _LEAST_FOR_OUTLIERS:
            return np.zeros(len(self.rows))
        residuals, stds = self.leave_one_out()
        z = residuals / stds
        robust_std = max(np.median(np.abs(z)) / _MAD_OF_NORMAL, 0.3)
        return np.where(z > _OUTLIER_STDS * robust_std, residuals**2 / self.fit.signal_variance, 0)

    def _forecast_noise(self, gaps: Array, errors: Array) -> Array:
        shift = self.fit.warp_shift
        stds = _STDS_OF_ERROR * (warping.warp(gaps + errors, shift) - warping.warp(gaps, shift))
        return np.asarray(np.minimum(stds**2 / self.fit.signal_variance, _MOST_NOISE))

    def _covariance(self, one: KernelInputs, other: KernelInputs) -> Array:
        fit, matches = self.fit, kernel.category_matches(one, other)
        scaled = one.numbers @ fit.scaling, other.numbers @ fit.scaling
        covariance, _ = kernel.matern52(kernel.squared_distances(*scaled, matches, fit.category_weights))
        for variance, trend in zip(fit.trend_variances, kernel.trends(one, other, matches), strict=True):
            covariance += variance * trend
        return covariance
