"""A point's estimate: the value to rank it by, and the words to say it in."""

import math
from collections.abc import Mapping, Sequence

from tunery.replies import Estimate, TrialStatus
from tunery.values import brief

_MOST_DECIMALS = 6


def is_noisy(trial: TrialStatus) -> bool:
    """Whether its point's result is known to differ from seed to seed."""
    return any(estimate.error for estimate in trial._proto.estimate.values())


def expected(trial: TrialStatus, metric: str) -> float:
    """Its point's estimate, or else its own value, or else NaN."""
    estimates = trial._proto.estimate
    return estimates[metric].mean if metric in estimates else trial.metrics.get(metric, math.nan)


def with_error(estimate: Estimate) -> str:
    """`0.312 ± 0.004`. The error keeps one digit, or two if the first is 1 or 2, and the mean as many places."""
    mean, error = estimate.mean, estimate.error
    if not (error and math.isfinite(error) and math.isfinite(mean)):
        return brief(mean)
    first, power = f"{error:e}"[0], int(f"{error:e}".partition("e")[2])
    decimals = (first in "12") - power
    if decimals <= _MOST_DECIMALS and max(abs(mean), error) < 1e9:
        places = max(decimals, 0)
        return f"{round(mean, decimals):z.{places}f} ± {round(error, decimals):.{places}f}"
    return f"{brief(round(mean, decimals))} ± {round(error, decimals):.2g}"


def estimates_text(estimates: Mapping[str, Estimate], objectives: Sequence[str]) -> str:
    return " ".join(f"{name}={with_error(estimates[name])}" for name in objectives if name in estimates)


def result_text(trial: TrialStatus) -> str:
    """`loss=0.298`, or under noise `loss=0.312 ± 0.004 on a new seed (from 6 runs; its first run gave 0.298)`."""
    objectives = trial._objectives
    if not is_noisy(trial):
        return " ".join(f"{name}={brief(expected(trial, name))}" for name in objectives)
    runs = max(estimate.count for estimate in trial.estimate.values())
    basis = f"from {runs} runs" if runs > 1 else "from 1 run"
    if trial.state in ("succeeded", "stopped") and all(name in trial.metrics for name in objectives):
        own = " and ".join(brief(trial.metrics[name]) for name in objectives)
        basis += f"; {'this' if trial.repeat_of else 'its first'} run gave {own}" if runs > 1 else f", which gave {own}"
    return f"{estimates_text(trial.estimate, objectives)} on a new seed ({basis})"
