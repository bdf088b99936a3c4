"""What to expect of a point on a new seed, from its results on some seeds. Pure, and quick enough for a transaction."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

LEADERS = 100
"""How many of the best points a `NoiseModel` needs."""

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

    @classmethod
    def fit(cls, points: Sequence[Samples]) -> "NoiseModel":
        """To the best points, whether repeated or not."""
        repeated = [list(samples.values()) for samples in points if len(samples) > 1]
        if not repeated:
            return cls()
        squares = sum(statistics.variance(losses) * (len(losses) - 1) for losses in repeated)
        return cls(math.sqrt(squares / sum(len(losses) - 1 for losses in repeated)))

    def estimate(self, samples: Samples) -> Estimate:
        error = None if self.std is None else self.std / math.sqrt(len(samples))
        return Estimate(statistics.fmean(samples.values()), error, len(samples))
