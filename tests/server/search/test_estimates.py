import random
from statistics import fmean

import pytest

from tunery_server.search.estimates import Estimate, NoiseModel


def winner(points):
    model = NoiseModel.fit(points)
    index = min(range(len(points)), key=lambda index: model.estimate(points[index]).mean)
    return index, model.estimate(points[index])


def test_without_a_repeat_a_result_is_its_own_estimate_and_has_no_error():
    assert winner([{0: 2.0}, {0: 1.0}]) == (1, Estimate(1.0, None, 1))


def test_exact_results_stay_as_they_are():
    assert winner([{0: 0.1, 1: 0.1, 2: 0.1}, {0: 0.2}]) == (0, Estimate(0.1, 0, 3))


def test_a_clear_winner_keeps_its_mean():
    points = [{0: 1.0, 1: 1.2, 2: 0.8}, {0: 5.1, 1: 4.9, 2: 5.0}, {0: 9.0, 1: 8.9, 2: 9.1}]
    assert winner(points)[1].mean == pytest.approx(1)


@pytest.mark.parametrize("spread", [0, 0.5, 2])
def test_the_winner_is_not_flattered_by_having_been_picked(spread):
    rng, raw, errors, held = random.Random(0), [], [], []
    for _ in range(120):
        truths = [rng.gauss(0, spread) for _ in range(30)]
        points = [{seed: rng.gauss(truth, 1) for seed in range(3)} for truth in truths]
        index, estimate = winner(points)
        raw.append(fmean(points[index].values()) - truths[index])
        errors.append(estimate.mean - truths[index])
        held.append(abs(errors[-1]) < 1.645 * estimate.error)
    assert abs(fmean(errors)) < 0.6 * -fmean(raw) + 0.1
    assert fmean(held) > 0.8


def test_a_seed_that_is_hard_for_every_point_does_not_count_against_those_that_ran_on_it():
    effects = [-1, 1, 0.5]
    repeated = [{seed: truth + effect for seed, effect in enumerate(effects)} for truth in (0, 0.2, 0.3, 0.4)]
    assert winner([*repeated, {0: 0.5 + effects[0]}])[0] == 0


def test_the_noise_is_that_of_the_leaders():
    leaders = [{0: n, 1: n + 0.1, 2: n - 0.1} for n in range(6)]
    assert NoiseModel.fit([{0: 50, 1: 150, 2: 90}, *leaders]).std == pytest.approx(0.1)


@pytest.mark.parametrize("others_repeated", [0, 1, 3])
def test_a_run_that_blew_up_does_not_count_as_the_noise_of_other_points(others_repeated):
    rng = random.Random(0)
    runs = [4 if place < others_repeated else 1 for place in range(12)]
    points = [{seed: rng.gauss(0.3 + place / 100, 0.002) for seed in range(runs[place])} for place in range(12)]
    unstable = {0: 0.29, 1: 500.0}
    index, estimate = winner([*points, unstable])
    assert (index, estimate.mean) == (0, pytest.approx(0.3, abs=0.06 if others_repeated == 0 else 0.005))
    assert estimate.error < 0.2
    assert NoiseModel.fit([*points, unstable]).estimate(unstable).error > 200
