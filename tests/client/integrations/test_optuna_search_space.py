import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.trial import TrialState, create_trial

from tunery.integrations.optuna.search_space import PLAN_ATTRIBUTE, SearchSpace


def trials_of(*objectives, each=20):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    for objective in objectives:
        study.optimize(objective, n_trials=each)
    return study.trials


def conditions(trials):
    return {key: parameter.get("when") for key, parameter in SearchSpace(trials, 100).parameters.items()}


def by_branch(trial, high=2):
    is_first = trial.suggest_categorical("kind", ["a", "b"]) == "a"
    return trial.suggest_float("x", 0, high) if is_first else trial.suggest_float("x", 10, 20)


def test_a_loop_gives_conditions_on_its_count():
    def objective(trial):
        return sum(trial.suggest_int(f"units_{i}", 4, 64) for i in range(trial.suggest_int("layers", 1, 3)))

    assert conditions(trials_of(objective)) == {
        "0000_layers": None,
        "0001_units": None,
        "0002_units": {"0000_layers": [2, 3]},
        "0003_units": {"0000_layers": [3]},
    }


def test_a_range_for_each_branch_is_a_parameter_for_each():
    found = conditions(trials_of(by_branch))
    assert sorted(found[key]["0000_kind"] for key in ("0001_x", "0002_x")) == [[0], [1]]


def test_an_edit_to_one_branch_leaves_out_only_the_trials_outside_the_new_range():
    trials = trials_of(by_branch, lambda trial: by_branch(trial, high=1))
    space = SearchSpace(trials, 100)
    outside = [trial for trial in trials if 1 < trial.params["x"] <= 2]
    assert outside
    assert [trial for trial in trials if space.point_of(trial) is None] == outside
    for trial in trials:
        if trial.params["x"] <= 1:
            assert space.plan_of(space.point_of(trial))["x"] == pytest.approx(trial.params["x"])


def test_a_range_that_follows_another_value_is_searched_by_position():
    trials = trials_of(lambda trial: trial.suggest_float("y", 0, trial.suggest_float("x", 0, 1)))
    space = SearchSpace(trials, 100)
    for trial in trials:
        x, y = trial.params["x"], trial.params["y"]
        assert space.point_of(trial) == pytest.approx({"0000_x": x, "0001_y": y / x})


def test_a_trial_that_broke_off_makes_no_condition_and_stands_at_its_plan():
    trials = trials_of(lambda trial: trial.suggest_int("x", 0, 3) + trial.suggest_float("y", 0, 1), each=1)
    broken = create_trial(state=TrialState.FAIL, system_attrs={PLAN_ATTRIBUTE: {"x": 0.1, "y": 0.9}})
    broken.number, broken.params, broken.distributions = 1, {"x": 0}, {"x": trials[0].distributions["x"]}
    assert SearchSpace([*trials, broken], 100).point_of(broken) == {"0000_x": 0, "0001_y": 0.9}
    assert conditions([*trials, broken]) == {"0000_x": None, "0001_y": None}


def test_a_branch_that_a_long_study_has_left_stays_in_the_space():
    def trial_with(number, name):
        trial = create_trial(params={name: 0.5}, distributions={name: FloatDistribution(0, 1)}, value=0)
        trial.number = number
        return trial

    trials = [trial_with(number, "rare" if number == 100 else "usual") for number in range(200)]
    assert conditions(trials).keys() == {"0000_usual", "0001_rare"}


def test_numbers_among_categories_have_an_order():
    def objective(trial):
        trial.suggest_categorical("mixed", [1, 2, None])
        return trial.suggest_categorical("batch", [64, 16, 32])

    assert SearchSpace(trials_of(objective, each=1), 100).parameters == {
        "0000_mixed": {"type": "categorical", "values": [0, 1, 2]},
        "0001_batch": {"type": "discrete", "values": [16, 32, 64]},
    }
