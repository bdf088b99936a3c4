import math

import pytest

from tests.rig import python, spec


def test_a_function_ends_its_trial_in_the_same_ways_everywhere(client, mode):
    class Diverged(ArithmeticError):
        def __init__(self, epoch, loss):
            super().__init__(f"loss {loss} in epoch {epoch}")

    def objective(trial):
        print("loss=-1")
        trial.report((4, 1), step=1)
        if trial.number == 2:
            trial.infeasible("too large")
        if trial.number == 3:
            raise Diverged(1, math.inf)
        return {"loss": trial["x"], "size": trial.seed, "epoch": 7}

    objectives = [{"metric": "loss", "goal": "minimize"}, {"metric": "size", "goal": "minimize"}]
    given = spec(objectives=objectives)
    study = client.create_study({key: given[key] for key in given.keys() - {"objective"}})
    best = study.optimize(objective, max_trials=3, catch=Diverged, **mode)
    assert (best.number, best.metrics) == (1, {"loss": best["x"], "size": best.seed, "epoch": 7})
    assert [(point.step, point.value) for point in best.metric_log("loss")] == [(1, 4)]
    assert [(trial.state, trial.message) for trial in study.list_trials()] == [
        ("succeeded", ""),
        ("infeasible", "too large"),
        ("failed", "Diverged: loss inf in epoch 1"),
    ]


def test_optunas_pruning_stops_the_trial_with_its_value_so_far_which_does_not_win(client):
    import optuna

    def objective(trial):
        trial.report(0.25 if trial.number == 2 else 1 / trial.number, step=1)
        if trial.number == 2:
            raise optuna.TrialPruned("at step 1")

    study = client.create_study(spec())
    assert study.optimize(objective, max_trials=3).number == 3
    pruned = study.get_trial(2)
    assert (pruned.state, pruned.metrics) == ("stopped", {"loss": 0.25})
    assert pruned.message == "pruned by its function: at step 1"


def test_a_trial_that_a_rule_has_stopped_keeps_that_reason_when_it_is_pruned(client):
    import optuna

    def objective(trial):
        if trial.report(5, step=1):
            raise optuna.TrialPruned

    study = client.create_study(spec(early_stopping={"name": "threshold", "settings": {"max": 1}}))
    study.optimize(objective, max_trials=1)
    assert study.get_trial(1).message.startswith("stopped early at step 1")


@pytest.mark.parametrize(
    ("module", "unwanted"), [("optimize", ("optuna", "rich", "numpy")), ("job_main", ("grpc", "google", "optuna"))]
)
def test_calling_a_function_loads_no_large_library(module, unwanted):
    loaded = python(f"import sys, tunery.functions.{module}; print(*sys.modules)", forked=False).stdout.split()
    assert set(unwanted).isdisjoint(loaded)
