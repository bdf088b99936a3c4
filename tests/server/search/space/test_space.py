import math
import random
import sys
from collections import Counter
from unittest.mock import Mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.server.search.spaces import categorical, discrete, floats, ints, space_of
from tunery.errors import InvalidArgumentError
from tunery.values import canonical
from tunery_server.search import Space

MIXED = space_of(
    lr=floats(1e-5, 1, scale="log"),
    drop=floats(0, 0.5, step=0.1),
    layers=ints(1, 7, step=2),
    batch=discrete(16, 32.5),
    optimizer=categorical("sgd", "adam", 1),
    momentum=floats(0, 1, when={"optimizer": ["sgd"]}),
)

GOOD = {"batch": 16, "drop": 0.3, "layers": 3, "lr": 1.0, "optimizer": "adam"}


def points(space):
    return [space.point_at(index) for index in range(space.size)]


def draws(parameter, count=3000):
    space, rng = space_of(x=parameter), random.Random(0)
    return [space.sample(rng)["x"] for _ in range(count)]


@pytest.mark.parametrize(
    ("parameter", "values"),
    [
        (floats(0, 0.45, step=0.1), [0.0, 0.1, 0.2, 0.3, 0.4]),
        (floats(0.1, 0.7, step=0.2), [0.1, 0.3, 0.5, 0.7]),
        (floats(-0.1, 0.1, step=0.1), [-0.1, 0.0, 0.1]),
        (floats(1e-5, 3e-5, step=1e-5, scale="log"), [1e-5, 2e-5, 3e-5]),
        (floats(-1e308, 1e308, step=1e308), [-1e308, 0.0, 1e308]),
        (floats(0.3, 0.3), [0.3]),
        (floats(-0.0, 0), [0.0]),
        (floats(2, 2, scale="log"), [2.0]),
        (floats(0.3, 0.1 + 0.2), [0.3, 0.1 + 0.2]),
        (ints(1, 8, step=3.0), [1, 4, 7]),
        (ints(5, 6, step=10), [5]),
        (ints(2**63 - 2, 2**63 - 1, scale="log"), [2**63 - 2, 2**63 - 1]),
        (discrete(64, 0.5, 16), [0.5, 16, 64]),
        (categorical(1, 1.0, "1", True, None, [1], {"a": 1}), [1, 1.0, "1", True, None, [1], {"a": 1}]),
    ],
)
def test_a_finite_parameter_has_exactly_these_values(parameter, values):
    space = space_of(x=parameter)
    assert canonical(points(space)) == canonical([{"x": value} for value in values])
    assert canonical([space.admit(point) for point in points(space)]) == canonical(points(space))
    assert set(map(canonical, draws(parameter, 300))) == set(map(canonical, values))


@pytest.mark.parametrize(
    ("parameter", "middle"),
    [
        (floats(-1e308, 1e308), 0),
        (floats(1e-6, 1, scale="log"), 1e-3),
        (floats(5e-324, sys.float_info.max, scale="log"), 1e-8),
        (floats(0.001, 10, step=0.001, scale="log"), 0.07),
        (ints(-(2**63), 2**63 - 1), 0),
        (ints(1, 2**63 - 1, scale="log"), 2**31),
    ],
)
def test_draws_are_spread_evenly_on_the_scale(parameter, middle):
    values = draws(parameter)
    assert 0.46 < sum(value < middle for value in values) / len(values) < 0.54
    assert all(space_of(x=parameter).contains({"x": value}) for value in (min(values), max(values)))


def test_the_ends_of_a_linear_range_are_as_likely_as_the_rest():
    assert all(900 < count < 1100 for count in Counter(draws(floats(0, 1, step=0.5))).values())


FINITE = st.floats(allow_nan=False, allow_infinity=False)


@given(FINITE, FINITE, st.none() | st.integers(1, 10**12), st.booleans(), st.randoms(use_true_random=True))
def test_any_range_admits_its_own_points_unchanged(one, other, steps, log, rng):
    low, high = sorted((one, other))
    step = {} if steps is None else {"step": max(high / 2 / steps - low / 2 / steps, 2 * math.ulp(max(-low, high)))}
    space = space_of(x=floats(low, high, scale="log" if log and low > 0 else "linear", **step))
    for point in (space.sample(rng), space.point_at(0), space.point_at(space.lattice_size - 1)):
        assert low <= point["x"] <= high
        assert canonical(space.admit(point)) == canonical(point)


def test_a_condition_tells_one_from_true():
    space = space_of(a=categorical(1, True, 1.0), b=discrete(5, when={"a": [True]}))
    assert canonical(points(space)) == canonical([{"a": 1}, {"a": True, "b": 5}, {"a": 1.0}])
    assert not space.contains({"a": 1, "b": 5})


def test_the_normal_form_has_each_number_in_its_own_type_and_is_stable():
    typed = space_of(
        f=floats(0, 1, step=0.1),
        i=ints(8.0, 1e3, step=2.0, scale="log"),
        d=discrete(4, 1, 2.5),
        c=categorical("z", "a", when={"f": [1, 0.1 + 0.2, 1.0], "i": [10.0], "d": [4.0]}),
    )
    normal = {
        "f": floats(0.0, 1.0, step=0.1, scale="linear"),
        "i": ints(8, 1000, step=2, scale="log"),
        "d": discrete(1, 2.5, 4),
        "c": categorical("z", "a", when={"f": [0.3, 1.0], "i": [10], "d": [4]}),
    }
    assert typed.normal_form() == normal == Space(normal).normal_form()


def test_changing_what_a_space_returns_does_not_change_it():
    space = space_of(x=categorical([1]))
    space.point_at(0)["x"].append(2)
    space.normal_form()["x"].Clear()
    assert space.point_at(0) == {"x": [1]}
    assert space.normal_form() == {"x": categorical([1])}


def test_a_point_given_by_hand_takes_the_types_of_the_space():
    admitted = MIXED.admit({"optimizer": "adam", "lr": 1, "layers": 3.0, "drop": 0.1 + 0.2, "batch": 16.0})
    assert repr(admitted) == repr(GOOD)


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"layer": 3}, "layer", "did you mean `layers`"),
        ({"optimizer": "sgd"}, "momentum", 'missing; give it a value, since it is active when `optimizer` is in ["sgd'),
        ({"momentum": 0.5}, "momentum", "active only when"),
        ({"lr": 2}, "lr", "from 1e-05 to 1.0"),
        ({"lr": math.nan}, "lr", "not a finite number"),
        ({"lr": True}, "lr", "not a number"),
        ({"lr": "0.1"}, "lr", "without quotes"),
        ({"drop": 0.31}, "drop", "the nearest value is 0.3"),
        ({"drop": 0.6}, "drop", "from 0.0 to 0.5"),
        ({"layers": 2}, "layers", "between two steps"),
        ({"layers": 2.5}, "layers", "not a whole number"),
        ({"layers": 10**400}, "layers", "64 bits"),
        ({"batch": [16]}, "batch", "not a number"),
        ({"batch": 17}, "batch", "not one of"),
        ({"optimizer": "adma"}, "optimizer", 'did you mean `"adam"`'),
        ({"optimizer": True}, "optimizer", "not one of"),
    ],
)
def test_a_point_outside_the_space_is_refused_with_the_cause(change, field, words):
    with pytest.raises(InvalidArgumentError) as caught:
        MIXED.admit(GOOD | change)
    assert caught.value.field == f"parameters.{field}"
    assert words in caught.value.problem
    assert not MIXED.contains(GOOD | change)


def test_drawing_points_counts_toward_the_work_of_keeping_the_rules(monkeypatch):
    monkeypatch.setattr("tunery_server.search.space.space._MOST_RULE_WORK", 5000)
    wide = space_of(**{f"x{n}": floats(0, 1) for n in range(100)})
    with pytest.raises(InvalidArgumentError, match="none of 10 points keeps the rules"):
        wide.under([Mock(return_value=False, cost=1, comparisons=(), is_linear=False)])
