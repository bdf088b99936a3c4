"""Compares the best trial with the user's defaults, by their runs alone. Pure."""

import math
from statistics import mean, stdev

from tunery.v1 import manager_pb2 as pb
from tunery.v1.resources_pb2 import TrialState
from tunery.values import canonical
from tunery_server.search.estimates import Estimate
from tunery_server.store.records import PooledResult, TrialRecord
from tunery_server.studies.analysis.sample import Sample
from tunery_server.studies.results.pooling import pool

_CONFIDENCE = 0.975


def expected_of_best(sample: Sample) -> Estimate | None:
    point = _pooled(sample, sample.best) if sample.best else None
    return _estimate(sample, point) if point else None


def over_defaults(sample: Sample) -> pb.Gain | None:
    if not (baseline := _baseline(sample)):
        return None
    space = sample.definition.space
    tuned = {name for name in baseline.parameters if space.dimensions[name].count > 1}
    gain = pb.Gain(
        trial=baseline.first_trial,
        state=TrialState.Value(f"TRIAL_STATE_{baseline.state.upper()}"),
        without_default=sorted(tuned - space.defaults.keys()),
    )
    if not ((point := _pooled(sample, baseline)) and (own := _estimate(sample, point))):
        return gain
    noise, best, losses = sample.noise(0), expected_of_best(sample), point.samples[0]
    gain.value, gain.violates = sample.definition.objectives[0].loss(mean(losses.values())), bool(point.violation)
    # Under population-based training, the best trial has been trained for longer.
    if not (best and sample.best) or sample.best.first_trial == gain.trial or sample.definition.algorithm.has_parents:
        return gain
    gain.mean = own.mean - best.mean
    if best.error is not None and own.error is not None:
        # The noise is measured among the leaders, and poor points are often noisier.
        own_error = max(own.error, stdev(losses.values()) / math.sqrt(len(losses)) if len(losses) > 1 else 0)
        gain.error = math.hypot(best.error, own_error)
        gain.beyond_noise = is_beyond_noise(gain.mean, gain.error, noise.degrees)
    return gain


def is_beyond_noise(difference: float, error: float, degrees: int) -> bool:
    """By Student's t, for a noise that was measured with so many degrees of freedom."""
    if not error:
        return difference > 0
    from scipy.special import stdtrit  # SciPy is slow to load.

    return bool(difference > error * stdtrit(max(degrees, 1), _CONFIDENCE))


def _baseline(sample: Sample) -> TrialRecord | None:
    """The first trial that had the present defaults; one with a result, if there is any."""
    defaults = {name: canonical(value) for name, value in sample.definition.space.defaults.items()}

    def has_defaults(trial: TrialRecord) -> bool:
        own = {name: canonical(value) for name, value in trial.parameters.items()}
        is_complete = trial.origin == "default" or own.keys() <= defaults.keys()
        return is_complete and all(own[name] == defaults[name] for name in own.keys() & defaults.keys())

    found = list(filter(has_defaults, sample.comparable)) if defaults else []
    return min(found, key=lambda trial: trial.loss is None, default=None)


def _pooled(sample: Sample, trial: TrialRecord) -> PooledResult | None:
    runs = [each for each in sample.comparable if each.first_trial == trial.first_trial]
    return pool(runs, sample.definition.objectives, sample.definition.bounds)


def _estimate(sample: Sample, point: PooledResult) -> Estimate | None:
    return next(iter(sample.estimator.estimates(point)), None)
