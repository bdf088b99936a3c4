from math import inf, nan

import pytest

from tunery.errors import InvalidArgumentError
from tunery.v1 import spec_pb2
from tunery.values import encode_map
from tunery_server.search import Progress, Standing, make_stopper


def stopper(name="Median", **settings):
    return make_stopper(spec_pb2.EarlyStopping(name=name, settings=encode_map(settings)), ["m"])


@pytest.mark.parametrize("maximize", [False, True])
@pytest.mark.parametrize(
    ("latest", "best", "peers", "stops"),
    [
        (2.1, 2.1, [3, 1, 2], True),
        (2, 2, [3, 1, 2], False),
        (9, 1.5, [3, 1, 2], False),
        (2.6, 2.6, [1, 2, 3, 4], True),
        (2.4, 2.4, [1, 2, 3, 4], False),
        (9, 9, [1, 2], False),
        (9, 9, [1, 2, nan], False),
        (2.1, 2.1, [nan, 3, nan, 1, 2], True),
        (nan, 0, [1, 2, 3], True),
        (nan, None, [1, 2], False),
        (inf, None, [1, 2, 3], True),
        (9, 9, [1, inf, inf], False),
        (9, 9, [-inf, -inf, inf, inf], False),
        (1.7e308, 1.7e308, [1.6e308] * 4, True),
    ],
)
def test_a_trial_stops_only_when_strictly_worse_than_the_median(latest, best, peers, stops, maximize):
    sign = -1 if maximize else 1
    standing = Standing("m", maximize, sign * latest, best and sign * best, [sign * peer for peer in peers])
    assert (stopper().decide(5, [standing]) is not None) == stops


def test_the_reason_gives_the_numbers():
    reason = stopper().decide(4.0, [Standing("accuracy", True, 0.5, 0.61, [0.7, 0.8, 0.9])])
    assert reason == "its best accuracy, 0.61, is worse than the median of 3 other trials, 0.8"


def test_the_reason_has_enough_digits_to_show_the_difference():
    assert "1.00000001," in stopper().decide(1, [Standing("loss", False, 2, 1.00000001, [1, 1, 1])])


def test_with_several_objectives_a_trial_stops_only_when_it_lags_on_all():
    slow, wrong, right = (Standing(m, False, v, v, [1, 2, 3]) for m, v in [("time", 5), ("loss", 5), ("loss", 1)])
    assert stopper().decide(1, [slow, right]) is None
    assert stopper().decide(1, []) is None
    assert all(metric in stopper().decide(1, [slow, wrong]) for metric in ("time", "loss"))


def test_the_settings_decide_when_a_decision_is_due():
    assert [stopper().is_due(Progress(-5, reports)) for reports in (2, 3)] == [False, True]
    eager = stopper(min_reports=1, warmup_steps=2.5, min_trials=1.0)
    assert [eager.is_due(Progress(step, 1)) for step in (2, 2.5)] == [False, True]
    assert "1 other trial," in eager.decide(3, [Standing("loss", False, 2, 2, [1])])


@pytest.mark.parametrize("name", ["", "none", "None"])
def test_no_rule_is_the_default(name):
    assert stopper(name) is None


@pytest.mark.parametrize(
    ("name", "settings", "field", "words"),
    [
        ("medain", {}, "name", "did you mean `median`"),
        ("", {"min_trials": 1}, "name", "add `name: median`"),
        ("none", {"min_trials": 1}, "settings.min_trials", "has no settings"),
        ("median", {"warmup": 1}, "settings.warmup", "did you mean `warmup_steps`"),
        ("median", {"min_trials": 0}, "settings.min_trials", "1 or more"),
        ("median", {"min_trials": 101}, "settings.min_trials", "100 or fewer"),
        ("median", {"min_reports": 1.5}, "settings.min_reports", "whole"),
        ("median", {"warmup_steps": "3"}, "settings.warmup_steps", "without quotes"),
    ],
)
def test_a_bad_rule_is_refused_with_the_fix(name, settings, field, words):
    with pytest.raises(InvalidArgumentError) as caught:
        stopper(name, **settings)
    assert caught.value.field == f"early_stopping.{field}"
    assert words in caught.value.problem
