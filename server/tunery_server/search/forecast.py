"""Forecasts where a learning curve will end, from how the curves of finished trials went on.

Nothing is fitted, so it is quick enough for a transaction. A trial is expected to gain what the finished trials that
were nearest to it at its step gained afterwards. It may gain more: as much as the best one did, a share of what its own
trend promises, and more where its curve jitters.
"""

import math
import statistics
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

MOST_POINTS = 128
"""A longer curve is averaged down to about this many."""
_NEIGHBOURS = 3
_WINDOW = 0.15
"""A curve's level is its mean over this last share of its steps."""
_NEIGHBOURS_SHARE = 0.5
_TREND_SHARE = 0.3
_ANNEALING_GAIN = 3
"""A trial may gain this many times its jitter over a whole training. A curve jitters where the learning rate is high,
and such a trial gains the most once a schedule lowers that rate. Its calmer peers do not show that."""


class Curve(NamedTuple):
    """One objective's finite losses, by rising step. Lower is better."""

    steps: Sequence[float] = ()
    losses: Sequence[float] = ()

    @property
    def origin(self) -> float:
        """Where the training began, which need not be step 0."""
        return 2 * self.steps[0] - self.steps[1] if len(self.steps) > 1 else self.steps[0] - 1

    def elapsed(self, step: float) -> float:
        return step - self.origin

    @property
    def length(self) -> float:
        return self.elapsed(self.steps[-1])

    def stretched(self, factor: float) -> "Curve":
        """As if its training had taken this many times as long."""
        origin = self.origin
        return Curve(tuple(origin + (step - origin) * factor for step in self.steps), self.losses)

    def level(self, step: float) -> float:
        """Its loss at a step, smoothed. Before its first step, its first loss."""
        end = max(bisect_right(self.steps, step), 1)
        start = min(bisect_right(self.steps, step - _WINDOW * self.elapsed(step)), end - 1)
        return sum(loss / (end - start) for loss in self.losses[start:end])

    def running_best(self) -> "Curve":
        return Curve(self.steps, tuple(accumulate(self.losses, min)))


class Finished(NamedTuple):
    """A trial that had all its training."""

    curve: Curve
    loss: float

    def went_beyond(self, step: float) -> bool:
        return bool(self.curve.steps) and self.curve.steps[0] <= step < self.curve.steps[-1]


class Forecast(NamedTuple):
    expected: float
    optimistic: float
    """A final loss that the trial is unlikely to beat."""


def forecast(curve: Curve, finished: Sequence[Finished]) -> Forecast | None:
    """None where no finished trial went further than this one."""
    if not curve.steps:
        return None
    step = curve.steps[-1]
    if not (peers := [peer for peer in finished if peer.went_beyond(step)]):
        return None
    level = curve.level(step)
    levels = [(peer.curve.level(step), peer.loss) for peer in peers]
    nearest = sorted(levels, key=lambda pair: abs(pair[0] - level))[:_NEIGHBOURS]
    neighbours_gain = sum((then - final) / len(nearest) for then, final in nearest)
    best_then, best_final = min(levels, key=lambda pair: pair[1])
    growth = curve.elapsed(max(peer.curve.steps[-1] for peer in peers)) / curve.length
    hope = (
        max(best_then - best_final, 0)
        + _NEIGHBOURS_SHARE * max(neighbours_gain, 0)
        + _TREND_SHARE * math.log(growth) * slope(curve)
        + (1 + _ANNEALING_GAIN * (1 - 1 / growth)) * jitter(curve)
    )
    recent_best = min(level, *curve.losses[len(curve.losses) // 2 :])
    return Forecast(level - neighbours_gain, recent_best - hope)


def slope(curve: Curve) -> float:
    """How much the loss fell over the second half of the curve, for each unit of log time. At least 0."""
    step = curve.steps[-1]
    halfway = max(step - curve.length / 2, curve.steps[0])
    if halfway >= step:
        return 0
    return max(curve.level(halfway) - curve.level(step), 0) / math.log(curve.length / curve.elapsed(halfway))


def jitter(curve: Curve) -> float:
    """How far the loss typically goes up between two reports, over the second half of the curve. 0 for a smooth one."""
    losses = curve.losses[max(len(curve.losses) // 2 - 1, 0) :]
    rises = [later - earlier for earlier, later in pairwise(losses) if later > earlier]
    has_falls = any(later < earlier for earlier, later in pairwise(losses))
    return statistics.median_low(rises) if rises and has_falls else 0
