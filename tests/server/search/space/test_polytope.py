import random
import subprocess
import sys
from collections import Counter
from statistics import fmean, pstdev

import pytest

from tests.server.search.spaces import categorical, discrete, floats, ints, parameter, ruled, space_of, weights
from tunery.errors import InvalidArgumentError


def draws(space, count):
    rng = random.Random(0)
    return [space.sample(rng) for _ in range(count)]


@pytest.mark.parametrize("count", [7, 20, 50])
def test_weights_are_uniform_on_the_simplex(count):
    space = weights(count)
    points = draws(space, 1000 // count)
    assert all(map(space.allows, points))
    # Each weight has the distribution Beta(1, count).
    values = [value * (count + 1) for point in points for value in point.values()]
    assert fmean(values) == pytest.approx(1, abs=0.03)
    assert pstdev(values) == pytest.approx((count / (count + 2)) ** 0.5, abs=0.08)


@pytest.mark.parametrize(
    ("rule", "each"),
    [
        ("0.999 <= {} <= 1", floats(0, 1)),
        ("{} == 20", ints(0, 50)),
        ("{} == 1", floats(0, 1, step=0.05)),
        ("{} < 5", ints(0, 100)),
        ("{} <= 12", ints(1, 10**6, scale="log")),
        ("{} <= 1e-5", floats(1e-7, 1, scale="log")),
        ("{} >= 16", parameter("float", mean=0, std=1)),
        ("{} <= 1", floats(0, 1, quantum=0.1)),
        ("{} <= 14", discrete(1, 2, 4, 8, 16, 32)),
        ("not 3 * ({}) / 2 - w0 > 1 and w1 >= 2 * w2", floats(0, 1)),
    ],
)
def test_every_draw_keeps_a_rule_that_hardly_any_random_point_does(rule, each):
    space = weights(8, rule, each)
    points = draws(space, 15)
    assert all(space.contains(point) for point in points)
    assert len({str(point) for point in points}) >= 13


def test_a_chain_gives_the_order_statistics_of_uniform_draws():
    names = "abcdefgh"
    points = draws(ruled(" < ".join(names), **{name: floats(0, 9) for name in names}), 60)
    assert [fmean(point[name] for point in points) for name in names] == pytest.approx(range(1, 9), abs=0.5)


def test_the_solutions_of_an_equality_are_equally_likely():
    counts = Counter(tuple(point.values()) for point in draws(weights(3, "{} == 3", ints(0, 9)), 300))
    assert len(counts) == 10
    assert 15 < min(counts.values()) < max(counts.values()) < 48


def test_a_log_scale_keeps_its_distribution_inside_the_rule():
    points = draws(ruled("a <= 1e-6", a=floats(1e-8, 1e8, scale="log")), 200)
    assert sum(point["a"] < 1e-7 for point in points) == pytest.approx(100, abs=20)


def test_a_rule_binds_only_the_points_in_which_its_parameters_are_active():
    space = ruled("a + b <= 0.01", kind=categorical("x", "y"), a=floats(0, 1), b=floats(0, 1, when={"kind": ["y"]}))
    points = draws(space, 60)
    assert all(map(space.allows, points))
    assert 15 < sum(point["a"] > 0.01 for point in points) < 45


def test_an_inactive_parameter_can_count_as_a_number():
    space = ruled("a + b | default(0.5) <= 0.51", n=ints(1, 2), a=floats(0, 1), b=floats(0, 1, when={"n": [2]}))
    points = draws(space, 40)
    assert all(map(space.allows, points))
    assert 0 < max(point["a"] for point in points if point["n"] == 1) <= 0.01


def test_other_rules_are_kept_by_rejection_on_top():
    space, rng = weights(12, "{} <= 1 and w0 * w1 > 0.005"), random.Random(0)
    assert all(space.allows(space.draw(rng)) for _ in range(5))
    assert not all(map(space.allows, draws(space, 5)))


def test_rules_that_are_not_linear_leave_the_seeded_points_as_they_are():
    parameters = {"a": floats(0, 1), "b": ints(0, 9)}
    assert draws(ruled("a * b < 1", **parameters), 20) == draws(space_of(**parameters), 20)


def test_a_sum_that_is_exact_in_decimals_is_allowed():
    assert weights(2, "{} <= 0.3").allows({"w0": 0.1, "w1": 0.2})
    assert not weights(2, "{} < 0.3").allows({"w0": 0.1, "w1": 0.2})


def test_an_equality_of_continuous_parameters_is_refused_with_what_to_do():
    with pytest.raises(InvalidArgumentError, match=r"require\[0\]: `w1` is continuous.*work it out.*`step`"):
        weights(2, "{} == 1")


def test_linear_rules_that_contradict_each_other_are_refused(monkeypatch):
    monkeypatch.setattr("tunery_server.search.space.space._MOST_RULE_WORK", 100_000)
    with pytest.raises(InvalidArgumentError, match="random points keeps all the rules; loosen"):
        ruled("a < b", "b < a", a=floats(0, 1), b=floats(0, 1))


def test_drawing_inside_linear_rules_loads_no_numpy(pytestconfig):
    code = "from tests.server.search.spaces import weights; import sys; weights(9); sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=pytestconfig.rootpath, check=False).returncode == 0
