import time

import pytest

from tests.rig import refused, spec, until
from tunery import FailedPreconditionError

BRIEF = {"nanos": 50_000_000}


@pytest.fixture
def study(client):
    return client.create_study(spec())


def abandon(raw, study):
    (trial,) = raw.GetSuggestion(study="s", lease=BRIEF).trials
    until(lambda: study.get_trial(trial.number).state != "running")
    return trial


def test_a_lapsed_trial_goes_to_the_next_caller_and_the_old_run_is_refused(raw, study):
    old = abandon(raw, study)
    new = study.suggest()
    assert (new.number, new.run_number, new["x"]) == (1, 2, old.parameters["x"].float_value)
    with refused("FAILED_PRECONDITION", "passed on"):
        raw.ReportMetrics(study="s", trial=1, run=old.run, reports=[{"metrics": {"loss": 0}}])
    with refused("FAILED_PRECONDITION", "passed on"):
        raw.CompleteTrial(study="s", trial=1, run=old.run, metrics={"loss": 0})
    new.complete(1)
    assert study.best_trial().metrics == {"loss": 1}


def test_a_late_result_counts_if_nobody_took_the_trial(raw, study):
    old = abandon(raw, study)
    raw.CompleteTrial(study="s", trial=1, run=old.run, metrics={"loss": 3})
    assert study.best_trial().run_number == 1


def test_a_trial_that_kills_every_client_fails_in_the_end(raw, study):
    assert [abandon(raw, study).number for _ in range(7)] == [1] * 6 + [2]
    assert study.get_trial(1).message == "its client's lease lapsed; 6 runs were lost"


def test_the_client_renews_its_lease_and_no_lease_never_lapses(study):
    held, unleased = study.suggest(lease=2), study.suggest(lease=None)
    time.sleep(3)
    assert study.suggest().number == 3
    assert [trial.refresh().state for trial in (held, unleased)] == ["running"] * 2


def test_a_client_id_gets_its_unfinished_trial_back(study):
    first = study.suggest(client_id="rig-1", lease=None)
    assert study.suggest(client_id="rig-2").number == 2
    assert study.suggest(client_id="rig-1").number == 1
    first.complete(1)
    assert study.suggest(client_id="rig-1").number == 3


def test_a_released_trial_is_no_longer_its_holders(study):
    first = study.suggest()
    first.release()
    assert study.suggest().number == 1
    assert first.should_stop()
    with pytest.raises(FailedPreconditionError):
        first.complete(1)


def test_closing_a_client_gives_back_its_own_leased_trials(study, manager, connect):
    study.suggest()
    with connect(manager) as other:
        theirs = other.get_study("s")
        theirs.suggest(lease=None)
        theirs.suggest(client_id="rig-1")
        theirs.suggest()
    assert [trial.state for trial in study.list_trials()] == ["running"] * 3 + ["pending"]
