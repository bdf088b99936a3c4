"""Fits a Gaussian process's hyperparameters: L-BFGS-B maximises the marginal likelihood times the prior (MAP).

Rasmussen and Williams (2006), "Gaussian Processes for Machine Learning", section 5.4.1. The constant mean and the
signal variance are profiled out. With enough results, a shear turns the ARD distance into a full Mahalanobis distance.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize
from scipy.special import exprel

from tunery_server.search.space.unit_cube import Array
from tunery_server.search.surrogate import kernel, warping
from tunery_server.search.surrogate.kernel import KernelInputs
from tunery_server.search.surrogate.prior import Prior

_CATEGORY_DISTANCE = 0.3
"""The squared distance between two different categories, at a lengthscale of 1."""
_SHEAR_RESULTS = 3
"""A shear is fitted only with more than this many results for each numeric parameter."""


@dataclass(frozen=True)
class Fit:
    """The hyperparameters, and the factors from which the posterior is computed."""

    lengthscales: Array
    """One for each numeric parameter, then one for each categorical one."""
    scaling: Array
    """The lengthscales and the shear as one matrix. The Matérn term sees the numbers times this."""
    category_weights: Array
    """For each categorical parameter, the squared distance between two different values."""
    trend_variances: Array
    noise: float
    warp_shift: float
    mean: float
    signal_variance: float
    """The Matérn term's. The trends' variances, the noise and the covariance below are relative to it."""
    inverse_cholesky: Array
    """The inverse of the covariance's Cholesky factor."""
    alpha: Array
    """The inverse of the covariance, times the values less their mean."""


class MapEstimator:
    """With `warps`, the values are gaps to the lowest. `Prior` describes `theta`, the vector that is estimated."""

    def __init__(self, inputs: KernelInputs, values: Array, *, warps: bool, trends: bool = True) -> None:
        self._inputs, self._values, self._warps = inputs, values, warps
        self._matches = kernel.category_matches(inputs, inputs)
        self._trends = np.array([trend.ravel() for trend in kernel.trends(inputs, inputs, self._matches)])
        if not trends:
            self._trends *= 0
        count, numbers = inputs.numbers.shape
        has_shear = warps and count > _SHEAR_RESULTS * numbers
        self._shear_indices = np.triu_indices(numbers if has_shear else 0, 1)
        self._prior = Prior(numbers, len(self._matches), len(self._trends), len(self._shear_indices[0]))
        self._theta = self._prior.initial_theta()

    def optimize(self, evaluations: int, extra_noise: Array | float = 0) -> Fit:
        """Starts from where the last call ended."""
        steps = self._prior.steps
        best: tuple[float, Fit, Array] | None = None

        def loss(scaled: Array) -> tuple[float, Array]:
            nonlocal best
            theta = scaled * steps
            value, gradient, fit = self.negative_log_posterior(theta, extra_noise)
            if best is None or value < best[0]:
                best = value, fit, theta
            return value, gradient * steps

        bounds = np.column_stack([self._prior.lows, self._prior.highs]) / steps[:, None]
        options = {"maxfun": evaluations, "ftol": 1e-5, "maxls": 8}
        minimize(loss, self._theta / steps, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        assert best is not None
        _, fit, self._theta = best
        return fit

    def negative_log_posterior(self, theta: Array, extra_noise: Array | float) -> tuple[float, Array, Fit]:
        """Up to a constant; its gradient; and the fit at this `theta`."""
        prior, (count, numbers) = self._prior, self._inputs.numbers.shape
        lengthscales, trend_variances = np.exp(theta[prior.lengthscales]), np.exp(theta[prior.trend_variances])
        noise, shift = math.exp(theta[prior.noise]), math.exp(theta[prior.shift])
        shear = _Shear(numbers, self._shear_indices, theta[prior.shear])
        scaled = self._inputs.numbers / lengthscales[:numbers]
        sheared = scaled @ shear.matrix
        weights = _CATEGORY_DISTANCE / lengthscales[numbers:] ** 2

        covariance, matern_slopes = kernel.matern52(kernel.squared_distances(sheared, sheared, self._matches, weights))
        covariance += (trend_variances @ self._trends).reshape(count, count)
        covariance.flat[:: count + 1] += noise + extra_noise
        cholesky, jitter = _jittered_cholesky(covariance)
        inverse_cholesky = lapack.dtrtri(cholesky, lower=1)[0]
        precision = inverse_cholesky.T @ inverse_cholesky

        # The marginal likelihood, at the mean and the signal variance that maximise it.
        values = warping.warp(self._values, shift) if self._warps else self._values
        column_sums = precision.sum(0)
        mean = column_sums @ values / column_sums.sum()
        alpha = precision @ (values - mean)
        variance = max(alpha @ (values - mean) / count, 1e-20)
        value, gradient = prior.negative_log_density(theta)
        value += count / 2 * math.log(variance) + np.log(cholesky.diagonal()).sum()

        # The chain rule. Each `d_x` is the derivative of the value with respect to x.
        d_covariance = (precision - np.outer(alpha, alpha / variance)) / 2
        d_squares = d_covariance * matern_slopes
        d_sheared = 4 * (d_squares.sum(1)[:, None] * sheared - d_squares @ sheared)
        d_weights = d_squares.sum() - np.tensordot(self._matches, d_squares, 2)
        gradient[:numbers] -= ((d_sheared @ shear.matrix) * scaled).sum(0)
        gradient[numbers : len(lengthscales)] -= 2 * weights * d_weights
        gradient[prior.trend_variances] += trend_variances * (self._trends @ d_covariance.ravel())
        gradient[prior.noise] += noise * d_covariance.trace()
        gradient[prior.shear] += shear.gradient(scaled.T @ d_sheared)
        if self._warps:
            jacobian, jacobian_slope = warping.negative_log_jacobian(self._values, shift)
            value += jacobian
            gradient[prior.shift] += jacobian_slope - alpha @ (self._values / (self._values + shift)) / variance

        scaling = shear.matrix / lengthscales[:numbers, None]
        noise += jitter
        fit = Fit(
            lengthscales, scaling, weights, trend_variances, noise, shift, mean, variance, inverse_cholesky, alpha
        )
        return value, gradient, fit


class _Shear:
    """The exponential of a symmetric matrix with a zero diagonal. It models a valley that runs across the axes."""

    def __init__(self, size: int, indices: tuple[Array, Array], entries: Array) -> None:
        self._indices = indices
        self.matrix = np.eye(size)
        if len(entries):
            upper = np.zeros((size, size))
            upper[indices] = entries
            self._eigenvalues, self._eigenvectors = np.linalg.eigh(upper + upper.T)
            self.matrix = (self._eigenvectors * np.exp(self._eigenvalues)) @ self._eigenvectors.T

    def gradient(self, d_matrix: Array) -> Array:
        """With respect to the entries, given that with respect to the matrix (the Daleckii-Krein formula)."""
        if not len(self._indices[0]):
            return np.zeros(0)
        values, vectors = self._eigenvalues, self._eigenvectors
        divided_differences = np.exp(values) * exprel(values[:, None] - values)
        d_exponent = vectors @ (divided_differences * (vectors.T @ d_matrix @ vectors)) @ vectors.T
        return np.asarray((d_exponent + d_exponent.T)[self._indices])


def _jittered_cholesky(covariance: Array) -> tuple[Array, float]:
    """The Cholesky factor, and the jitter that had to be added to the diagonal against rounding."""
    jitter = 1e-11 * covariance.trace()
    for _ in range(12):
        cholesky, failed = lapack.dpotrf(covariance + jitter * np.eye(len(covariance)), lower=1, overwrite_a=1)
        if not failed:
            return cholesky, jitter
        jitter *= 10
    raise np.linalg.LinAlgError("the covariance is not positive")
