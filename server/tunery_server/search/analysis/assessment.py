"""All that one model of the results near the winner can tell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low
from typing import NamedTuple

from tunery_server.search.analysis import bounds, dispensable, headroom
from tunery_server.search.analysis.results import PointResult
from tunery_server.search.analysis.surface import Surface
from tunery_server.search.space.points import Point
from tunery_server.search.space.space import Space
from tunery_server.search.surrogate.blas import single_blas_thread

MOST_PARAMETERS = 32
_TYPICAL = 10
"""A typical result is the median of so many first ones, which a search spreads over the space."""
_MARGIN = 0.05
"""As a share of the winner's lead over a typical result."""
_SURE_OF_GAIN = 0.99


class ModelledGain(NamedTuple):
    error: float
    is_sure: bool


@dataclass(frozen=True)
class Assessment:
    margin: float
    """The least difference that counts."""
    at_bounds: list[bounds.AtBound]
    stay_at_default: list[str]
    any_value: list[str]
    more_trials_help: bool | None
    gain: ModelledGain | None


@single_blas_thread()
def assess(
    space: Space,
    results: Sequence[PointResult],
    winner: PointResult,
    noise: float | None,
    defaults: PointResult | None,
    failures: Sequence[Point],
) -> Assessment | None:
    """None unless the model predicts held-out results. `noise` is that which repeats have measured."""
    losses = [each.loss for each in results]
    lowest = min(losses)
    worse = [loss for loss in losses if loss > lowest]
    if not worse or len(space.dimensions) > MOST_PARAMETERS or not math.isfinite(1e15 * (max(losses) - lowest)):
        return None
    gap = median_low(worse[:_TYPICAL]) - lowest
    surface = Surface(space, results, failures, winner, gap)
    if not surface.validation.is_predictive:
        return None
    margin = float(f"{max(_MARGIN * gap, surface.noise if noise is None else noise):.2g}")
    return Assessment(
        margin,
        list(bounds.at_bounds(surface, results, winner, margin)),
        dispensable.can_stay_at_defaults(surface, winner, margin),
        dispensable.can_take_any_value(surface, winner, margin),
        headroom.more_trials_help(surface, margin),
        _gain(surface, defaults) if defaults else None,
    )


def _gain(surface: Surface, defaults: PointResult) -> ModelledGain:
    draws = surface.excesses(surface.cube.encode([defaults.point]))
    return ModelledGain(float(draws.std()), bool((draws > 0).mean() >= _SURE_OF_GAIN))
