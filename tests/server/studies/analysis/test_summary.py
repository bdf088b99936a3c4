"""The summary's claims, on studies whose answers are known. `benchmarks.summary` measures how often they hold."""

import math
import random

import pytest

from benchmarks.summary import problems, studies
from tests import rig
from tunery.errors import FailedPreconditionError
from tunery.studyfile.yaml import Document

pytestmark = rig.on_sqlite

UNIT = {"type": "float", "min": 0, "max": 1}
LR = {"type": "float", "min": 1e-5, "max": 1e-2, "scale": "log"}


def search(client, parameters, loss, trials=24, name="s", **sections):
    sections = {"algorithm": {"name": "sobol", "seed": 1}, "budget": {"max_trials": trials}, **sections}
    study = client.create_study(rig.spec(name=name, parameters=parameters, **sections))
    study.optimize(loss, catch=RuntimeError)
    return study


def noise(trial, std):
    return random.Random(f"{trial.parameters} {trial.seed}").gauss(0, std)


def test_a_range_that_is_too_narrow_is_named_and_its_line_can_be_pasted(client):
    parameters = {"lr": LR | {"default": 1e-3}, "x": UNIT | {"default": 0.9}, "dummy": UNIT | {"default": 0.3}}
    study = search(
        client,
        parameters,
        lambda t: (math.log10(t["lr"]) + 1.5) ** 2 + 4 * (t["x"] - 0.4) ** 2,
        20,
        algorithm={"name": "gp", "seed": 1},
    )
    summary = study.summary()
    on_bound = sum(trial["lr"] > 0.0087 for trial in study.list_trials())
    assert summary.at_bounds == [{"parameter": "lr", "side": "max"}]
    assert (summary["stay_at_default"], summary["more_trials"]) == (["dummy"], "likely")
    assert f"its upper end, where {on_bound} of 20 trials sat" in str(summary)
    assert "  lr: {type: float, min: 1e-05, max: 0.1, scale: log, default: 0.001}\n" in str(summary)

    pasted = Document.parse("pasted", summary["widened"]["lr"]).data
    study.update(parameters=parameters | pasted, budget={"max_trials": 32})
    study.optimize(lambda t: (math.log10(t["lr"]) + 1.5) ** 2 + 4 * (t["x"] - 0.4) ** 2)
    after = study.summary()
    assert (after.at_bounds, after["more_trials"]) == ([], "unlikely")
    assert after.best["lr"] > 0.02


def test_a_bound_on_which_trials_crowd_is_mentioned_without_a_claim_if_nothing_near_it_was_tried(client):
    study, rng = client.create_study(rig.spec(parameters={"x": UNIT, "y": UNIT})), random.Random(1)
    for x in [0, 0.1, 0.2, 0.3, 0.35, 0.4, 0.45, 0.5] + [1] * 10:
        study.add_trial({"x": x, "y": rng.random()}, (x - 0.8) ** 2 + rng.gauss(0, 0.005))
    summary = study.summary()
    assert (summary.at_bounds, summary["more_trials"] == "unlikely") == ([], False)
    assert "10 of 18 trials sat on the upper end of `x`, but" in str(summary)
    assert "  x: {type: float, min: 0.0, max: 2.0}" in str(summary)


def test_a_maximised_metric_points_to_the_same_bound_and_a_gain_above_zero(client):
    objective = {"metric": "loss", "goal": "maximize"}
    parameters = {"x": {**UNIT, "min": 0.5, "default": 0.9}}
    summary = search(client, parameters, lambda t: 1 - t["x"], 10, objective=objective).summary()
    assert summary.at_bounds == [{"parameter": "x", "side": "min"}]
    assert summary["gain"]["value"] == pytest.approx(0.1)
    assert summary["gain"]["mean"] == pytest.approx(0.9 - summary.best["x"])


def test_a_bound_that_no_program_could_pass_is_not_too_narrow(client):
    parameters = {"dropout": {**UNIT, "max": 0.5}, "subsample": {**UNIT, "min": 0.5}}
    study = search(client, parameters, lambda t: t["dropout"] - t["subsample"], 14, algorithm={"name": "gp", "seed": 1})
    summary = study.summary()
    assert (summary.best.parameters, summary.at_bounds) == ({"dropout": 0, "subsample": 1}, [])


def test_a_parameter_that_decides_among_good_trials_cannot_stay_at_its_default(client):
    parameters = {"lr": LR, "x": UNIT | {"default": 0.95}, "dummy": UNIT | {"default": 0.5}, "free": UNIT}
    summary = search(client, parameters, lambda t: math.exp(t["lr"] * 500) + (t["x"] - 0.3) ** 2, 60).summary()
    assert summary.importance["x"] < 0.05
    figure = client.get_study("s").plot.importance()
    assert figure.data[0].x[::-1] == tuple(summary.importance.values())
    assert f"held-out R² {summary['r_squared']:.2f}" in figure.layout.xaxis.title.text
    assert (summary["matter"], summary["stay_at_default"], summary["any_value"]) == (["lr"], ["dummy"], ["free"])


def test_a_default_far_from_every_trial_is_not_said_to_do_as_well(client):
    study = client.create_study(rig.spec(parameters={"x": UNIT | {"default": 0.05}, "y": UNIT | {"default": 0.5}}))
    study.abandon(1)
    rng = random.Random(0)
    for _ in range(14):
        x, y = rng.uniform(0.8, 1), rng.random()
        study.add_trial({"x": x, "y": y}, (y - 0.5) ** 2 + 10 * max(0.7 - x, 0))
    summary = study.summary()
    assert summary["matter"] == ["y"]
    assert "x" not in summary["stay_at_default"]


@pytest.mark.parametrize(
    ("loss", "sections"),
    [
        (lambda t: math.nan if t["x"] > 0.87 else 2 - t["x"], {}),
        (lambda t: {"loss": 2 - t["x"], "size": t["x"]}, {"constraints": [{"metric": "size", "max": 0.87}]}),
        (lambda t: 2 - t["x"], {"require": ["x <= 1"]}),
    ],
)
def test_a_range_is_not_too_narrow_where_something_else_bars_the_way(client, loss, sections):
    study = client.create_study(rig.spec(**sections))
    for step in range(21):
        study.add_trial({"x": step / 20}, loss({"x": step / 20}))
    summary = study.summary()
    assert (summary.best["x"] > 0.8, summary["margin"] > 0) == (True, True)
    assert summary.at_bounds == []


def test_no_default_is_called_good_enough_where_a_constraint_may_need_the_parameter(client):
    parameters = {"x": UNIT, "width": UNIT | {"default": 0.6}}
    constraints = [{"metric": "size", "max": 0.5}]
    study = search(client, parameters, lambda t: {"loss": t["x"], "size": t["width"]}, constraints=constraints)
    assert study.summary()["stay_at_default"] == []
    study.update(constraints=[])
    assert study.summary()["stay_at_default"] == ["width"]


def test_an_exact_search_is_not_called_noisy_and_nothing_is_said_of_what_it_has_not_tried(client):
    parameters = {"x": UNIT, "flag": {"type": "categorical", "values": [False, True]}}
    study = search(client, parameters, lambda t: (t["x"] - 0.3) ** 2, 25, algorithm={"name": "gp", "seed": 2})
    summary = study.summary()
    assert (summary["matter"], summary["more_trials"], summary["any_value"]) == (["x"], "unlikely", ["flag"])
    assert (summary["expected"], study.predict_best(), summary["r_squared"] > 0.99) == (None, {}, True)
    study.update(parameters=parameters | {"z": UNIT | {"default": 0}})
    summary = study.summary()
    assert (summary["stay_at_default"], summary["more_trials"], "`z`" in str(summary)) == ([], None, False)


def test_pure_noise_gets_no_gain_bound_or_importance(client):
    claims = []
    for seed in range(10):
        problem = problems.problem_of("noise", seed)
        problem.trials, problem.sections["algorithm"]["name"] = 14, "gp" if seed < 3 else "random"
        studies.run(study := studies.create(client, problem, str(seed)), problem)
        summary = study.summary()
        claims.append(bool(summary["gain"]["beyond_noise"] or summary.at_bounds or summary.importance))
    assert sum(claims) <= 1


def test_importance_is_refused_everywhere_if_its_model_does_not_predict(client, raw):
    study = search(client, dict.fromkeys("abc", UNIT), lambda t: noise(t, 1))
    reply = raw.GetImportance(study="s")
    assert (dict(reply.importance), reply.r_squared < 0.2) == ({}, True)
    with pytest.raises(FailedPreconditionError, match="does not predict held-out trials"):
        study.importance()
    assert not study.plot.importance().data
    assert "does not predict held-out trials" in str(study.summary())


@pytest.mark.parametrize(("std", "is_beyond"), [(0.01, True), (2, False)])
def test_a_gain_is_held_against_the_noise_that_repeats_measure(client, std, is_beyond):
    study = search(client, {"x": UNIT | {"default": 0.9}}, lambda t: (t["x"] - 0.3) ** 2 + noise(t, std), 18, repeats=3)
    summary = study.summary()
    assert summary["gain"]["beyond_noise"] == is_beyond
    assert summary["expected"] == summary["best"]["estimate"]["loss"]
    assert ("beyond the noise" in str(summary)) == is_beyond
    assert summary["gain"]["mean"] == pytest.approx(0.36, abs=3 * std)


def test_without_repeats_a_few_trials_show_no_gain_beyond_the_noise(client):
    summary = search(client, {"x": UNIT | {"default": 0.9}, "y": UNIT}, lambda t: t["x"], 4).summary()
    assert summary["gain"] | {"mean": 0} == {"trial": 1, "value": 0.9, "mean": 0, "error": None, "beyond_noise": False}
    assert "(trial 1, in which tunery chose `y`)" in str(summary)
    assert "  tunery confirm s\n" in str(summary)


def test_defaults_that_fail_or_win_give_no_gain(client):
    def fails_at_default(trial):
        if trial.number == 1:
            raise RuntimeError("no")
        return trial["x"]

    failed = search(client, {"x": UNIT | {"default": 0.9}}, fails_at_default, 3).summary()
    won = search(client, {"x": UNIT | {"default": 0}}, lambda t: t["x"], 3, name="won").summary()
    assert failed["gain"]["mean"] is won["gain"]["mean"] is None
    assert "Your defaults (trial 1) gave no result" in str(failed)
    assert "No trial did better than your defaults" in str(won)


def test_failures_are_grouped_by_cause_and_located_only_beyond_chance(client):
    parameters = {
        "batch": {"type": "discrete", "values": [32, 64, 256, 512]},
        "model": {"type": "categorical", "values": ["small", "large"]},
        "x": UNIT,
    }
    study, rng = client.create_study(rig.spec(parameters=parameters)), random.Random(0)
    for number in range(1, 65):
        point = {"batch": rng.choice([32, 64, 256, 512]), "model": rng.choice(["small", "large"]), "x": rng.random()}
        if number % 7 == 0:
            study.add_trial(point, state="failed", message=f"lost /tmp/socket-{number} after {number}.5 s")
        elif point["batch"] >= 256 and point["model"] == "large":
            size = f"{point['x']:.2f} {'GiB' if number % 2 else 'MiB'}"
            study.add_trial(point, state="failed", message=f"out of memory: tried {size}")
        else:
            study.add_trial(point, math.nan if point["x"] > 0.9 else point["x"])
    summary = study.summary()
    memory, lost, diverged = (
        next(group for group in summary["failures"] if word in group["message"]) for word in ("memory", "lost", "nan")
    )
    assert len(summary["failures"]) == 3
    assert sorted(memory["region"]) == ["batch >= 256", "model == large"]
    assert memory["failed_in_region"] == memory["tried_in_region"] == len(memory["trials"])
    assert (lost["trials"], lost["region"]) == (list(range(7, 65, 7)), [])
    assert diverged["region"][0].startswith("x >= 0.9")
    assert len(summary["any_value"]) < 2


@pytest.mark.parametrize("start_up", [0, 10])
def test_what_stopping_saved_leaves_out_the_cost_of_starting_up(client, start_up):
    problem = problems.problem_of("stopping", 0)
    problem.sections["algorithm"]["name"], problem.trials = "random", 15
    problem.seconds = lambda point, epochs: start_up + 2 * epochs
    saved = studies.run(study := studies.create(client, problem, "s"), problem)
    savings = study.summary()["savings"]
    assert saved > 0
    assert savings["cost"] == pytest.approx(saved) == pytest.approx(savings["share_skipped"] * savings["trials"] * 20)


def test_results_of_other_code_are_left_out(client, tmp_path):
    for trials, offset in (2, 5), (4, 1):
        project = rig.write_files(tmp_path / "project", {"train.sh": f"echo loss={offset}.$TUNERY_TRIAL"})
        spec = rig.managed(["sh", "train.sh"], trials, parameters={"x": UNIT | {"default": 0.5}})
        study = client.apply_study(rig.write_study(project, spec)).study.wait()
    summary = study.summary()
    assert summary["gain"] is None
    assert "This leaves out 2 trials that ran other code" in str(summary)


@pytest.mark.parametrize(
    ("loss", "sections"),
    [
        (lambda t: 1, {}),
        (lambda t: t["x"] * 1.7e308 * (-1) ** t.number, {"repeats": 2}),
        (lambda t: t["x"] * 1e-320, {}),
        (lambda t: 1e30 if t.number == 5 else round(t["x"]), {}),
        (lambda t: {"loss": t["x"], "size": 1 - t["x"]}, {"constraints": [{"metric": "size", "max": 0.5}]}),
        (lambda t: {"loss": t["x"], "size": 2}, {"constraints": [{"metric": "size", "max": 0.5}]}),
        (lambda t: t["x"] + t.parameters.get("child", 1), {"require": ["x > 0.3", "x * x + 0.01 < x"]}),
        (
            lambda t: {"loss": t["x"], "speed": t["x"]},
            {"objective": [{"metric": "loss", "goal": "minimize"}, {"metric": "speed", "goal": "maximize"}]},
        ),
    ],
)
def test_odd_studies_get_a_summary_that_blames_no_bound_for_a_rule_or_a_constraint(client, loss, sections):
    parameters = {
        "x": UNIT | {"default": 0.5},
        "kind": {"type": "categorical", "values": ["a", None, [1]], "default": None},
        "child": {"type": "int", "min": 1, "max": 2, "when": {"kind": ["a"]}, "default": 1},
        "one": {"type": "int", "min": 3, "max": 3},
    }
    summary = search(client, parameters, loss, 20, **sections).summary()
    assert summary["text"][0].startswith(("The best", "The Pareto set has", "No trial has a result within"))
    assert not summary.at_bounds or "objective" in sections or summary.best["x"] < 0.2


def test_a_large_study_is_sampled_with_its_best_and_says_so(client, monkeypatch):
    monkeypatch.setattr("tunery_server.studies.analysis.sample.FIRST_TRIALS", 5)
    monkeypatch.setattr("tunery_server.studies.analysis.sample.LATER_TRIALS", 5)
    monkeypatch.setattr("tunery_server.studies.analysis.sample.LEADERS", 3)
    study = search(
        client, {"x": UNIT | {"default": 1}}, lambda t: math.nan if t.number % 8 == 0 else abs(t["x"] - 0.4), 40
    )
    summary = study.summary()
    assert [group["trials"] for group in summary["failures"]] == [[8, 16, 24, 32, 40]]
    assert summary["gain"]["mean"] == pytest.approx(0.6 - study.best_trial().metrics["loss"])
    assert summary["text"][-1].endswith("of the 40 trials.")
