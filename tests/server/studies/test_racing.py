import random

import pytest

import tunery
from tests.rig import spec


def run(client, result, **sections):
    sections = {"algorithm": {"name": "random", "seed": 0}, "repeats": "auto", "budget": {"max_trials": 60}, **sections}
    study = client.create_study(spec(**sections))
    while (trial := study.suggest()) is not None:
        trial.complete(result(trial))
    return study, [trial for trial in study.list_trials() if trial.repeat_of]


def noisy(std):
    return lambda trial: trial["x"] + random.Random(f"{trial['x']} {trial.seed}").gauss(0, std)


@pytest.mark.parametrize("result", [lambda trial: trial["x"], lambda _: 1])
def test_exact_results_cost_one_repeat(client, result):
    study, repeats = run(client, result, budget={"max_trials": 24})
    assert len(repeats) == 1
    assert study.best_trial().estimate["loss"].error == 0


def test_noise_is_found_though_the_best_point_turns_it_off(client):
    def result(trial):
        return trial["dropout"] + trial["x"] / 10 + trial["dropout"] * random.Random(trial.number).random()

    space = {"x": {"type": "float", "min": 0, "max": 1}, "dropout": {"type": "discrete", "values": [0.0, 0.1, 0.2]}}
    study, repeats = run(client, result, parameters=space, budget={"max_trials": 24})
    assert study.best_trial()["dropout"] == 0
    assert repeats[0]["dropout"] > 0
    assert len(repeats) > 1


@pytest.mark.parametrize(("epochs", "probes"), [(1, 2), (3, 1)])
def test_coarse_results_cost_a_second_repeat_unless_whole_curves_agree(client, epochs, probes):
    def result(trial):
        loss = random.Random(trial["x"]).randrange(5)
        for epoch in range(1, epochs + 1):
            trial.report({"loss": loss + epochs - epoch}, step=epoch)
        return loss

    assert len(run(client, result, budget={"max_trials": 40})[1]) == probes


def test_noisy_results_end_with_a_race_among_the_leaders(client):
    study, repeats = run(client, noisy(0.2))
    assert 6 <= len(repeats) <= 11
    assert repeats[-1].number == 60
    assert all(trial["x"] < 0.5 for trial in repeats)
    best = study.best_trial()
    assert best.estimate["loss"].mean > best.metrics["loss"]


def test_a_small_budget_keeps_its_few_repeats_for_the_end(client):
    _, repeats = run(client, noisy(0.2), budget={"max_trials": 24})
    assert [trial.number for trial in repeats] == [13, 23, 24]


def test_slight_noise_leaves_the_budget_to_the_search(client):
    assert len(run(client, noisy(1e-6))[1]) <= 3


def test_one_lucky_run_does_not_meet_the_target(client):
    def result(trial):
        return 0 if trial.number == 2 else 0.05 + trial.number / 1e4 if trial["x"] < 0.2 else 1

    study, repeats = run(client, result, objective={"metric": "loss", "goal": "minimize", "target": 0.1})
    assert repeats[0].repeat_of == 2
    assert "target" in study.message
    assert study.best_trial()["x"] < 0.2
    assert study.best_trial().estimate["loss"].count == 3


def test_a_small_noisy_space_is_raced_and_then_ends(client):
    study, repeats = run(client, noisy(1), parameters={"x": {"type": "discrete", "values": [0, 0.5, 50]}})
    assert len(repeats) > 4
    assert {trial["x"] for trial in repeats} == {0, 0.5}
    assert "exhausted" in study.message


def test_the_race_comes_before_patience_ends_the_study(client):
    study, repeats = run(client, noisy(0.3), budget={"patience": 12})
    assert len(repeats) >= 3
    assert "patience" in study.message


def test_the_race_fits_into_a_cost_budget(client):
    def result(trial):
        return {"loss": noisy(0.3)(trial), "dollars": 2}

    _, repeats = run(client, result, budget={"max_cost": 90, "cost_metric": "dollars"})
    assert repeats[-1].number == 45


def test_repeats_leave_no_gaps_in_a_sobol_sequence(client):
    def places(name, repeats):
        sections = {"algorithm": {"name": "sobol", "seed": 0}, "budget": {"max_trials": 4 * repeats}}
        study, _ = run(client, lambda _: 1, name=name, repeats=repeats, **sections)
        return [trial["x"] for trial in study.list_trials() if not trial.repeat_of]

    assert places("twice", 2) == places("once", 1)


def test_a_warm_start_goes_by_each_points_mean(client):
    results = {0: [0, 10], 1: [2, 2], 2: [9, 9]}
    space = {"x": {"type": "int", "min": 0, "max": 2}}
    run(client, lambda trial: results[trial["x"]][bool(trial.repeat_of)], name="old", parameters=space, repeats=2)
    assert client.create_study(spec(parameters=space, warm_start=["old"])).suggest()["x"] == 1


def test_a_cost_limit_does_not_change_its_unit_unnoticed(client):
    study = client.create_study(spec(budget={"max_cost": "2h"}))
    with pytest.raises(tunery.InvalidArgumentError, match="unit of `max_cost`"):
        study.update(budget={"cost_metric": "dollars"})


@pytest.mark.parametrize(("target", "ending"), [({}, "max_trials"), ({"target": 0.3}, "target")])
def test_a_program_that_cannot_run_a_point_twice_costs_two_trials_and_no_more(client, target, ending):
    objective, budget = {"metric": "loss", "goal": "minimize", **target}, {"max_trials": 20, "max_failed": 1}
    algorithm = {"name": "random", "seed": 0}
    study = client.create_study(spec(objective=objective, repeats="auto", budget=budget, algorithm=algorithm))
    while (trial := study.suggest()) is not None:
        trial.fail("the folder exists") if trial.repeat_of else trial.complete(trial["x"])
    assert (study.state, len(study.list_trials("failed"))) == ("succeeded", 2)
    assert ending in study.message
