"""What to expect of a point on a new seed, from its results on some seeds. Pure, and quick enough for a transaction.

A result is the point's own loss, plus an effect of the seed that all points share, plus noise of its own. The seeds'
effects are taken out first, so that points which ran on different seeds compare fairly.

The best of many noisy results is partly luck. So a point that looks better than the leaders that cannot be told from it
is shrunk toward their mean, by the share of their spread that noise explains. This is empirical Bayes, as in Efron and
Morris (1975), "Data Analysis Using Stein's Estimator and Its Generalizations", but among the leaders alone.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median_high, variance

LEADERS = 100
"""How many of the best points a `NoiseModel` needs."""
FAILED_REPEATS = 2
"""Once so many repeats have failed and none has given a result, the program is taken not to run a point twice."""
TARGET_RUNS = 3
"""On how many seeds a point must have run to meet a target, unless results are exact."""
# Poor points are often far noisier than good ones, so the noise is measured on as few of the best as give this much.
_ENOUGH_POINTS = 6
_ENOUGH_DEGREES = 10
_UNSTABLE = 50
"""A point is unstable if its variance is this many times that of the others."""
_CLOSE_POINTS = 30
_SWEEPS = 30
_NO_VARIANCE = 1e-290
_NEAR_ERRORS = 3
"""A point is among the leaders if it is within this many standard errors of them."""
_LEAST_SPREAD = 0.2
"""The variance of the leaders' true losses is taken to be at least this share of the noise's."""

Samples = Mapping[int, float]
"""A point's finite losses on one objective, by the index of the seed: 0 for its first trial."""


@dataclass(frozen=True)
class Estimate:
    mean: float
    error: float | None
    """The standard error of `mean`; None while the noise is not known."""
    count: int


@dataclass(frozen=True)
class NoiseModel:
    """Of one objective. Its fields are JSON values, and the default knows nothing.

    Of two points that ran on the same seeds, the one with the lower mean has the lower estimate.
    """

    std: float | None = None
    """Of a leader's loss from seed to seed. None until a point has been repeated, and 0 for exact results."""
    degrees: int = 0
    """Of freedom, behind `std`."""
    seed_effects: Sequence[float] = ()
    own_std: float = 0
    """The part of `std` that the seeds' effects leave."""
    leaders_mean: float = 0
    leaders_std: float = 0
    """Of their true losses."""

    @classmethod
    def fit(cls, points: Sequence[Samples]) -> "NoiseModel":
        """To the best points, whether repeated or not."""
        if all(len(samples) == 1 for samples in points):
            return cls()
        ceiling = _variance_among(points)
        if not (repeated := _best_repeated(points, ceiling)):
            # The only repeats blew up, so all that is known is that the noise is no wider than the leaders' spread.
            return cls(math.sqrt(ceiling), 1, (), math.sqrt(ceiling))._with_leaders(points)
        degrees = sum(len(samples) - 1 for samples in repeated)
        total = sum(variance(samples.values()) * (len(samples) - 1) for samples in repeated) / degrees
        if total < _NO_VARIANCE:
            return cls(0, degrees)
        own = _own_variance(repeated, total)
        effects = _seed_effects(repeated, own / (total - own)) if own < total else []
        return cls(math.sqrt(total), degrees, effects, math.sqrt(own))._with_leaders(points)

    def mean(self, samples: Samples) -> float:
        """Without the seeds' effects, but with the point's own luck."""
        effects = self.seed_effects
        losses = [loss - (effects[seed] if seed < len(effects) else 0) for seed, loss in samples.items()]
        return losses[0] if len(set(losses)) == 1 else fmean(losses)

    def estimate(self, samples: Samples) -> Estimate:
        mean, count = self.mean(samples), len(samples)
        if not self.std:
            return Estimate(mean, self.std, count)
        luck = 1 / (1 + count * (self.leaders_std / self.own_std) ** 2)
        # A noise that was measured on few repeats may be larger than it seems, as with Student's t.
        error = self.std * math.sqrt((1 + 2 / self.degrees) / count)
        if count > 1 and (own := variance(samples.values())) > _UNSTABLE * self.std**2:
            error = math.sqrt(own / count)
        # The correction rests on a guess at how the leaders are spread, so it may be off by about its own size.
        correction = luck * max(self.leaders_mean - mean, 0)
        return Estimate(mean + correction, math.hypot(error, correction), count)

    def _with_leaders(self, points: Sequence[Samples]) -> "NoiseModel":
        means = [(self.mean(samples), self.own_std / math.sqrt(len(samples))) for samples in points]
        bar = min(mean + error for mean, error in means)
        near = [(mean, error) for mean, error in means if mean - _NEAR_ERRORS * error <= bar]
        seen = variance(mean for mean, _ in near) if len(near) > 1 else 0
        spread = max((seen - fmean(error**2 for _, error in near)) / self.own_std**2, _LEAST_SPREAD)
        weights = [1 / (spread + (error / self.own_std) ** 2) for _, error in near]
        centre = fmean([mean for mean, _ in near], weights)
        return replace(self, leaders_mean=centre, leaders_std=self.own_std * math.sqrt(spread))


def _variance_among(points: Sequence[Samples]) -> float:
    """About the most that the leaders' noise can be, given how close together their results lie. 0 if too few tell."""
    lowest = sorted(min(samples.values()) for samples in points)[:_CLOSE_POINTS]
    return (lowest[len(lowest) // 2] - lowest[0]) ** 2 if len(lowest) >= _ENOUGH_POINTS else 0


def _best_repeated(points: Sequence[Samples], ceiling: float) -> list[Samples]:
    """Without the unstable ones: a run that blew up says nothing about the noise of other points."""
    chosen: list[Samples] = []
    for samples in sorted((each for each in points if len(each) > 1), key=lambda each: fmean(each.values())):
        if len(chosen) >= _ENOUGH_POINTS and sum(len(each) - 1 for each in chosen) >= _ENOUGH_DEGREES:
            break
        chosen.append(samples)
    variances = [variance(samples.values()) for samples in chosen]

    def is_unstable(index: int) -> bool:
        others = [each for each in (*variances[:index], *variances[index + 1 :], ceiling) if each > _NO_VARIANCE]
        has_reference = len(others) > 1 or ceiling > _NO_VARIANCE
        return has_reference and variances[index] > _UNSTABLE * median_high(others)

    stable = [samples for index, samples in enumerate(chosen) if not is_unstable(index)]
    # Ties beside a blow-up do not show that results are exact.
    return stable if len(stable) == len(chosen) or any(variance(each.values()) for each in stable) else []


def _own_variance(repeated: Sequence[Samples], total: float) -> float:
    """The residual of a two-way analysis of variance, by points and seeds. Half of `total` counts as a prior."""
    effects = _seed_effects(repeated, 0)
    squares = sum(
        variance(loss - effects[seed] for seed, loss in samples.items()) * (len(samples) - 1) for samples in repeated
    )
    degrees = sum(len(samples) - 1 for samples in repeated) - (len(set().union(*repeated)) - 1)
    return min((squares + total / 2) / (max(degrees, 0) + 1), total)


def _seed_effects(repeated: Sequence[Samples], ridge: float) -> list[float]:
    """By the index of the seed. `ridge` draws them toward 0: it is the own noise's variance over theirs."""
    effects = [0.0] * (1 + max(max(samples) for samples in repeated))
    for _ in range(_SWEEPS):
        residuals: dict[int, list[float]] = {}
        for samples in repeated:
            mean = fmean(loss - effects[seed] for seed, loss in samples.items())
            for seed, loss in samples.items():
                residuals.setdefault(seed, []).append(loss - mean)
        fitted = {seed: sum(values) / (len(values) + ridge) for seed, values in residuals.items()}
        centre = fmean(fitted.values())
        effects = [fitted[seed] - centre if seed in fitted else 0 for seed in range(len(effects))]
    return effects
