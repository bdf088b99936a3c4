import itertools

import pytest

import tunery
from tests.rig import managed, on_sqlite, spec
from tunery_server.search import sweep
from tunery_server.templates.rules import RequireRule

GRID = {"layers": {"type": "int", "min": 1, "max": 4}, "batch-size": {"type": "discrete", "values": [16, 64]}}


def pairs(trials):
    return sorted((trial["layers"], trial["batch-size"]) for trial in trials)


@pytest.mark.parametrize("algorithm", ["auto", "grid", "random", "cmaes"])
@on_sqlite
def test_a_finite_space_ends_with_the_last_point_that_keeps_the_rules(client, algorithm):
    study = client.create_study(spec(parameters=GRID, require="layers * batch-size <= 128", algorithm=algorithm))
    for _ in range(6):
        study.suggest().complete(1)
    assert study.state == "succeeded"
    assert pairs(study.list_trials()) == [(1, 16), (1, 64), (2, 16), (2, 64), (3, 16), (4, 16)]


def test_a_changed_rule_stops_what_waits_and_a_lifted_one_reopens_the_study(client):
    study = client.create_study(spec(parameters=GRID))
    study.add_trial({"layers": 4, "batch-size": 64})
    study.update(require=["layers == 1"])
    assert study.get_trial(1).state == "stopped"
    with pytest.raises(tunery.InvalidArgumentError, match="breaks the rule `layers == 1`"):
        study.add_trial({"layers": 2, "batch-size": 16})
    study.optimize(lambda _: 1)
    study.update(require=None)
    study.optimize(lambda _: 1)
    assert len(set(pairs(study.list_trials()))) == 8


@on_sqlite
def test_a_rule_that_needs_an_inactive_parameter_holds(client):
    parameters = GRID | {"n": {"type": "int", "min": 0, "max": 2, "when": {"layers": [1]}}}
    study = client.create_study(spec(parameters=parameters, require=["2 / n < 2", "batch-size == 16"]))
    found = [trial.parameters for trial in study.suggest_many(20)]
    assert sorted((point["layers"], point.get("n", -1)) for point in found) == [(1, 2), (2, -1), (3, -1), (4, -1)]


@pytest.mark.parametrize(
    ("rule", "count"), [("a + b == 0.3", 4), ("a % 0.2 == 0 and b == 0", 6), ("n * 0.1 == a == 1 - b", 4)]
)
@on_sqlite
def test_rules_reckon_in_decimals(client, rule, count):
    tenths = {"type": "float", "min": 0, "max": 1, "step": 0.1}
    parameters = {"a": tenths, "b": tenths} | ({"n": {"type": "int", "min": 0, "max": 3}} if "n *" in rule else {})
    assert len(client.create_study(spec(parameters=parameters, require=rule)).suggest_many(20)) == count


def test_sparse_rules_are_worked_out_in_no_transaction(client, monkeypatch):
    parameters = {name: {"type": "int", "min": 1, "max": 9} for name in "abc"}
    study = client.create_study(spec(parameters=parameters, require="(a + b + c) | abs <= 4"))
    other, original, calls = client.create_study(spec(name="other")).suggest(), RequireRule.__call__, itertools.count()

    def report_meanwhile(rule, point):
        if next(calls) % 200 == 0:
            other.report(1)
        return original(rule, point)

    monkeypatch.setattr(RequireRule, "__call__", report_meanwhile)
    assert len(study.suggest_many(9)) == 4
    assert len(other.metric_log("loss")) > 3


@pytest.mark.parametrize(
    ("rule", "words"),
    [('kind != "SGD"', 'did you mean `"sgd"`'), ('kind in ["adma"]', "is never"), ("kind == sgd", "in quotes")],
)
@on_sqlite
def test_a_mistyped_category_in_a_rule_is_refused(client, rule, words):
    with pytest.raises(tunery.InvalidArgumentError, match=words):
        client.create_study(spec(parameters={"kind": {"type": "categorical", "values": ["sgd", "adam"]}}, require=rule))


@pytest.mark.parametrize("algorithm", ["grid", "random"])
@on_sqlite
def test_a_rule_that_bars_most_of_a_huge_space_still_gives_points(client, algorithm, monkeypatch):
    monkeypatch.setattr(sweep, "MOST_BARRED", 2000)
    parameters = {name: {"type": "int", "min": 0, "max": 10**9} for name in "ab"}
    study = client.create_study(spec(parameters=parameters, require="a > 99 * 10 ** 7", algorithm=algorithm))
    assert [trial["a"] > 99 * 10**7 for trial in study.suggest_many(3)] == [True] * 3


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"require": ["x < 1", "y < 1"]}, r"require\[1\]: `y` is not a parameter"),
        ({"require": "x = 1"}, "write it with =="),
        ({"require": "x < 1 && x > 0"}, "this is not a rule"),
        ({"require": "{{ x }} < 1"}, "no braces"),
        ({"require": "x + 1"}, "not true or false"),
        ({"require": "x < 'a'"}, "cannot be worked out with x="),
        ({"require": "x > trial.number"}, "speaks of parameters"),
        ({"require": "x == 0.5"}, "`x` is continuous"),
        ({"require": "x * x == 0.5"}, "none of 10,000 random points"),
        ({"require": "x < 9 ** 999999999"}, "bits at most"),
        ({"require": "x.__class__ == 1"}, "not a parameter"),
        ({"constraints": [{"metric": "ms"}]}, "give a bound"),
        ({"constraints": {"metric": "x", "max": 1}}, "under `require`"),
        ({"algorithm": "asha"}, "belongs under `early_stopping`"),
        ({"constraints": [{"max": 1}]}, "name the metric"),
        ({"constraints": [{"metric": "ms", "min": 2, "max": 1}]}, "swap them"),
        ({"constraints": ["ms <= 20"]}, "{metric: latency, max: 20}"),
    ],
)
@on_sqlite
def test_a_bad_rule_or_constraint_is_refused_with_the_fix(client, sections, words):
    with pytest.raises(tunery.InvalidArgumentError, match=words):
        client.create_study(spec(**sections))


def test_only_a_trial_within_the_constraints_is_the_best_or_reaches_the_target(client):
    objective = {"metric": "loss", "goal": "minimize", "target": 0}
    study = client.create_study(spec(objective=objective, constraints=[{"metric": "ms", "max": 20}]))
    results = [{"loss": 0, "ms": 25}, {"loss": 0}, {"loss": 0, "ms": float("nan")}, {"loss": 2, "ms": 20}]
    for metrics in results[:3]:
        study.suggest().complete(metrics)
    assert study.best_trial() is None
    study.suggest().complete(results[3])
    assert (study.best_trial().number, study.state) == (4, "active")
    assert study.get_trial(1).message == study.get_trial(1).violation == "`ms` is 25, and must be at most 20"
    assert "never reported `ms`" in study.get_trial(2).message

    study.update(constraints=[{"metric": "ms", "min": 21}])
    assert (study.best_trial().number, study.get_trial(1).violation, study.state) == (1, "", "succeeded")
    assert study.get_trial(4).violation == "`ms` is 20, and must be at least 21"


def test_a_study_in_which_nothing_meets_the_constraints_fails_and_says_so(client):
    study = client.create_study(managed("echo loss=1 ms=30", constraints=[{"metric": "ms", "max": 20}])).wait()
    assert (study.state, study.message) == ("failed", "reached max_trials (1), and no trial meets the constraints")
    assert study.get_trial(1).violation == "`ms` is 30, and must be at most 20"


def test_the_pareto_set_holds_feasible_trials_only(client):
    objectives = [{"metric": "loss", "goal": "minimize"}, {"metric": "size", "goal": "minimize"}]
    study = client.create_study(spec(objective=None, objectives=objectives, constraints=[{"metric": "size", "max": 5}]))
    for result in (0, 9), (1, 5), (2, 1), (3, 3):
        study.suggest().complete(result)
    assert [trial.number for trial in study.best_trials()] == [2, 3]


@on_sqlite
def test_even_a_random_search_keeps_away_from_crashes(client):
    study = client.create_study(spec(algorithm={"name": "random", "seed": 1}, budget={"max_trials": 30}))
    while trial := study.suggest():
        trial.complete(1) if trial["x"] < 0.5 else trial.fail("out of memory")
    assert sum(trial.state == "failed" for trial in study.list_trials()[10:]) <= 3
