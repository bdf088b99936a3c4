import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tunery.integrations.sklearn.racing import Entrant, Race


def race_of(*scores, fits=100):
    race = Race(5, fits, 5, drops=True)
    race.entrants += [Entrant(list(each)) for each in scores]
    return race


def test_a_point_is_judged_against_the_leaders_on_the_same_fold():
    hard_first = race_of([0.5, 0.9, 0.9, 0.9, 0.9], [0.48, 0.88, 0.88, 0.88, 0.88], [0.55])
    easy_first = race_of([0.99, 0.7, 0.7, 0.7, 0.7], [0.97, 0.68, 0.68, 0.68, 0.68], [0.9])
    assert hard_first.next_round().continuing == {2: 2}
    assert easy_first.next_round().continuing == {}
    assert easy_first.entrants[2].dropped_at == pytest.approx(0.9 - 0.29 * 4 / 5)


def test_a_small_lag_is_forgiven_where_the_leaders_luck_varies_between_folds():
    steady = race_of([0.8] * 5, [0.79] * 5, [0.78])
    erratic = race_of([0.8, 0.9, 0.7, 0.9, 0.7], [0.79, 0.69, 0.89, 0.69, 0.89], [0.78])
    assert (steady.next_round().continuing, erratic.next_round().continuing) == ({}, {2: 2})


def test_points_start_at_different_folds_once_there_are_leaders_to_compare_them_with():
    early, late = race_of([0.5]), race_of([0.9] * 5, [0.8] * 5)
    for _ in range(4):
        early.join()
        late.join()
    assert [each.start for each in early.entrants[1:]] == [0, 0, 0, 0]
    assert [each.start for each in late.entrants[2:]] == [2, 3, 4, 0]


def test_points_that_started_at_different_folds_are_compared_fold_by_fold():
    race = race_of([10, 20, 30, 40, 50])
    race.entrants += [Entrant([29, 39, 49, 9, 19], start=2), Entrant([45, 5], start=4)]
    assert race.estimates()[2] == pytest.approx((25, 0))


def test_with_no_leaders_the_two_most_promising_finish_first():
    assert race_of([0.1], [0.9], [math.nan], [0.5], [0.3]).next_round() == ({1: 5, 3: 5}, 0)


def test_the_last_fits_finish_the_best_dropped_point():
    race = race_of([0.9] * 5, [0.8] * 5, [0.1], [0.5], fits=16)
    assert race.next_round() == ({}, 0)
    assert race.last_round() == {3: 5}


@given(st.integers(1, 12), st.integers(1, 12), st.integers(1, 30), st.booleans(), st.integers(0, 999))
def test_a_race_spends_its_budget_and_leaves_no_point_undecided(folds, n_iter, fits_per_round, drops, seed):
    race, rng = Race(folds, folds * n_iter, fits_per_round, drops=drops), np.random.default_rng(seed)
    while True:
        continuing, new = race.next_round()
        joining = dict.fromkeys(range(len(race.entrants), len(race.entrants) + new), race.first_folds)
        for _ in joining:
            race.join()
        if not (wanted := (continuing | joining) or race.last_round()):
            break
        for index, count in wanted.items():
            scores = race.entrants[index].scores
            scores += [math.nan if rng.random() < 0.03 else index % 4 + rng.normal() for _ in range(len(scores), count)]

    assert folds * (n_iter - 1) < sum(len(each.scores) for each in race.entrants) <= folds * n_iter
    assert len(race.entrants) >= n_iter
    sound = [each for each in race.entrants if not each.has_failed]
    means = [np.mean(each.scores) for each in sound if race.is_complete(each)]
    assert all(race.is_complete(each) or each.dropped_at < max(means) for each in sound)


def test_less_than_a_round_of_fits_goes_to_dropped_points_and_not_to_new_ones():
    race = Race(5, 24, 20, drops=True)
    race.entrants += [Entrant([0.9] * 5), Entrant([0.8] * 5), *(Entrant([score]) for score in (0.1, 0.2, 0.3))]
    assert (race.next_round(), race.last_round()) == (({}, 0), {3: 5, 4: 5})
