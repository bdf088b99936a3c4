import math

import pytest

from tests.replies import trial_status
from tunery import Estimate
from tunery.analysis.estimates import result_text, with_error


@pytest.mark.parametrize(
    ("mean", "error", "text"),
    [
        (0.312345, 0.00412, "0.312 ± 0.004"),
        (0.312345, 0.00149, "0.3123 ± 0.0015"),
        (12345.6, 432.1, "12300 ± 400"),
        (-0.0001, 0.05, "0.00 ± 0.05"),
        (3.14159e-9, 4.2e-11, "3.14e-09 ± 4e-11"),
        (3.14159e12, 1.23e10, "3.142e+12 ± 1.2e+10"),
        (0.31234567, 0, "0.312346"),
        (0.31234567, None, "0.312346"),
        (math.inf, 1, "inf"),
    ],
)
def test_a_mean_is_rounded_to_its_error(mean, error, text):
    assert with_error(Estimate(mean=mean, error=error, count=2)) == text


@pytest.mark.parametrize(
    ("trial", "text"),
    [
        (trial_status(1, 0.298, (0.298, None, 1)), "loss=0.298"),
        (trial_status(1, 0.298, (0.298, 0, 2)), "loss=0.298"),
        (trial_status(1, 2, (3, 0.5, 6)), "loss=3.0 ± 0.5 on a new seed (from 6 runs; its first run gave 2)"),
        (trial_status(4, 2, (3, 0.5, 6), repeat_of=1), "loss=3.0 ± 0.5 on a new seed (from 6 runs; this run gave 2)"),
        (trial_status(1, 2, (3, 0.5, 1)), "loss=3.0 ± 0.5 on a new seed (from 1 run, which gave 2)"),
        (trial_status(1, None, (3, 0.5, 2), state="failed"), "loss=3.0 ± 0.5 on a new seed (from 2 runs)"),
    ],
)
def test_only_a_noisy_result_is_told_as_an_estimate(trial, text):
    assert result_text(trial) == text
