import math
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import optuna
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState, create_trial

from tunery.integrations.optuna import TunerySampler
from tunery.integrations.optuna.search_space import PLAN_ATTRIBUTE

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")


def run(objective, trials, seed=0, **options):
    study = optuna.create_study(sampler=TunerySampler(seed), **options)
    study.optimize(objective, n_trials=trials, catch=ZeroDivisionError)
    return study


def points(study):
    return [trial.params for trial in study.trials]


def distinct(study):
    return len({repr(sorted(point.items())) for point in points(study)})


def bowl(trial):
    return (trial.suggest_float("x", 0, 1) - 0.8) ** 2 + (trial.suggest_float("y", 0, 1) - 0.3) ** 2


def branches(trial):
    if trial.suggest_categorical("model", ["a", "b"]) == "a":
        return 0.1 + (trial.suggest_float("a", 0, 1) - 0.5) ** 2
    return (math.log10(trial.suggest_float("b", 1e-4, 1, log=True)) + 3) ** 2 / 10


def grid(trial):
    return trial.suggest_int("x", 0, 3) + trial.suggest_int("y", 0, 2)


def test_it_finds_the_best_branch_and_the_best_value_in_it():
    study = run(branches, 16)
    assert study.best_params == {"model": "b", "b": pytest.approx(1e-3, rel=0.1)}


def test_it_maximizes():
    assert run(lambda trial: -bowl(trial), 14, direction="maximize").best_value > -1e-3


def test_it_searches_a_loop_of_layers():
    def objective(trial):
        widths = [trial.suggest_float(f"width {layer}", 0, 1) for layer in range(trial.suggest_int("layers", 1, 3))]
        return abs(len(widths) - 2) / 4 + sum((width - 0.2) ** 2 for width in widths)

    assert run(objective, 20).best_value < 1e-3


def test_it_searches_a_range_that_ends_at_another_value_and_a_branch_on_a_float():
    def objective(trial):
        x = trial.suggest_float("x", 0.1, 1)
        loss = (x - 0.8) ** 2 + (trial.suggest_float("y", 0, x) - 0.2) ** 2
        return loss + ((trial.suggest_float("z", 0, 1) - 0.7) ** 2 if x > 0.4 else 0)

    study = run(objective, 25)
    assert study.best_value < 2e-3
    assert all(point["y"] <= point["x"] for point in points(study))


def test_after_a_range_is_narrowed_the_trials_inside_it_still_count():
    study = optuna.create_study(sampler=TunerySampler(0))
    wide = {"x": FloatDistribution(0, 10)}
    study.add_trials(
        [create_trial(params={"x": x / 2}, distributions=wide, value=(x / 2 - 2.2) ** 2) for x in range(21)]
    )
    study.optimize(lambda trial: (trial.suggest_float("x", 1.5, 5) - 2.2) ** 2, n_trials=1)
    assert study.trials[-1].params["x"] == pytest.approx(2.2, abs=0.1)


def test_every_point_of_a_finite_tree_is_tried_before_any_is_repeated_and_then_it_goes_on():
    def objective(trial):
        kind = trial.suggest_categorical("kind", [None, True, math.nan])
        if kind is None:
            return trial.suggest_float("step", 0, 0.3, step=0.1)
        return trial.suggest_int("size", 1, 3, log=True) if kind is True else trial.suggest_int("only", 7, 7)

    study = run(objective, 8)
    assert distinct(study) == 8
    study.optimize(objective, n_trials=2)
    assert [trial.state for trial in study.trials] == [TrialState.COMPLETE] * 10


@pytest.mark.filterwarnings("ignore:Choices for a categorical")
def test_any_name_and_any_distribution_of_optunas_is_taken():
    space = {
        "": FloatDistribution(-1e308, 1e308),
        "a = b\n" * 50: FloatDistribution(1e-300, 1e300, log=True),
        "fine": FloatDistribution(0, 1, step=1e-6),
        "narrow": FloatDistribution(1, 1 + 1e-15),
        "seed": IntDistribution(0, 2**62),
        "odd": IntDistribution(-5, 7, step=4),
        "sizes": CategoricalDistribution([64, 16, 0.5]),
        "twins": CategoricalDistribution([1, 1.0, True, 2, math.inf]),
        "objects": CategoricalDistribution([(1, 2), [3], dict, {"a": 1}]),
        "many": CategoricalDistribution(range(10_001)),
    }
    study = optuna.create_study(sampler=TunerySampler(0))
    for number in range(8):
        trial = study.ask(space)
        assert all(space[name]._contains(space[name].to_internal_repr(value)) for name, value in trial.params.items())
        study.tell(trial, number % 3 * 1e300)
    assert distinct(study) == 8


def test_like_a_draw_it_never_lands_on_the_end_of_a_continuous_range():
    study = run(lambda trial: trial.suggest_float("low", 0, 1) - trial.suggest_float("high", 0.1, 1, log=True), 10)
    assert study.best_value == pytest.approx(-1, abs=1e-4)
    assert all(point["low"] > 0 and np.float32(point["high"]) < 1 for point in points(study))


def test_a_whole_number_that_optuna_stores_as_a_float_stays_in_its_range():
    assert 2**62 < run(lambda trial: -trial.suggest_int("seed", 0, 2**63 - 1), 8).best_params["seed"] < 2**63


def test_a_space_beyond_the_limits_of_the_search_is_still_sampled(monkeypatch):
    monkeypatch.setattr("tunery.integrations.optuna.sampler.MAX_PARAMETERS", 2)
    monkeypatch.setattr("tunery_server.search.space.lattice._MAX_WORK", 5)
    assert distinct(run(branches, 8)) == 8


def test_it_spreads_over_the_front_of_several_objectives():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return x + (y - 0.7) ** 2, x - (y - 0.7) ** 2

    study = run(objective, 18, directions=["minimize", "maximize"])
    front = [trial.params["x"] for trial in study.best_trials if abs(trial.params["y"] - 0.7) < 0.1]
    assert len(front) >= 8
    assert max(front) - min(front) > 0.7


@pytest.mark.skipif(not hasattr(optuna.Trial, "set_constraint"), reason="Optuna 4 has only `constraints_func`")
def test_it_keeps_to_constraints():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        trial.set_constraint("least", 0.6 - x)
        return x

    assert min(point["x"] for point in points(run(objective, 12)) if point["x"] >= 0.6) < 0.61


def test_it_keeps_to_the_constraints_of_a_function():
    study = optuna.create_study(sampler=TunerySampler(0, constraints_func=lambda trial: [0.6 - trial.params["x"]]))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=12)
    assert 0.6 <= study.best_value < 0.61


def refuse(trial):
    raise optuna.TrialPruned


@pytest.mark.parametrize("fail", [lambda _: 1 / 0, lambda _: math.inf, refuse], ids=["raises", "inf", "pruned"])
def test_it_keeps_away_from_where_trials_give_no_result(fail):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        return fail(trial) if x > 0.7 else -x

    study = run(objective, 16)
    assert sum(point["x"] > 0.8 for point in points(study)[8:]) <= 1
    assert study.best_value < -0.6


def test_pruned_trials_lead_it_by_their_curves():
    study = optuna.create_study(sampler=TunerySampler(0), direction="maximize")
    for x in range(11):
        steps = range(300 if x in (0, 10) else 100)
        curve = {step: -((x - 6.4) ** 2) - 50 / (1 + step) for step in steps}
        result = {"value": curve[299]} if x in (0, 10) else {"state": TrialState.PRUNED}
        space = {"x": FloatDistribution(0, 10)}
        study.add_trial(create_trial(params={"x": x}, distributions=space, intermediate_values=curve, **result))
    assert study.ask().suggest_float("x", 0, 10) == pytest.approx(6.4, abs=0.3)


def test_under_hyperband_it_learns_from_every_bracket():
    def objective(trial):
        loss = bowl(trial)
        for step in range(9):
            trial.report(loss + 1 / (1 + step), step)
            if trial.should_prune():
                raise optuna.TrialPruned
        return loss

    study = run(objective, 18, study_name="brackets", pruner=optuna.pruners.HyperbandPruner(1, 9))
    assert study.get_trials(states=[TrialState.PRUNED])
    assert study.best_value < 1e-3


def slope(trial):
    return (trial.suggest_float("x", 0, 1) - trial.suggest_float("y", 0, 1)) ** 2 + trial.params["y"] / 5


@pytest.mark.parametrize("way", ["enqueued", "partial", "asked first"])
def test_the_rest_of_a_point_is_chosen_to_suit_a_value_that_is_fixed(way):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(slope, n_trials=30)
    study.sampler = TunerySampler(0)
    if way == "enqueued":
        study.enqueue_trial({"y": 0.8})
    elif way == "partial":
        study.sampler = optuna.samplers.PartialFixedSampler({"y": 0.8}, study.sampler)
    else:
        study.enqueue_trial({"x": 0.8})
    study.optimize(slope, n_trials=1)
    assert study.trials[-1].params == pytest.approx({"x": 0.8, "y": 0.7 if way == "asked first" else 0.8}, abs=0.05)


def test_trials_that_are_asked_for_together_get_different_points():
    study = run(grid, 1)
    trials = [study.ask() for _ in range(11)]
    for name, high in ("x", 3), ("y", 2):
        for trial in trials:
            trial.suggest_int(name, 0, high)
    assert distinct(study) == 12


def test_positions_that_round_to_the_values_of_an_earlier_trial_are_passed_over():
    def objective(trial):
        a = trial.suggest_int("a", 1, 12)
        return abs(a - 8) + abs(trial.suggest_int("b", 0, a) - 3)

    assert distinct(run(objective, 22)) == 22


def test_a_space_that_was_used_up_is_searched_again_once_it_is_widened_or_gains_a_parameter():
    study = run(lambda trial: abs(trial.suggest_int("x", 0, 3) - 2), 6)
    study.optimize(lambda trial: abs(trial.suggest_int("x", 0, 7) - 2), n_trials=4)
    assert {point["x"] for point in points(study)[6:]} == {4, 5, 6, 7}
    study.optimize(lambda trial: abs(trial.suggest_int("x", 0, 7) - 2) + trial.suggest_float("y", -1, 1), n_trials=6)
    assert study.best_params == {"x": 2, "y": pytest.approx(-1, abs=0.05)}


def test_threads_get_different_points():
    study = run(grid, 1)
    study.optimize(grid, n_trials=11, n_jobs=4)
    assert distinct(study) == 12


def test_a_point_that_another_process_chose_meanwhile_is_given_up(monkeypatch):
    study = run(grid, 1)
    ours, theirs = study.ask(), study.ask()
    store = study._storage.set_trial_system_attr
    first = []

    def store_for_both(trial_id, key, plan):
        if not first:
            first.append(plan)
            store(theirs._trial_id, PLAN_ATTRIBUTE, plan)
        store(trial_id, key, plan)

    monkeypatch.setattr(study._storage, "set_trial_system_attr", store_for_both)
    grid(ours), grid(theirs)
    assert study.trials[2].system_attrs[PLAN_ATTRIBUTE] == first[0]
    assert distinct(study) == 3


@pytest.fixture(scope="module")
def uninterrupted():
    return points(run(branches, 9, seed=1))


@pytest.mark.parametrize("kind", ["sqlite", "journal"])
def test_a_study_that_is_resumed_gets_the_same_points(kind, tmp_path, uninterrupted):
    def storage():
        if kind == "sqlite":
            return f"sqlite:///{tmp_path}/optuna.db"
        return optuna.storages.JournalStorage(JournalFileBackend(f"{tmp_path}/optuna.log"))

    for _ in range(3):
        study = run(branches, 3, seed=1, storage=storage(), study_name="resumed", load_if_exists=True)
    assert points(study) == uninterrupted


def test_a_pickled_study_carries_on_with_the_same_points(uninterrupted):
    study = pickle.loads(pickle.dumps(run(branches, 7, seed=1)))
    study.optimize(branches, n_trials=2)
    assert points(study) == uninterrupted


def test_a_sampler_that_served_one_study_takes_nothing_of_it_to_the_next():
    used = run(lambda trial: -bowl(trial), 6, study_name="same")
    second = optuna.create_study(sampler=used.sampler, study_name="same")
    earlier = run(bowl, 6)
    second.add_trials(earlier.trials)
    for study in second, earlier:
        study.optimize(bowl, n_trials=1)
    assert points(second) == points(earlier)


def test_other_seeds_and_no_seed_give_other_points():
    assert len({repr(points(run(bowl, 2, seed))) for seed in (0, 1, None, None)}) == 4


def test_a_long_study_hands_over_to_tpe_and_still_learns():
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(bowl, n_trials=520)
    study.sampler = TunerySampler(0)
    study.optimize(bowl, n_trials=5)
    assert sorted(trial.value for trial in study.trials[-5:])[2] < 0.03


def test_the_users_program_keeps_its_blas_threads_and_copying_a_study_loads_no_search():
    program = """
import sys, optuna, scipy.linalg, threadpoolctl
import tunery.integrations.optuna.importer, tunery.integrations.optuna.exporter
assert "tunery_server" not in sys.modules
from tunery.integrations.optuna import TunerySampler
threadpoolctl.threadpool_limits(2, "blas")
before = threadpoolctl.threadpool_info()
optuna.create_study(sampler=TunerySampler()).optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=7)
assert "tunery_server.search.surrogate.fit" in sys.modules
assert threadpoolctl.threadpool_info() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_example_runs(capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples/optuna/tune.py"))
    assert capsys.readouterr().out.startswith("accuracy 0.9")
