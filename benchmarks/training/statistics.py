"""Sums up scores over problems and seeds."""

from typing import NamedTuple

import numpy as np

from benchmarks.training.simulation import Score

FLOOR = 0.01
"""Added to each problem's mean regret, so that a problem which two tuners both solve does not decide their ratio."""
_RESAMPLES = 2000
_Z_90 = 1.645

Sample = dict[str, list[Score]]
"""One tuner's scores at one budget: by problem, a score for each seed."""


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.value:.2f} ({self.low:.2f} to {self.high:.2f})"


def mean_regret(sample: Sample) -> float:
    return float(np.mean([_regrets(scores).mean() for scores in sample.values()]))


def geometric_regret(sample: Sample) -> float:
    """The geometric mean, over problems, of (mean regret + `FLOOR`)."""
    return float(np.exp(np.mean([np.log(_regrets(scores).mean() + FLOOR) for scores in sample.values()])))


def ratio(own: Sample, other: Sample) -> Interval | None:
    """Of `geometric_regret`, on the problems that both have. Below 1 favours `own`.

    The 90% interval resamples the problems, and the seeds of each. So it errs on the wide side, and still means
    something for a tuner with one seed.
    """
    shared = sorted(own.keys() & other.keys())
    if not shared:
        return None
    rng = np.random.default_rng(0)
    log_ratios = np.array([_resampled_logs(own[name], rng) - _resampled_logs(other[name], rng) for name in shared])
    problems = rng.integers(len(shared), size=log_ratios.shape)
    low, high = np.exp(np.quantile(np.take_along_axis(log_ratios, problems, axis=0).mean(0), [0.05, 0.95]))
    own_regret, other_regret = (geometric_regret({name: each[name] for name in shared}) for each in (own, other))
    return Interval(own_regret / other_regret, float(low), float(high))


def bias(sample: Sample) -> Interval | None:
    """The mean of the claimed regret less the true one. Below 0, the winner looks better than it is."""
    scores = [score for each in sample.values() for score in each if score.claimed is not None]
    if not scores:
        return None
    gaps = np.array([score.claimed - score.regret for score in scores])
    means = np.random.default_rng(0).choice(gaps, (_RESAMPLES, len(gaps))).mean(1)
    return Interval(float(gaps.mean()), *np.quantile(means, [0.05, 0.95]).tolist())


def coverage(sample: Sample) -> float | None:
    """The share of studies whose 90% interval holds the truth. A study that gives no error counts as a miss."""
    scores = [score for each in sample.values() for score in each]
    with_error = [score for score in scores if score.error is not None]
    if not with_error:
        return None
    return sum(abs(score.claimed - score.regret) <= _Z_90 * score.error for score in with_error) / len(scores)


def _regrets(scores: list[Score]) -> np.ndarray:
    return np.array([score.regret for score in scores])


def _resampled_logs(scores: list[Score], rng: np.random.Generator) -> np.ndarray:
    return np.log(rng.choice(_regrets(scores), (_RESAMPLES, len(scores))).mean(1) + FLOOR)
