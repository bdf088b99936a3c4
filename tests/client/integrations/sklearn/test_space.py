import random

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.decomposition import PCA

from tunery import InvalidArgumentError
from tunery.integrations.sklearn.space import SearchSpace
from tunery_server.search import Space


def spaces(parameters):
    ours = SearchSpace(parameters, np.random.RandomState(0))
    return ours, Space(ours.searched_parameters())


def every(parameters):
    ours, space = spaces(parameters)
    return [ours.params(space.point_at(index)) for index in range(space.size)]


def draws(distribution):
    (ours, space), rng = spaces({"x": distribution}), random.Random(0)
    return [ours.params(space.sample(rng))["x"] for _ in range(300)]


@pytest.mark.parametrize(
    "values",
    [
        [None, "passthrough", PCA(2), PCA(2), PCA, (50,), [50], (50, 50), {0: 1, 1: 5}, np.eye(2), np.inf, 2**70],
        [lambda: 1, lambda: 2, "<lambda>"],
        [1, 1.0, True, "1"],
        [0.5, 2, 10],
    ],
)
@pytest.mark.parametrize("is_study_file", [False, True])
def test_the_estimator_gets_the_very_objects_of_a_list(values, is_study_file):
    found = every({"x": {"type": "categorical", "values": values} if is_study_file else values})
    assert [id(each["x"]) for each in found] == list(map(id, values))


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (range(9, 0, -4), [1, 5, 9]),
        (np.array([3, 1, 2, 1]), [1, 2, 3]),
        (np.array(["b", "a", "b"]), ["b", "a"]),
        (pd.Series([0.5, 0.25], index=[7, 8]), [0.25, 0.5]),
        (stats.randint(2, 6), [2, 3, 4, 5]),
        (stats.bernoulli(0.1), [0, 1]),
    ],
)
def test_each_value_of_a_sequence_or_a_discrete_distribution_is_one_point(given, expected):
    assert [each["x"] for each in every({"x": given})] == expected


def test_whole_numbers_stay_ints():
    assert {type(value) for each in (stats.poisson(4), range(10**12)) for value in draws(each)} == {int}


def test_a_very_long_list_is_thinned_from_end_to_end():
    ours, space = spaces({"x": np.arange(25_000)})
    assert [ours.params(space.point_at(index))["x"] for index in (0, space.size - 1)] == [0, 24_999]


@pytest.mark.parametrize(
    "distribution", [stats.loguniform(1e-5, 1), stats.expon(scale=100), stats.norm, stats.beta(2, 5)]
)
def test_a_continuous_distribution_keeps_its_shape(distribution):
    assert stats.kstest(draws(distribution), distribution.cdf).pvalue > 0.01


def test_the_search_cannot_reach_the_end_of_a_distribution():
    ours, space = spaces({"C": stats.uniform(0, 4)})
    assert 0 < ours.params(space.point_at(0))["C"] < 0.01


def test_an_object_with_only_rvs_is_drawn_from():
    class Layers:
        def rvs(self, random_state):
            return (16,) * random_state.randint(1, 4)

    assert {each["x"] for each in every({"x": Layers()})} == {(16,), (16, 16), (16, 16, 16)}
    assert np.allclose([value.sum() for value in draws(stats.dirichlet([1, 1]))], 1)


def test_each_dict_of_a_list_is_a_branch_with_its_own_values():
    found = every([{"kernel": ["rbf"], "C": [1, 2]}, {"C": [3], "my step__degree": [4]}, {}])
    assert found == [{"C": 1, "kernel": "rbf"}, {"C": 2, "kernel": "rbf"}, {"C": 3, "my step__degree": 4}, {}]


def test_when_may_name_a_plain_list_of_its_own_branch():
    degree = {"type": "int", "min": 2, "max": 3, "when": {"kernel": ["poly"]}}
    found = every([{"kernel": ["rbf", "poly"], "degree": degree}, {"kernel": ["poly"]}])
    assert sorted((each["kernel"], each.get("degree", 0)) for each in found) == [
        ("poly", 0),
        ("poly", 2),
        ("poly", 3),
        ("rbf", 0),
    ]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"C": 1.0}, r"parameters.C: expected a list.*found 1.0"),
        ({"kernel": "rbf"}, "put a single value"),
        ({"C": {1, 2}}, "those of a set"),
        ({"C": []}, "parameters.C.values: there are no values"),
        ({"C": stats.uniform(1, -1)}, "`scale` is above 0"),
        ({"C": {"type": "float", "low": 1}}, "parameters.C.low: unknown key"),
        ({"C": {"type": "float", "min": 0, "max": 1, "scale": "log"}}, "parameters.C.min: a log scale"),
        ([], "this list is empty"),
        (["C"], "expected a dict"),
    ],
)
def test_a_wrong_parameter_is_refused_by_name(parameters, message):
    with pytest.raises(InvalidArgumentError, match=message):
        spaces(parameters)
