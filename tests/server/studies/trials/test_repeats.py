import math

import pytest

from tests.rig import finish, gated, managed, on_sqlite, open_gate, refused, spec, until
from tunery import FailedPreconditionError, InvalidArgumentError
from tunery_server.search import Suggester, Suggestion

pytestmark = on_sqlite

TARGET = {"metric": "loss", "goal": "minimize", "target": 1}


def shape(study):
    """Each trial's point, and its place in the sequence of seeds."""
    trials = study.list_trials()
    return [(trial.repeat_of or trial.number, trial.seed - trials[0].seed) for trial in trials]


def ending(study):
    status = study.status()
    return status.state, status.limit, status.message


def test_every_point_runs_on_the_same_seeds_and_none_is_begun_that_cannot_be_finished(client):
    study = client.create_study(spec(repeats=3, initial=[{"x": 0.5}], budget={"max_trials": 10}))
    study.add_trial({"x": 0.25})
    finish(study, *range(9))
    assert shape(study) == [(first, index) for first in (1, 4, 7) for index in range(3)]
    trials = study.list_trials()
    assert [trial.parameters for trial in trials[3:6]] == [{"x": 0.25}] * 3
    assert (trials[7].origin, trials[7].parameters) == ("repeat of trial 7", trials[6].parameters)
    assert ending(study)[:2] == ("succeeded", "max_trials")
    assert "with 1 trial unused" in study.status().message
    with pytest.raises(FailedPreconditionError, match="no room for a point's 3 repeats"):
        study.add_trial({"x": 0.1})


def test_a_budget_below_the_repeats_runs_one_point_as_far_as_it_goes(client):
    study = client.create_study(spec(repeats=5, budget={"max_trials": 2}))
    assert len(study.suggest_many(5, lease=None)) == 2
    assert shape(study) == [(1, 0), (1, 1)]


def test_seeds_follow_from_the_studys_seed_and_outlast_a_change_of_it(client):
    studies = [
        client.create_study(spec(name=name, algorithm={"name": "random", "seed": seed}))
        for name, seed in zip("abc", (7, 7, 8), strict=True)
    ]
    a, b, c = (study.suggest(lease=None).seed for study in studies)
    assert 1 <= a == b != c < 2**30
    studies[0].update(algorithm={"name": "random", "seed": 8})
    assert studies[0].suggest(lease=None).seed == studies[0].get_trial(1).seed == a


def test_a_program_gets_its_seed_and_so_does_the_command_that_runs_it_again(client):
    study = client.create_study(managed("echo loss={{ trial.seed }}; echo env=$TUNERY_SEED.", 2, repeats=2)).wait()
    for trial in study.list_trials():
        assert trial.metrics["loss"] == trial.seed
        assert f"env={trial.seed}." in trial.logs()
        assert f"TUNERY_SEED={trial.seed}" in trial.command()
    assert shape(study) == [(1, 0), (1, 1)]


@pytest.mark.parametrize("how", ["stop", "infeasible", "abandon"])
def test_repeats_of_a_hopeless_point_are_not_run_and_cost_no_budget(client, how):
    study = client.create_study(spec(repeats=3, budget={"max_trials": 4}))
    getattr(study.suggest(lease=None), how)()
    assert [trial.abandoned for trial in study.list_trials()[1:]] == [True, True]
    assert [trial.number for trial in study.suggest_many(9, lease=None)] == [4, 5, 6]


def test_a_retry_of_the_first_trial_brings_its_repeats_back(client):
    study = client.create_study(spec(repeats=2))
    study.suggest(lease=None).infeasible()
    study.retry(1)
    assert [trial.number for trial in finish(study, 1, 3)] == [1, 3]
    assert shape(study)[2] == (1, 1)
    assert study.best_trial().estimate["loss"].count == 2


def test_a_repeat_is_not_stopped_early(client):
    rule = {"name": "threshold", "settings": {"max": 5, "min_reports": 0}}
    study = client.create_study(spec(repeats=2, early_stopping=rule))
    first, repeat = study.suggest_many(2, lease=None)
    assert [trial.report({"loss": 9}, step=1) for trial in (repeat, first)] == [False, True]


def test_a_repeat_is_neither_gain_nor_loss_for_patience(client):
    study = client.create_study(spec(repeats=2, budget={"patience": 2}))
    finish(study, 1, 1, 5, 5)
    assert study.state == "active"
    finish(study, 6, -100)
    assert ending(study)[1] == "patience"


def test_one_point_that_crashes_on_every_seed_does_not_fail_the_study(client):
    study = client.create_study(managed("true", 50, repeats=6))
    finish(study, *[None] * 6)
    assert study.state == "active"


@pytest.mark.parametrize("repeats", [0, 101, 2.5, True, "many"])
def test_a_bad_number_of_repeats_is_refused(client, repeats):
    with pytest.raises(InvalidArgumentError, match="repeats"):
        client.create_study(spec(repeats=repeats))


def test_an_algorithm_that_promotes_trials_refuses_repeats(client):
    parameters = {"x": {"type": "float", "min": 0, "max": 1}, "epochs": {"type": "int", "min": 1, "max": 9}}
    algorithm = {"name": "hyperband", "settings": {"resource": "epochs"}}
    with pytest.raises(InvalidArgumentError, match="`hyperband` continue or promote others"):
        client.create_study(spec(parameters=parameters, algorithm=algorithm, repeats="auto"))


def test_a_target_needs_all_of_a_points_seeds(client):
    study = client.create_study(spec(objective=TARGET, repeats=3))
    finish(study, 0.5, 0.5)
    assert study.state == "active"
    finish(study, 0.5)
    assert ending(study)[1:] == ("target", "trial 1 reached the target")


@pytest.mark.parametrize("values", [(0.5, 0.5), (0.5, 0.51, 0.52)])
def test_in_a_race_a_target_needs_exact_results_or_three_seeds(client, values):
    study = client.create_study(spec(objective=TARGET, repeats="auto"))
    for value in values:
        assert study.state == "active"
        study.add_trial({"x": 0.5}, value)
    assert ending(study)[1] == "target"


def test_a_race_that_has_no_suggestion_is_exhausted_only_once_all_results_are_in(client, monkeypatch):
    script = [[Suggestion({"x": 1}, "new")], [], [Suggestion({"x": 1}, "again", repeat_of=1)], []]
    monkeypatch.setattr(Suggester, "suggest", lambda *_, **__: iter(script.pop(0)))
    study = client.create_study(spec(parameters={"x": {"type": "discrete", "values": [1]}}, repeats="auto"))
    first = study.suggest(lease=None)
    assert study.suggest_many(1, lease=None) == []
    first.complete(1)
    finish(study, 2)
    assert (study.state, shape(study)) == ("active", [(1, 0), (1, 1)])
    assert study.suggest_many(1, lease=None) == []
    assert ending(study)[:2] == ("succeeded", "exhausted")


def test_a_managed_race_with_nothing_to_suggest_waits_for_a_result_without_asking_again(client, monkeypatch, tmp_path):
    asked = []
    monkeypatch.setattr(Suggester, "suggest", lambda *_, **__: asked.append(1) or iter(()))
    study = client.create_study(managed(gated(tmp_path), 9, {"parallel": 2}, repeats="auto", initial=[{"x": 0.5}]))
    with pytest.raises(TimeoutError):
        study.wait(timeout=1)
    until(lambda: asked)
    assert (study.state, len(asked) <= 3) == ("active", True)
    open_gate(tmp_path)
    assert ending(study.wait())[:2] == ("succeeded", "exhausted")


def test_a_trial_whose_parameters_are_corrected_moves_to_another_point(client):
    study = client.create_study(spec(repeats=3))
    first, second, _ = finish(study, 10, 2, 4)
    first.update(parameters={"x": 0.125})
    assert shape(study) == [(1, 0), (2, 1), (2, 2)]
    assert (study.best_trial().number, study.best_trial().estimate["loss"].count) == (2, 2)
    second.update(parameters={"x": 0.125})
    assert shape(study) == [(1, 0), (1, 1), (3, 2)]
    assert study.get_trial(1).estimate["loss"].count == 2


def test_confirm_queues_the_leaders_in_turns_past_the_budget_and_only_once(client, raw):
    study = client.create_study(spec(budget={"max_trials": 3}))
    finish(study, 3, 1, 2)
    before = ending(study)
    for _ in range(2):
        assert raw.ConfirmStudy(study="s", top=2, repeats=2, request_id="once").trials == [4, 5, 6, 7]
    assert shape(study)[3:] == [(2, 1), (3, 1), (2, 2), (3, 2)]
    assert study.state == "active"
    finish(study, 9, 2, 9, 2)
    assert (ending(study), study.best_trial().number) == (before, 3)


@pytest.mark.parametrize("limit", ["target", "stop", "max_cost", "max_failed"])
def test_a_confirmed_study_runs_nothing_else_and_ends_as_it_had(client, limit):
    budget = {"max_cost": 5, "cost_metric": "usd", "max_failed": 1}
    study = client.create_study(spec(objective=TARGET, budget=budget))
    first, second = study.suggest_many(2, lease=None)
    study.add_trial({"x": 0.5})
    second.fail() if limit == "max_failed" else second.complete(5)
    first.complete({"loss": 0.5 if limit == "target" else 2, "usd": 9 if limit == "max_cost" else 1})
    if limit == "stop":
        study.stop("enough")
    before = ending(study)
    assert limit in f"{before[0]} {before[1]}"
    assert study.confirm(1, 2) == [4, 5]
    given = study.suggest_many(9, lease=None)
    assert [trial.number for trial in given] == [4, 5]
    for trial in given:
        trial.complete({"loss": 3, "usd": 1})
    assert ending(study) == before


def test_resuming_goes_on_with_a_study_whose_target_was_only_luck(client):
    study = client.create_study(spec(objective=TARGET))
    finish(study, 0.5)
    study.confirm(1, 1)
    finish(study, 9)
    assert study.state == "succeeded"
    study.resume()
    assert study.state == "active"


def test_a_paused_study_stays_paused_when_confirmed(client, raw):
    study = client.create_study(spec())
    finish(study, 1)
    study.pause()
    study.confirm(1, 1)
    assert (study.state, raw.GetSuggestion(study="s").trials) == ("paused", [])


def test_a_managed_study_that_met_its_target_runs_its_confirmation(client):
    study = client.create_study(managed("echo loss=0.5", 9, objective=TARGET)).wait()
    study.confirm(1, 2)
    assert [trial.state for trial in study.wait().list_trials()] == ["succeeded"] * 3
    assert ending(study)[:2] == ("succeeded", "target")


def test_with_several_objectives_the_pareto_set_is_confirmed_first(client):
    sections = spec(objectives=[{"metric": name, "goal": "minimize"} for name in "ab"])
    del sections["objective"]
    study = client.create_study(sections)
    finish(study, {"a": 1, "b": 5}, {"a": 2, "b": 6}, {"a": 9, "b": 1})
    study.confirm(2, 1)
    assert shape(study)[3:] == [(1, 1), (3, 1)]


def test_confirm_refuses_a_study_with_no_result_and_too_many_trials(client, raw):
    study = client.create_study(spec())
    finish(study, math.nan)
    with refused("FAILED_PRECONDITION", "nothing to confirm"):
        raw.ConfirmStudy(study="s")
    for sizes, text in ({"top": -1}, "between 1 and 100"), ({"top": 50, "repeats": 50}, "1,000 at most"):
        with refused("INVALID_ARGUMENT", text):
            raw.ConfirmStudy(study="s", **sizes)
