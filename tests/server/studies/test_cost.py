import time

import pytest

from tests.rig import gated, is_gone, managed, on_sqlite, open_gate, pid_of, spec, until
from tunery import FailedPreconditionError, InvalidArgumentError
from tunery.v1.spec_pb2 import RunSpec
from tunery_server.studies import cost

DOLLARS = {"cost_metric": "usd", "max_cost": 10}


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        ({}, 1),
        ({"resources": {"gpu": 2}}, 2),
        ({"replicas": {"worker": {"count": 3}}}, 1),
        ({"resources": {"gpu": 2}, "replicas": {"worker": {"count": 3}, "ps": {"count": 1, "resources": {}}}}, 6),
    ],
)
def test_gpus_are_counted_over_all_replicas(run, expected):
    assert cost.gpus(RunSpec(**run)) == expected


@on_sqlite
def test_a_clients_runs_cost_their_seconds_and_the_queue_costs_nothing(client):
    study = client.create_study(spec())
    began, trial = time.time(), study.suggest(lease=None)
    time.sleep(0.05)
    trial.release()
    first_run = trial.refresh().cost
    assert 0.05 <= first_run <= time.time() - began
    time.sleep(0.05)
    assert trial.refresh().cost == first_run
    began, trial = time.time(), study.suggest(lease=None)
    trial.complete(1)
    assert first_run < trial.cost <= first_run + time.time() - began
    assert study.status().cost == pytest.approx(trial.cost)


@on_sqlite
def test_a_failed_run_counts_too(client):
    command = '[ -e "$TUNERY_OUTPUT_DIR/f" ] || { : > "$TUNERY_OUTPUT_DIR/f"; sleep 0.3; exit 1; }; echo loss=1'
    trial = client.create_study(managed(command, run={"retries": 1})).wait().get_trial(1)
    assert trial.state == "succeeded"
    assert trial.cost > 0.25


@on_sqlite
def test_a_job_that_ended_while_no_manager_ran_costs_only_its_own_time(start_manager, connect, tmp_path):
    began = time.time()
    with start_manager() as manager:
        connect(manager).create_study(managed(gated(tmp_path)))
        pid = pid_of(tmp_path, 1)
    open_gate(tmp_path)
    until(lambda: is_gone(pid))
    ran = time.time() - began
    time.sleep(1)
    assert 0 < connect(start_manager()).get_study("s").wait().status().cost < ran + 0.5


@on_sqlite
def test_max_cost_counts_running_trials_and_lets_them_finish(client):
    study = client.create_study(spec(budget={"max_cost": "0.1s"}))
    trial = study.suggest(lease=None)
    time.sleep(0.11)
    assert study.suggest_many(1, lease=None) == []
    assert study.state == "active"
    trial.complete(1)
    assert (study.state, study.status().limit) == ("succeeded", "max_cost")
    with pytest.raises(FailedPreconditionError, match="max_cost"):
        study.add_trial({"x": 0.5})
    study.update(budget={"max_cost": "1h"})
    assert study.state == "active"


def test_a_cost_metric_is_each_runs_last_value(client):
    study = client.create_study(spec(budget=DOLLARS))
    trial = study.suggest(lease=None)
    for step, usd in enumerate([1, 3, float("nan")]):
        trial.report({"usd": usd}, step=step)
    trial.release()
    study.suggest(lease=None).complete({"loss": 1, "usd": 2})
    assert study.get_trial(1).cost == study.status().cost == 5


@on_sqlite
def test_a_printed_cost_metric_ends_a_managed_study(client):
    sections = spec(budget=DOLLARS, run={"command": "echo usd 6; echo loss=1"})
    status = client.create_study(sections).wait().status()
    assert (status.limit, status.cost, status.message) == ("max_cost", 12, "reached max_cost (10 usd)")


@on_sqlite
def test_a_study_whose_trials_report_no_cost_says_so_and_can_be_mended(client):
    study = client.create_study(spec(budget=DOLLARS))
    for _ in range(3):
        (trial := study.suggest(lease=None)).complete({"loss": 1, "dollars": 2})
    assert "never reported its cost, `usd`" in trial.message
    assert study.state == "failed"
    assert "none has reported `usd`" in study.status().message
    study.update(budget={"cost_metric": "dollars"})
    assert (study.state, study.status().cost) == ("active", 6)


@on_sqlite
def test_a_cost_of_zero_is_no_budget(client):
    with pytest.raises(InvalidArgumentError, match="max_cost"):
        client.create_study(spec(budget={**DOLLARS, "max_cost": 0}))
