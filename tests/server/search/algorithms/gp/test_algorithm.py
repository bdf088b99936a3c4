import math
import random
import statistics
from dataclasses import replace
from itertools import pairwise

import pytest

from tests.server.search.examples import PLANE, bowl
from tests.server.search.spaces import algorithm_for, categorical, floats, ints, least, pending, search, space_of
from tunery_server.search import Observation, Suggester

pytestmark = pytest.mark.filterwarnings("error")


def test_it_starts_in_the_middle_and_soon_finds_the_bottom_of_a_bowl():
    trials = search(algorithm_for(PLANE, "gp"), bowl, 20)
    assert trials[0].point == {"x": 0, "y": 0}
    assert least(trials) < 0.001


def test_it_copes_with_values_over_many_orders_of_magnitude():
    assert least(search(algorithm_for(PLANE, "gp"), lambda point: (math.expm1(bowl(point)[0] / 2),), 30)) < 0.01


def test_it_finds_the_best_branch_of_a_conditional_space():
    space = space_of(
        kind=categorical("a", "b", "c"),
        lr=floats(1e-6, 1, scale="log"),
        depth=ints(1, 9, when={"kind": ["b"]}),
        x=floats(-5, 5, when={"kind": ["a"]}),
    )

    def losses_of(point):
        own = abs(point["depth"] - 7) / 4 if "depth" in point else 1 + point.get("x", 1) ** 2
        return ((math.log10(point["lr"]) + 2) ** 2 + own,)

    assert least(search(algorithm_for(space, "gp"), losses_of, 35)) < 0.01


def test_noise_and_outliers_do_not_lead_it_astray():
    rng = random.Random(0)

    def losses_of(point):
        return (bowl(point)[0] + rng.gauss(0, 0.3) + (1000 if rng.random() < 0.1 else 0),)

    later = search(algorithm_for(PLANE, "gp"), losses_of, 40)[25:]
    assert statistics.median(bowl(trial.point)[0] for trial in later) < 0.5


def test_a_batch_spreads_around_the_pending_trials():
    def ripples(point):
        return (math.sin(point["x"]) * math.cos(point["y"]),)

    done, suggester = search(algorithm_for(PLANE, "sobol"), ripples, 12), Suggester(algorithm_for(PLANE, "gp"))
    suggester.observe(done)
    places = [tuple(trial.point.values()) for trial in pending(suggester, done, 40)]
    assert min(math.dist(one, other) for at, one in enumerate(places) for other in places[:at]) > 0.05


def test_it_finds_the_best_point_within_a_constraint():
    trials = search(algorithm_for(PLANE, "gp"), bowl, 30, excesses_of=lambda point: (point["x"] + 3,))
    assert 16 <= least(trials) < 16.2


def test_it_finds_the_best_point_within_a_rule():
    ruled = PLANE.under([lambda point: point["x"] <= -3], checked=True)
    assert 16 <= least(search(algorithm_for(ruled, "gp"), bowl, 25)) < 16.2


@pytest.mark.parametrize(("name", "trials", "settings"), [("gp", 30, {}), ("nsga2", 120, {"population": 12})])
def test_with_two_objectives_it_spreads_along_the_front(name, trials, settings):
    def losses_of(point):
        return ((point["x"] - 2) ** 2 + (point["y"] - 1) ** 2, (point["x"] + 2) ** 2 + (point["y"] - 1) ** 2)

    points = [trial.point for trial in search(algorithm_for(PLANE, name, objectives=2, **settings), losses_of, trials)]
    assert {math.floor(point["x"]) for point in points if abs(point["y"] - 1) < 0.3} >= {-2, -1, 0, 1}
    assert statistics.median(abs(point["y"] - 1) for point in points[trials // 2 :]) < 0.5


def test_results_of_an_earlier_study_on_another_scale_lead_it_sooner():
    space = space_of(**{name: floats(0, 1) for name in "abcd"})

    def rugged(point):
        return (sum(1 - math.exp(-((5 * (value - 0.8)) ** 2)) for value in point.values()),)

    earlier = search(algorithm_for(space, "sobol"), rugged, 100)
    warm = algorithm_for(space, "gp")
    warm.earlier = [[replace(trial, losses=(1000 + 50 * trial.losses[0],)) for trial in earlier]]
    assert least(search(warm, rugged, 9)) < least(search(algorithm_for(space, "gp"), rugged, 9)) / 3


def test_a_long_study_is_handed_over_and_says_so():
    rng, gp = random.Random(0), algorithm_for(PLANE, "auto")
    trials = [Observation(n, point := PLANE.sample(rng), bowl(point), False) for n in range(1, 501)]
    gp.observe(trials[:499])
    assert bowl(gp.propose(500, 0))[0] < 0.01
    gp.observe(trials[499:])
    assert gp.propose(501, 0).origin == gp.explain(500)[0] == "tpe"
    assert gp.explain(499)[0] == "gp"


def test_after_the_handover_it_proposes_what_tpe_would():
    trials = search(algorithm_for(PLANE, "sobol"), bowl, 12)
    gp, tpe = algorithm_for(PLANE, "gp", handover=12), algorithm_for(PLANE, "tpe")
    for algorithm in (gp, tpe):
        algorithm.observe(trials)
    assert gp.propose(13, 0).point == tpe.propose(13, 0)


LINE = space_of(x=floats(0, 1))


def least_gap(trials):
    places = sorted(trial.point["x"] for trial in trials)
    return min(right - left for left, right in pairwise(places))


def test_it_spends_no_trial_on_a_step_too_small_to_matter():
    assert least_gap(search(algorithm_for(LINE, "gp"), lambda point: (abs(point["x"] - 0.5),), 16)) > 0.0009


def test_where_results_tie_it_takes_longer_steps():
    assert least_gap(search(algorithm_for(LINE, "gp"), lambda point: (round(abs(point["x"] - 0.5), 1),), 16)) > 0.005


def test_on_a_plateau_it_covers_the_space_until_it_finds_the_dip():
    def dip(point):
        return (min(0, math.dist((point["x"], point["y"]), (3.8, -3.8)) - 1.5),)

    assert least(search(algorithm_for(PLANE, "gp"), dip, 30)) < -1.2


def test_it_does_not_keep_crashing_at_the_edge_of_what_works():
    suggester, failed = Suggester(algorithm_for(LINE, "gp")), []
    for number in range(1, 41):
        point = next(suggester.suggest(number, 1, lambda _: set())).point
        failed.append(point["x"] > 0.5)
        suggester.observe([Observation(number, point, None if failed[-1] else (-point["x"],), False, failed[-1])])
    assert sum(failed[15:]) <= 3


def needle(point):
    return (1 - math.exp(-sum((value - 0.85) ** 2 for value in point.values()) / 0.1),)


def from_defaults(default, losses_of, count):
    space = space_of(**{name: floats(0, 1, default=default) for name in "abcde"})
    suggester = Suggester(algorithm_for(space, "gp"))
    trials = [Observation(1, first := space.default_point(), losses_of(first), False)]
    for number in range(2, count + 1):
        suggester.observe(trials[-1:])
        point = next(suggester.suggest(number, 1, lambda _: set())).point
        trials.append(Observation(number, point, losses_of(point), False))
    return trials


def test_it_searches_near_good_defaults():
    trials = from_defaults(0.75, needle, 15)
    assert least(trials) < trials[0].losses[0] / 2


def test_it_leaves_bad_defaults():
    assert least(from_defaults(0.05, lambda point: (sum((value - 0.85) ** 2 for value in point.values()),), 25)) < 0.02


def test_under_a_cost_budget_it_prefers_the_cheaper_of_equally_good_points():
    def mean_y(max_cost):
        gp = algorithm_for(PLANE, "gp")
        gp.task.spec.budget.max_cost = max_cost
        done = search(algorithm_for(PLANE, "sobol"), lambda point: ((point["x"] - 1) ** 2 - 0.001 * point["y"],), 10)
        gp.observe([replace(trial, cost=math.exp(trial.point["y"])) for trial in done])
        return statistics.fmean(gp.propose(number, 0)["y"] for number in (12, 15, 18))

    assert mean_y(1e6) < -3 < mean_y(0)
