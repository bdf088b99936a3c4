import json
import os
import signal
import sys
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest
import sqlalchemy as sa

from tests.rig import gated, is_gone, managed, on_sqlite, open_gate, pid_of, spec, starts, until
from tunery import FailedPreconditionError, InvalidArgumentError
from tunery_server.execution.runs.flood_limiter import FLOOD_READS
from tunery_server.execution.runs.reconciler import Reconciler
from tunery_server.execution.runs.tracked_run import track
from tunery_server.store import runs as stored_runs
from tunery_server.store import tables
from tunery_server.store.records import RunState
from tunery_server.studies.repository import Repository
from tunery_server.studies.run_state_machine import EndReason, Outcome
from tunery_server.studies.trials import runs
from tunery_workers import JobState


def only_trial(client, *arguments, **sections):
    (trial,) = client.create_study(managed(*arguments, **sections)).wait().list_trials()
    return trial


def test_a_trial_gets_its_variables_and_its_log_and_points_are_kept(client, home):
    script = (
        'echo "$TUNERY_STUDY $TUNERY_TRIAL $TUNERY_PARAMETERS $X"; echo epoch=1 loss=3 >&2; printf "epoch=2 loss=2"'
    )
    trial = only_trial(client, script, run={"env": {"X": "{{ x }}"}})
    assert (trial.state, trial.worker, trial.metrics["loss"]) == ("succeeded", "local", 2)
    assert trial.logs() == f"s 1 {json.dumps(trial.parameters)} {trial['x']}\nepoch=1 loss=3\nepoch=2 loss=2"
    assert [(point.step, point.value) for point in trial.metric_log("loss")] == [(1, 3), (2, 2)]
    assert Path(trial.outputs).is_dir()
    assert list(home.glob("jobs/*/*/*")) == []


@pytest.mark.parametrize(
    ("command", "run", "state", "message"),
    [
        ([sys.executable, "-c", "raise ValueError('bad')"], {}, "failed", "exit code 1: ValueError: bad"),
        ("echo acc=1 val_loss=2", {}, "failed", "exited 0 but never printed `loss`; saw: acc, val_loss"),
        ("echo loss=1; exit 3", {}, "failed", "exit code 3"),
        ("echo loss=nan", {}, "infeasible", "`loss` is nan"),
        ("sleep 600", {"timeout": 0.2}, "failed", "timed out after 0.2s"),
    ],
)
@on_sqlite
def test_how_a_program_ends_is_the_trials_message(client, command, run, state, message):
    trial = only_trial(client, command, run=run)
    assert (trial.state, trial.message[: len(message)]) == (state, message)


@on_sqlite
def test_push_reads_only_what_is_reported(client):
    script = "import tunery; tunery.report({'loss': tunery.parameters()['x']}, step=4); print('loss=7')"
    trial = only_trial(client, [sys.executable, "-c", script], metrics={"source": "push"})
    assert (trial.metrics, trial.step) == ({"loss": trial["x"]}, 4)


def test_a_retry_is_a_new_run_that_finds_the_checkpoint(client):
    script = 'cd "$TUNERY_OUTPUT_DIR"; [ -e saved ] || { touch saved; echo loss=0; exit 1; }; echo loss=5'
    trial = only_trial(client, script, run={"retries": 1})
    assert (trial.state, trial.run_number, trial.metrics) == ("succeeded", 2, {"loss": 5})
    assert [(point.run, point.value) for point in trial.metric_log()] == [(1, 0), (2, 5)]


def test_a_lost_job_runs_again_without_spending_a_retry(client, tmp_path):
    study = client.create_study(managed(gated(tmp_path), budget={"max_failed": 1}))
    next(study.watch())
    os.kill(psutil.Process(pid_of(tmp_path, 1)).ppid(), signal.SIGKILL)
    until(lambda: starts(tmp_path) == [1, 1])
    open_gate(tmp_path)
    assert study.wait().state == "succeeded"


def test_early_stopping_ends_the_process(client, tmp_path):
    study = client.create_study(
        spec(early_stopping={"name": "median", "settings": {"min_trials": 1, "min_reports": 1}})
    )
    peer, laggard = study.suggest_many(2)
    peer.report(1)
    laggard.run(gated(tmp_path)).wait()
    assert (laggard.state, laggard.metrics) == ("stopped", {"loss": 2})
    assert is_gone(pid_of(tmp_path, 2))


@pytest.mark.parametrize(("parallel", "slots"), [(2, 4), (4, 2)])
def test_parallel_and_slots_cap_the_jobs(start_manager, connect, tmp_path, parallel, slots):
    client = connect(start_manager({"workers": {"local": {"slots": slots}}}))
    study = client.create_study(managed(gated(tmp_path), 5, {"parallel": parallel}))
    until(lambda: sum(bool(trial.metrics) for trial in study.list_trials()) == 2)
    assert (study.status().counts["total"], client.list_workers()[0].used) == (2, 2)
    open_gate(tmp_path)
    assert study.wait().status().counts["succeeded"] == 5
    assert starts(tmp_path) == [1, 2, 3, 4, 5]


def test_a_study_says_that_it_waits_for_a_slot(start_manager, connect, tmp_path):
    client = connect(start_manager({"workers": {"local": {"slots": 1}}}))
    client.create_study(managed(gated(tmp_path), name="first"))
    until(lambda: starts(tmp_path))
    second = client.create_study(managed("echo loss=1"))
    until(lambda: second.message == "waiting for a slot on local")
    open_gate(tmp_path)
    assert (second.wait().state, second.get_trial(1).run_number) == ("succeeded", 1)


@on_sqlite
def test_long_studies_do_not_keep_a_newer_one_from_the_slot(start_manager, connect):
    client = connect(start_manager({"workers": {"local": {"slots": 1}}}))
    for name in "abcd":
        client.create_study(managed("echo loss=1", 100_000, {"parallel": 1}, name=name, algorithm="random"))
    newer = client.create_study(managed("echo loss=1", 3))
    until(lambda: newer.state == "succeeded")


@on_sqlite
def test_a_study_spreads_over_its_workers(start_manager, connect, tmp_path):
    client = connect(start_manager({"workers": {name: {"kind": "local", "slots": 1} for name in "ab"}}))
    study = client.create_study(managed(gated(tmp_path), 2, {"parallel": 2}, {"workers": ["a", "b"]}))
    until(lambda: starts(tmp_path) == [1, 2])
    assert [trial.worker for trial in study.list_trials()] == ["a", "b"]


def test_one_study_holds_trials_of_all_three_levels(client):
    study = client.create_study(managed("echo loss=3", 3))
    driven, launched = study.suggest_many(2)
    driven.complete(1)
    launched.run("echo loss=2")
    with pytest.raises(FailedPreconditionError):
        driven.run("echo loss=2")
    results = [(trial.worker, trial.metrics["loss"]) for trial in study.wait().list_trials()]
    assert results == [("", 1), ("local", 2), ("local", 3)]


@pytest.mark.parametrize("action", ["stop", "delete"])
def test_stopping_or_deleting_ends_the_jobs(client, manager, tmp_path, home, action):
    study = client.create_study(managed(gated(tmp_path), 9))
    next(study.watch())
    until(lambda: study.list_trials() and study.get_trial(1).metrics)
    if action == "stop":
        study.stop()
        assert [(trial.state, trial.metrics) for trial in study.wait().list_trials()] == [("stopped", {"loss": 2})]
    else:
        assert study.delete()
        assert list(home.glob("outputs/*")) == []
        with manager.database.read() as tx:
            filled = {name for name, table in tables.metadata.tables.items() if tx.execute(sa.select(table)).first()}
        assert filled <= {"installation", "homes", "managers", "requests"}
    assert is_gone(pid_of(tmp_path, 1))


@pytest.mark.parametrize("late", [False, True])
def test_keep_outputs_keeps_the_best(client, late):
    study = client.create_study(managed("echo loss={{ x }}", 5, run={} if late else {"keep_outputs": 2})).wait()
    if late:
        study.update(run={"keep_outputs": 2})
    trials = sorted(study.list_trials(), key=lambda trial: trial["x"])
    assert [bool(trial.outputs) for trial in trials] == [True, True, False, False, False]
    assert {str(path) for path in Path(trials[0].outputs).parent.iterdir()} == {trial.outputs for trial in trials[:2]}


def test_metrics_are_read_past_the_limit_of_a_log(start_manager, connect):
    client = connect(start_manager({"manager": {"max_log_size": "10KiB"}}))
    trial = only_trial(client, "seq 100000; echo loss=4; seq 100000; echo the end")
    log = trial.logs()
    assert trial.metrics == {"loss": 4}
    assert (log[:4], "the log is cut here" in log, log[-8:]) == ("1\n2\n", True, "the end\n")
    assert len(log) < 20_000


def test_a_followed_log_arrives_while_the_trial_runs(client, tmp_path):
    pieces = client.create_study(spec()).suggest().run(gated(tmp_path)).stream_logs(follow=True)
    assert next(pieces) == (1, b"loss=2\n")
    open_gate(tmp_path)
    assert list(pieces) == [(1, b"loss=1\n")]


def test_a_secret_reaches_the_program_and_nothing_stored(start_manager, connect, monkeypatch):
    monkeypatch.setenv("API_KEY", "hunter2hunter2")
    manager = start_manager({"workers": {"local": {"secrets": ["API_KEY"]}}})
    script = "printf 'key %.7s' $API_KEY; sleep 0.3; echo ${API_KEY#???????}; echo ValueError: $API_KEY; exit 1"
    trial = only_trial(connect(manager), script, run={"secrets": ["API_KEY"]})
    assert (trial.logs(), trial.message) == ("key ***\nValueError: ***\n", "exit code 1: ValueError: ***")
    with manager.database.read() as tx:
        rows = [repr(tuple(row)) for table in tables.metadata.tables.values() for row in tx.execute(sa.select(table))]
    assert "hunter2" not in "".join(rows)


@pytest.mark.parametrize(
    ("run", "error"),
    [
        ({"workers": ["locl"]}, r"run\.workers\[0\]: .* did you mean `local`"),
        ({"secrets": ["NOT_OFFERED"]}, r"run\.secrets: .*NOT_OFFERED"),
        ({"directory": "/no/such/folder"}, r"run\.directory: .* not a folder"),
        ({"env": {"A": "{{ typo }}"}}, r"run\.env\.A: .*typo"),
    ],
)
@on_sqlite
def test_what_can_never_run_is_refused_at_creation(client, run, error):
    with pytest.raises(InvalidArgumentError, match=error):
        client.create_study(managed("true", run=run))
    assert client.list_studies() == []


def test_stopping_keeps_the_success_of_a_job_that_ended_with_no_manager(start_manager, connect, tmp_path, home):
    first = start_manager()
    study = connect(first).create_study(spec())
    study.suggest().run(gated(tmp_path))
    unfinished = study.suggest().run("trap 'exit 0' TERM; echo loss=3; sleep 600 & wait")
    until(lambda: starts(tmp_path) and unfinished.refresh().metrics)
    first.stop()
    open_gate(tmp_path)
    until(lambda: list(home.glob("jobs/*/*/*/result")))
    study = connect(start_manager(embedded=True)).get_study("s")
    study.stop()
    results = [(trial.state, trial.metrics["loss"]) for trial in study.wait().list_trials()]
    assert results == [("succeeded", 1), ("stopped", 3)]


def test_a_failed_or_waiting_trial_takes_a_mended_command(client, tmp_path):
    study = client.create_study(spec(budget={"max_failed": 1}))
    trial = study.suggest().run(["no-such-program"]).wait()
    assert (trial.state, study.state) == ("failed", "failed")
    trial.run("echo loss=1").wait()
    assert (trial.state, trial.run_number) == ("succeeded", 2)
    trial = study.suggest()
    study.pause()
    trial.run(["no-such-program"]).run(gated(tmp_path))
    study.resume()
    until(lambda: starts(tmp_path))
    with pytest.raises(FailedPreconditionError, match="already with a worker"):
        trial.run("true")
    open_gate(tmp_path)
    assert (trial.wait().state, trial.run_number) == ("succeeded", 1)


def test_waiting_for_one_trial_runs_no_other_and_frees_the_study(client):
    study = client.create_study(managed("echo loss=3", 9))
    assert study.suggest().run("echo loss=2").wait().state == "succeeded"
    study.add_trial({"x": 0})
    assert study.add_trial({"x": 1}).wait().state == "succeeded"
    until(lambda: not study.status().driver)
    assert [trial.state for trial in study.list_trials()] == ["succeeded", "pending", "succeeded"]
    assert study.wait().status().counts["succeeded"] == 9


def test_a_run_that_ended_after_it_was_read_can_still_be_loaded_and_ended(client, manager, tmp_path):
    trial = client.create_study(spec()).suggest().run(gated(tmp_path))
    until(lambda: trial.refresh().metrics)
    manager.stop()
    repository = Repository(manager.database)
    with repository.database.read() as tx:
        (stale,) = stored_runs.open_on_worker(tx, "local")
    with repository.transaction("s") as transaction:
        # As for a registered job.
        transaction.trial(1).run_spec = None
        for _ in range(2):
            runs.end(transaction, transaction.run(1, 1), Outcome(EndReason.LOST))
        assert transaction.trial(1).lost_runs == 1
    member = Mock(**{"worker.settings.poll_interval": 1})
    assert track(repository, Mock(), member, stale).launch is None


def test_a_flood_whose_job_is_out_of_sight_keeps_no_other_from_being_read():
    member = Mock(host="", **{"worker.settings.poll_interval": 1})
    reconciler = Reconciler(member, Mock(), Mock(), Mock(), 0)
    reconciler._ingester, reconciler._poller.statuses = Mock(), {"seen": Mock(state=JobState.RUNNING)}
    for turn, job in enumerate(["away", "seen"]):
        flood = Mock(launch=None, secrets=set(), has_more_log=True, reads_behind=FLOOD_READS, flood_read_at=turn)
        reconciler._tracked[job] = flood
        reconciler._reconcile(Mock(job=job, host="", state=RunState.SUBMITTED, cancel=""), flood, 1, is_fresh=False)
    assert [call.args[0].job for call in reconciler._ingester.ingest.call_args_list] == ["seen"]


LOST_ONCE = (
    'cd "$TUNERY_OUTPUT_DIR"; [ -e saved ] || { touch saved; echo epoch 1 loss=3; echo epoch 2 loss=2; sleep 1.5; '
    "kill -9 $PPID; exit; }; "
)


@on_sqlite
def test_the_timeout_counts_earlier_runs_only_for_a_run_that_has_resumed(client):
    rest = "[ $TUNERY_TRIAL = 1 ] && echo epoch 3 loss=1 && sleep 9; echo epoch 1 loss=3; echo epoch 2; sleep 1.2"
    study = client.create_study(managed(LOST_ONCE + rest, 2, {"parallel": 2}, {"timeout": 2.3}))
    resumed, restarted = study.wait().list_trials()
    assert (resumed.state, resumed.run_number, restarted.state) == ("failed", 2, "succeeded")
    assert resumed.message.startswith("timed out after 2.3s")
    assert resumed.cost < 1.5 + 2.3
