import numpy as np
import pytest

from tests.server.search.spaces import categorical, discrete, floats, ints, parameter, ruled, space_of, weights
from tunery_server.search.space.sobol_design import SobolDesign
from tunery_server.search.space.unit_cube import UnitCube


def mixed(*rules):
    return ruled(
        *rules,
        kind=categorical("x", "y"),
        width=categorical(4, 1, 2),
        n=ints(0, 6),
        size=discrete(1, 2, 8),
        rate=floats(1e-3, 10, scale="log"),
        shift=parameter("float", mean=0, std=1),
        extra=floats(0, 5, when=[{"kind": ["y"]}, {"size": [8]}]),
    )


SPACES = {
    "simplex": lambda: weights(20),
    "equality": lambda: weights(6, "{} == 12", ints(0, 12)),
    "chain": lambda: weights(5, "w0 < w1 < w2 < w3 < w4"),
    "mixed": lambda: mixed("n + width + rate + extra | default(1) <= 5", "shift >= extra"),
}


def test_a_cell_is_active_while_any_alternative_holds():
    space = space_of(
        p=ints(0, 1), q=ints(0, 1), r=ints(0, 1, when=[{"p": [1]}, {"q": [1]}]), s=ints(0, 1, when={"r": [1]})
    )
    cube, points = UnitCube(space), [space.point_at(index) for index in range(space.size)]
    assert cube.active(cube.encode(points)).tolist() == [[name in point for name in cube.columns] for point in points]


@pytest.mark.parametrize("rules", [["n + size < 2 * width", "rate - shift <= extra"], ["n <= 3 and rate * size < 1"]])
def test_a_row_breaks_the_rules_exactly_if_its_point_does(rules):
    cube = UnitCube(space := mixed(*rules))
    rows = cube.snap(cube.from_uniform(np.random.default_rng(0).random((150, cube.width))))
    broken = cube.breaks_rules(rows).tolist()
    assert broken == [not all(rule(cube.decode(row)) for rule in space.rules) for row in rows]
    assert 10 < sum(broken) < 140


@pytest.mark.parametrize("name", SPACES)
def test_sampled_perturbed_and_designed_points_keep_the_linear_rules_and_differ(name):
    cube, rng = UnitCube(space := SPACES[name]()), np.random.default_rng(0)
    rows = cube.sample(20, rng)
    moved = cube.perturb(rows, np.full((20, 1), 0.3), rng, np.ones((20, 1)))
    design = SobolDesign(space, 1)
    points = [*map(cube.decode, np.vstack([rows, moved])), *(design.point(n, n % 3 / 2) for n in range(9))]
    assert all(map(space.allows, points))
    assert len({str(point) for point in points}) > 35


def test_a_rule_whose_sum_could_overflow_is_still_kept():
    cube = UnitCube(ruled("a + 0 * b <= 0.5", a=floats(0, 1), b=floats(-1e308, 1e308)))
    assert cube.breaks_rules(np.array([[0.4, 0.9], [0.6, 0.9]])).tolist() == [False, True]


def test_a_row_outside_becomes_the_nearest_one_inside():
    projected = UnitCube(weights(3)).project(np.array([[0.9, 0.5, 0.1], [0.2, 0.3, 0.1]]))
    assert projected == pytest.approx(np.array([[0.7, 0.3, 0], [0.2, 0.3, 0.1]]), abs=1e-6)


def test_a_design_with_no_spread_starts_in_the_middle_of_what_the_rules_allow():
    assert list(SobolDesign(weights(9), 1).point(0, spread=0).values()) == pytest.approx([0.1] * 9, abs=0.035)


def test_new_rows_and_points_keep_to_fixed_values_and_a_trial_with_others_is_still_admitted():
    space = space_of(kind=categorical("x", "y"), rate=floats(0, 4), extra=floats(0, 1, when={"kind": ["y"]}))
    cube = UnitCube(space.fixing({"kind": "y", "rate": 3.0}))
    rows = cube.sample(20, np.random.default_rng(0))
    points = list(map(cube.decode, rows))
    assert {(point["kind"], point["rate"]) for point in points} == {("y", 3.0)}
    assert len({point["extra"] for point in points}) == 20
    assert cube.encode(points) == pytest.approx(rows)
    assert cube.space.admit({"kind": "x", "rate": 1.0}) == {"kind": "x", "rate": 1.0}
