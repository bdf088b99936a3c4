import pytest

from tests.rig import managed, on_sqlite, spec
from tunery.errors import FailedPreconditionError, InvalidArgumentError


def test_trials_and_points_go_in_batches_and_a_run_that_is_over_spoils_its_batch(client):
    study = client.create_study(spec())
    one, two, three = study.suggest_many(3)
    assert not one.report_many({1: 3.0, 2: {"loss": 2, "other": 5}})
    assert [(point.step, point.value) for point in one.metric_log("loss")] == [(1, 3), (2, 2)]
    three.release()
    assert study.suggest().number == 3
    with pytest.raises(FailedPreconditionError, match="run 1 of trial 3"):
        study.complete_many({one: 1, three: 1})
    assert study.status().counts["succeeded"] == 0
    study.complete_many({one: {}, two: 0.5})
    assert [(each.number, each.metrics["loss"]) for each in study.list_trials("succeeded")] == [(1, 2), (2, 0.5)]


@on_sqlite
def test_confirm_waits_for_the_repeats_of_a_managed_study(client):
    study = client.create_study(managed("echo loss=$TUNERY_SEED")).wait()
    with pytest.raises(InvalidArgumentError, match="repeats: must be a whole number, 1 or more, not 0"):
        study.confirm(repeats=0)
    assert study.confirm(repeats=2) == [2, 3]
    trials = study.list_trials("succeeded")
    assert [trial.repeat_of for trial in trials] == [None, 1, 1]
    assert all(trial.metrics["loss"] == trial.seed and trial.estimate["loss"].count == 3 for trial in trials)
    assert study.cost == pytest.approx(sum(trial.cost for trial in trials))
    assert study.cost > 0
