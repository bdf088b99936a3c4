"""What Resume does with the trials that Stop cut short."""

import pytest

import tunery
from tests import rig
from tests.rig import finish, managed, on_sqlite, spec, until


def states(study):
    return [trial.state for trial in study.list_trials()]


def ending(study):
    return study.status().state, study.last_status.message


@pytest.mark.parametrize("waits_for_jobs", [True, False])
def test_the_cut_trials_run_again_from_their_checkpoints(client, raw, tmp_path, waits_for_jobs):
    """The jobs are slow to end, and then end badly, which must not count against their trials."""
    script = f"""
        trap 'until [ -e "{tmp_path}/may-end" ]; do sleep 0.02; done; exit 1' TERM
        cd "$TUNERY_OUTPUT_DIR"; echo x >> checkpoint; {rig.gated(tmp_path)}; echo loss=$(wc -l < checkpoint)
    """
    study = client.create_study(managed(script, 2, budget={"parallel": 2}, run={"workers": ["local"]}))
    next(iter(raw.WatchStudy(study="s", drive=True)))
    until(lambda: [trial.metrics for trial in study.list_trials()] == [{"loss": 2}] * 2)
    study.stop()
    if waits_for_jobs:
        (tmp_path / "may-end").touch()
        study.wait()
    study.resume()
    assert (study.last_status.state, study.last_status.counts["pending"]) == ("active", 2)
    (tmp_path / "may-end").touch()
    until(lambda: len(rig.starts(tmp_path)) == 4 or study.state != "active")
    rig.open_gate(tmp_path)
    assert study.wait().state == "succeeded"
    assert [(t.state, t.run_number, t.metrics["loss"]) for t in study.list_trials()] == [("succeeded", 2, 2)] * 2


def test_a_trial_that_was_stopped_singly_or_by_a_rule_or_abandoned_stays_so(client):
    study = client.create_study(spec(early_stopping={"name": "threshold", "settings": {"max": 5}}))
    by_hand, by_rule, abandoned, cut = study.suggest_many(4)
    by_hand.stop()
    by_rule.report(9)
    study.stop()
    study.abandon(abandoned.number)
    assert states(study) == ["stopped"] * 4
    study.resume()
    assert states(study) == ["stopped", "stopped", "stopped", "pending"]
    assert study.suggest().number == cut.number


def test_a_client_that_was_told_to_stop_cannot_pass_its_value_off_as_final(client):
    study = client.create_study(spec(budget={"max_trials": 1}))
    trial = study.suggest(lease=None)
    study.stop()
    trial.report(9)
    study.resume()
    with pytest.raises(tunery.errors.FailedPreconditionError, match="is over"):
        trial.complete(9)
    [again] = finish(study, 1)
    assert (again.number, again.run_number, study.state) == (1, 2, "succeeded")


def test_a_program_that_gave_up_at_the_stop_runs_its_trial_again(client):
    study = client.create_study(spec(budget={"max_trials": 1}))
    trial = study.suggest()
    study.stop()
    assert trial.should_stop()
    trial.complete(9)
    study.resume()
    assert (states(study), study.best_trial()) == (["pending"], None)


def test_an_experiment_by_hand_goes_on_and_a_result_that_came_meanwhile_is_kept(client):
    study = client.create_study(spec(budget={"max_trials": 2}))
    done, going = study.suggest_many(2, lease=None)
    study.stop()
    done.complete(3)
    study.resume()
    assert states(study) == ["succeeded", "running"]
    going.complete(4)
    assert (study.state, study.best_trial().metrics) == ("succeeded", {"loss": 3})


def test_a_points_repeats_run_again_with_it(client):
    study = client.create_study(spec(budget={"max_trials": 3}, repeats=3))
    study.suggest().report(9)
    study.stop()
    study.resume()
    assert [trial.number for trial in finish(study, 1, 2, 3)] == [1, 2, 3]
    assert study.best_trial().estimate["loss"].count == 3


def test_values_so_far_stay_where_a_limit_lets_nothing_run(client):
    study = client.create_study(spec(budget={"max_cost": 5, "cost_metric": "usd"}))
    done, cut = study.suggest_many(2)
    cut.report({"loss": 1, "usd": 1})
    done.complete({"loss": 2, "usd": 9})
    study.stop()
    study.resume()
    assert ending(study) == ("succeeded", "reached max_cost (5 usd)")
    assert (cut.refresh().state, cut.metrics["loss"]) == ("stopped", 1)


@pytest.mark.parametrize("use", ["last", "best"])
def test_a_study_does_not_succeed_on_trials_that_were_all_cut_short(client, use):
    objective = {"metric": "loss", "goal": "minimize", "use": use}
    study = client.create_study(spec(objective=objective, budget={"max_trials": 1}))
    trial = study.suggest()
    trial.report(9)
    trial.stop()
    assert ending(study)[0] == "failed"
    assert "no trial ran to its end" in study.last_status.message
    assert study.best_trial().number == 1
    study.retry(1)
    finish(study, 1)
    assert study.state == "succeeded"


@on_sqlite
def test_the_command_runs_the_cut_trials_again(client):
    study = client.create_study(spec(budget={"max_trials": 1}))
    study.suggest().report(9)
    study.stop()
    assert rig.cli("resume", "s", "--address", client.address).stdout == "study `s` is active\n"
    assert states(study) == ["pending"]


@on_sqlite
def test_a_caller_may_leave_the_cut_trials_stopped(client):
    study = client.create_study(spec(budget={"max_trials": 2}))
    study.suggest().report(9)
    study.stop()
    study.resume(rerun=False)
    assert (study.state, states(study)) == ("active", ["stopped"])
