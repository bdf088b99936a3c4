"""Estimates what the trials that were stopped early would have cost if they had run to the end.

A trial's cost is a fixed part, for starting up, and a part that grows with its steps. Ignoring the first would credit
stopping with most of the cost of short trials.
"""

import math
from collections.abc import Sequence
from statistics import fmean, median
from typing import NamedTuple

from tunery_server.search.forecast import Finished
from tunery_server.search.history import Observation
from tunery_server.search.training_length import aligned

_PEERS = 20
_START_UP_VARIATION = 0.3


class Savings(NamedTuple):
    share_skipped: float
    """Of the stopped trials' training."""
    cost: float


def savings(stopped: Sequence[Observation], finished: Sequence[Observation], start_up: float) -> Savings | None:
    """None where no finished trial shows how long a training is."""
    peers = [(each.point, Finished(each.curves[0], 0)) for each in finished[-_PEERS:] if _has_curve(each)]
    if not (peers and (stopped := list(filter(_has_curve, stopped)))):
        return None
    done = [_share_done(trial, aligned(trial.point, peers)) for trial in stopped]
    usual_rate = max(fmean(trial.cost for trial in finished) - start_up, 0)
    saved = 0.0
    for trial, share in zip(stopped, done, strict=True):
        # Its own speed counts only as far as its training stands out from the variation in starting up.
        training = max(trial.cost - start_up, 0)
        weight = (training / math.hypot(training, _START_UP_VARIATION * start_up)) ** 2 if training else 0
        saved += (1 - share) * (weight * training / share + (1 - weight) * usual_rate)
    return Savings(1 - fmean(done), saved)


def _has_curve(trial: Observation) -> bool:
    return bool(trial.curves and trial.curves[0].steps)


def _share_done(trial: Observation, peers: Sequence[Finished]) -> float:
    """By the peers' steps, since a curve of one point does not show where it began."""
    step = trial.curves[0].steps[-1]
    return min(max(median(peer.curve.elapsed(step) / peer.curve.length for peer in peers), 1e-6), 1)
