import math
from contextlib import closing
from pathlib import Path

import pytest

from tests.rig import managed, on_sqlite, spec, until
from tests.server.studies.trials.test_repeats import finish
from tunery_server.search.estimates import LEADERS, NoiseModel
from tunery_server.store import backup
from tunery_server.store.engine.database import Database
from tunery_server.studies.study_import import import_study


def test_a_point_ranks_once_by_its_estimate_and_not_by_its_luckiest_trial(client):
    study = client.create_study(spec(objective={"metric": "score", "goal": "maximize"}, repeats=2))
    finish(study, 10, 2, 7, 9)
    model = NoiseModel.fit([{0: -7.0, 1: -9.0}, {0: -10.0, 1: -2.0}])
    expected = model.estimate({0: -7.0, 1: -9.0})
    assert [trial.number for trial in study.best_trials()] == [3]
    for number in 3, 4:
        shown = study.get_trial(number).estimate["score"]
        assert (shown.mean, shown.error, shown.count) == pytest.approx((-expected.mean, expected.error, 2))
    assert study.status().noise == {"score": pytest.approx(model.std)}


@on_sqlite
def test_without_repeats_a_full_result_is_its_own_estimate_and_a_stopped_one_has_none(client):
    study = client.create_study(spec())
    [done], stopped = finish(study, 3), study.suggest(lease=None)
    stopped.report({"loss": 1})
    stopped.stop()
    assert vars(done.estimate["loss"]) == {"mean": 3, "error": None, "count": 1}
    assert (stopped.estimate, study.status().noise) == ({}, {})


@on_sqlite
def test_a_failed_repeat_is_no_sample_and_a_point_that_diverged_loses(client):
    study = client.create_study(spec(repeats=2))
    finish(study, 1, math.nan)
    assert study.best_trial().number == 1
    finish(study, 5, None)
    assert (study.best_trial().number, study.best_trial().estimate["loss"].count) == (3, 1)
    assert "infeasible on another seed, in trial 2" in study.get_trial(1).violation


@on_sqlite
def test_a_constraint_judges_a_point_by_its_mean(client):
    study = client.create_study(spec(repeats=2, constraints=[{"metric": "ms", "max": 10}]))
    finish(study, *({"loss": loss, "ms": ms} for loss, ms in [(1, 9), (1, 13), (2, 11), (2, 7)]))
    assert (study.best_trial().number, study.best_trial().violation) == (3, "")
    assert study.get_trial(1).violation == "over 2 seeds, `ms` is 11, and must be at most 10"
    study.update(constraints=[{"metric": "ms", "max": 12}])
    assert study.best_trial().number == 1


def test_the_pareto_front_is_one_of_estimates(client):
    sections = spec(objectives=[{"metric": name, "goal": "minimize"} for name in "ab"], repeats=2)
    del sections["objective"]
    study = client.create_study(sections)
    finish(study, *({"a": a, "b": b} for a, b in [(1, 50), (1, 50), (0, 51), (4, 51), (90, 1), (90, 1)]))
    assert [trial.number for trial in study.best_trials()] == [1, 5]


@on_sqlite
def test_corrections_change_the_estimate_and_a_repeat_stands_for_an_abandoned_first_trial(client):
    study = client.create_study(spec(repeats=2))
    first, repeat, *_ = finish(study, 1, 99, 5, 5)
    assert study.best_trial().number == 3
    repeat.update(1)
    assert study.best_trial().number == 1
    first.abandon()
    best = study.best_trial()
    assert (best.number, best.metrics, best.estimate["loss"].count) == (2, {"loss": 1}, 1)


@on_sqlite
def test_a_change_of_use_pools_the_other_values(client):
    study = client.create_study(spec(repeats=2))
    for curve in (1, 9), (1, 9), (5, 5), (5, 5):
        trial = study.suggest(lease=None)
        for step, loss in enumerate(curve):
            trial.report({"loss": loss}, step=step)
        trial.complete()
    assert study.best_trial().number == 3
    study.update(objective={"metric": "loss", "goal": "minimize", "use": "best"})
    assert (study.best_trial().number, study.best_trial().estimate["loss"].mean) == (1, 1)


@on_sqlite
def test_the_noise_is_known_though_single_results_crowd_out_the_repeated_point(client):
    study = client.create_study(spec())
    finish(study, 500)
    study.confirm(1, 1)
    finish(study, 502)
    trials = study.suggest_many(LEADERS + 1, lease=None)
    study.complete_many({trial: trial.number for trial in trials})
    assert study.status().noise["loss"] > 0


@on_sqlite
def test_results_near_the_largest_float_are_ranked(client):
    study = client.create_study(spec(repeats=2))
    finish(study, 1.7e308, 1.6e308, -1.7e308, 1.7e308)
    assert study.best_trial().number == 3


@on_sqlite
def test_repeats_under_another_command_replace_the_earlier_samples_and_are_no_noise(client):
    study = client.create_study(managed("echo loss=1")).wait()
    study.update(run={"command": "echo loss=7"})
    study.confirm(1, 2)
    estimate = study.wait().best_trial().estimate["loss"]
    assert (estimate.mean, estimate.count, study.status().noise) == (7, 2, {"loss": 0})


@on_sqlite
def test_keep_outputs_keeps_one_trial_of_the_point_with_the_best_estimate(client):
    command = "set -- 1 99 5 6; shift $((TUNERY_TRIAL - 1)); echo loss=$1"
    study = client.create_study(managed(command, 4, run={"keep_outputs": 1}, repeats=2)).wait()
    [kept] = until(lambda: len(found := [trial for trial in study.list_trials() if trial.outputs]) == 1 and found)
    assert (kept.number, Path(kept.outputs).is_dir()) == (3, True)


def test_an_imported_study_keeps_its_seeds_and_estimates_and_goes_on_pooling(client, database, tmp_path):
    study = client.create_study(spec(repeats=3))
    finish(study, 1, 2)
    with closing(Database(database)) as opened:
        backup.export_study(opened, "s", tmp_path / "s.db", overwrite=False)
        import_study(opened, tmp_path / "s.db", "copy")
    copy = client.get_study("copy")
    original, imported = ([(t.seed, t.estimate, t.cost) for t in each.list_trials()] for each in (study, copy))
    assert imported == original
    study.delete()
    assert finish(copy, 3, 4)[1].seed == original[0][0]
    assert copy.get_trial(1).estimate["loss"].count == 3
