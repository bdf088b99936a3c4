"""`auto`: stops a trial that is unlikely to end as the best, given how the curves of finished trials went on.

Learning-curve extrapolation as a stopping rule: Domhan, Springenberg and Hutter (2015), "Speeding up Automatic
Hyperparameter Optimization of Deep Neural Networks by Extrapolation of Learning Curves". They fit parametric curves to
the one trial. We go by its peers; see `search.forecast`.
"""

import math
from collections.abc import Sequence

from tunery_server.search.forecast import forecast, jitter, slope
from tunery_server.search.stopper import Progress, Standing, Stopper
from tunery_server.search.stoppers.base import format_distinct, other_trials

_LEAST_REPORTS = 2
_CHECK_RATIO = 1.125
"""Each check comes this many times as many reports into the training as the one before."""
_EARLIEST = 0.035
_LATEST = 0.75
"""The shares of a training between which a trial may be stopped. Later, it saves little and loses a result."""

# For as long as no trial has finished.
_LEAST_RIVALS = 3
_LEAST_REPORTS_AMONG_RIVALS = 3
_LEADING_SHARE = 0.3
_SLOPE_SHARE = 0.5


class Auto(Stopper):
    needs_curves = True

    def is_due(self, progress: Progress) -> bool:
        checks = _checks_within(progress.reports)
        return progress.reports >= _LEAST_REPORTS and checks > _checks_within(progress.previous_reports)

    def decide(self, step: float, standings: Sequence[Standing]) -> str | None:
        if diverged := [each.metric for each in standings if not math.isfinite(each.latest)]:
            return f"{diverged[0]} is not finite"
        if not all(each.curve.steps for each in standings):
            return None
        if standings[0].finished:
            return _cannot_catch_up(standings)
        return _lags_behind_rivals(standings[0]) if len(standings) == 1 else None


def _checks_within(reports: int) -> int:
    return int(math.log(reports, _CHECK_RATIO)) if reports else -1


def _cannot_catch_up(standings: Sequence[Standing]) -> str | None:
    """A reason, if one finished trial is as good on every objective as this one may hope to become."""
    leading = max(standings, key=lambda each: len(each.curve.steps))
    curve = leading.curve
    ends = [peer.curve.steps[-1] for peer in leading.finished if peer.went_beyond(curve.steps[-1])]
    if not ends or not curve.length / curve.elapsed(min(ends)) >= _EARLIEST:
        return None
    if curve.length / curve.elapsed(max(ends)) > _LATEST:
        return None
    hopes = []
    for each in standings:
        # An objective that has no curve, such as a model's size, stays as it is.
        outlook = forecast(each.curve, each.finished)
        hopes.append((outlook.optimistic if outlook else each.loss(each.latest)) - each.noise)
    results = zip(*([peer.loss for peer in each.finished] for each in standings), strict=True)
    dominating = [losses for losses in results if all(loss <= hope for loss, hope in zip(losses, hopes, strict=True))]
    if not dominating:
        return None
    return "; ".join(
        f"its {each.metric}, {each.latest:.6g}, is unlikely to end better than {each.loss(loss):.6g}"
        for each, loss in zip(standings, min(dominating), strict=True)
    )


def _lags_behind_rivals(standing: Standing) -> str | None:
    """Nothing is known yet of how curves end, so a trial goes on if its trend may take it among the leaders."""
    curve = standing.curve
    rivals = sorted(standing.loss(value) for value in standing.rivals if not math.isnan(value))
    if len(rivals) < _LEAST_RIVALS or len(curve.steps) < _LEAST_REPORTS_AMONG_RIVALS:
        return None
    needed = rivals[int(_LEADING_SHARE * len(rivals))]
    level = min(curve.level(curve.steps[-1]), standing.loss(standing.latest))
    if level - _SLOPE_SHARE * slope(curve) - 2 * jitter(curve) <= needed:
        return None
    own, bar = format_distinct(standing.latest, standing.loss(needed))
    return f"its {standing.metric}, {own}, is not catching up with the leaders of {other_trials(len(rivals))}, at {bar}"
