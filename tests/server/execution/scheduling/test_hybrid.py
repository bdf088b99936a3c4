"""One study over a platform that it prefers, and this machine."""

from dataclasses import replace
from unittest import mock

import pytest

from tests.far import FarWorker
from tests.rig import free_port, gated, managed, on_sqlite, open_gate, until
from tunery import InvalidArgumentError
from tunery_server.execution.scheduling.move_trials import TrialMover
from tunery_workers import WorkerError

BOTH = {"workers": ["far", "local"]}


@pytest.fixture
def client(far_kind, start_manager, connect, tmp_path):
    far = {"kind": "far", "slots": 2, "poll_interval": 0.02, "queue_timeout": 1, "switches": str(tmp_path)}
    workers = {"far": far, "local": {"poll_interval": 0.02, "slots": 1}, "odd": {"kind": "broken"}}
    return connect(start_manager({"workers": workers}))


def health(client):
    return {worker.name: worker.health for worker in client.list_workers()}


def test_trials_go_in_order_of_preference_with_each_workers_overrides(client, tmp_path):
    far = {"command": f"pwd; echo $A$B; {gated(tmp_path)}", "env": {"B": "far"}, "workdir": "/usr", "metrics": "push"}
    run = BOTH | {"env": {"A": "a", "B": "b"}, "overrides": {"far": far}}
    study = client.create_study(managed(["sh", "-c", f"echo $A$B; {gated(tmp_path)}"], 3, {"parallel": 3}, run))
    until(lambda: study.status().counts["running"] == 3)
    open_gate(tmp_path)
    first, _, third = trials = study.wait().list_trials()
    assert [trial.worker for trial in trials] == ["far", "far", "local"]
    assert (first.logs().split()[:2], third.logs().split()[0]) == (["/usr", "afar"], "ab")
    assert ("never reported `loss`" in first.message, third.state) == (True, "succeeded")
    assert (first.url.startswith("https://far.invalid/s-"), third.url) == (True, "")


@pytest.mark.parametrize(
    ("trouble", "state"),
    [
        ("down", "failing"),
        ("hangs", "failing"),
        ("full", "backed off"),
        ("queues", "backed off"),
        ("loses", "backed off"),
    ],
)
@on_sqlite
def test_a_worker_in_trouble_loses_its_trials_to_another(client, tmp_path, trouble, state):
    study = client.apply_study(managed("echo loss=1", 4, {"parallel": 2}, BOTH), pause=True).study
    (tmp_path / trouble).touch()
    until(lambda: state != "failing" or health(client)["far"] == state)
    study.resume()
    until(lambda: health(client)["far"] == state)
    assert {(trial.worker, trial.state) for trial in study.wait().list_trials()} == {("local", "succeeded")}
    (tmp_path / trouble).unlink()
    if trouble == "down":
        until(lambda: health(client)["far"] == "healthy")
        assert client.list_workers()[0].last_error == "the platform is down"


@on_sqlite
def test_trials_that_cannot_leave_a_queue_are_looked_at_one_a_pass_in_turn(client, tmp_path):
    (tmp_path / "queues").touch()
    passes, step = [], TrialMover.step
    with (
        mock.patch.object(TrialMover, "step", lambda *arguments: passes.append([]) or step(*arguments)),
        mock.patch.object(TrialMover, "_move", lambda _, run, *rest: passes[-1].append(run.trial)),
    ):
        client.create_study(managed("echo loss=1", 2, {"parallel": 2}, {"workers": ["far"]}))
        until(lambda: [1] in passes and [2] in passes)
    assert max(map(len, passes)) == 1


def test_a_queued_trial_stays_until_its_cancel_is_confirmed(client, tmp_path):
    blocker = client.create_study(managed(gated(tmp_path), name="blocker"))
    until(lambda: blocker.status().counts["running"])
    (tmp_path / "queues").touch()
    study = client.create_study(managed("echo loss=1", run=BOTH))
    (trial,) = until(lambda: [each for each in study.list_trials() if each.message == "in the queue"])
    (tmp_path / "down").touch()
    until(lambda: health(client)["far"] == "failing")
    open_gate(tmp_path)
    until(lambda: trial.refresh().message.startswith("leaving far"))
    assert client.create_study(managed("echo loss=1", name="other")).wait().state == "succeeded"
    assert (trial.refresh().worker, trial.run_number) == ("far", 1)
    (tmp_path / "down").unlink()
    assert (trial.wait().worker, trial.run_number, trial.state) == ("local", 2, "succeeded")


def test_a_study_goes_on_without_a_trial_that_was_stopped_on_a_failing_worker(client, tmp_path):
    study = client.create_study(managed(gated(tmp_path), 2, run=BOTH))
    (trial,) = until(lambda: study.list_trials("running"))
    (tmp_path / "down").touch()
    until(lambda: health(client)["far"] == "failing")
    trial.stop()
    open_gate(tmp_path)
    assert until(lambda: study.list_trials("succeeded"))[0].worker == "local"


@on_sqlite
def test_a_worker_that_hangs_while_outputs_are_trimmed_delays_no_other(client, tmp_path):
    study = client.create_study(managed("echo loss=-$TUNERY_TRIAL", run={"workers": ["far"], "keep_outputs": 1})).wait()
    (tmp_path / "hangs").touch()
    study.update(budget={"max_trials": 3}, run={"workers": ["local"]})
    assert study.wait().status().counts["succeeded"] == 3


@on_sqlite
def test_a_job_whose_log_cannot_be_read_says_so_and_ends_once_it_can(client, tmp_path):
    (tmp_path / "mute").touch()
    study = client.create_study(managed("echo loss=1", run={"workers": ["far"]}))
    until(
        lambda: (
            [each.message for each in study.list_trials("running")] == ["cannot read its log: its log store is down"]
        )
    )
    (tmp_path / "mute").unlink()
    assert study.wait().best_trial().metrics == {"loss": 1}


@on_sqlite
def test_a_replica_whose_log_cannot_be_read_hides_neither_the_job_nor_its_metrics(client, tmp_path, monkeypatch):
    def poll(worker, poll=FarWorker.poll):
        return {name: replace(status, replicas=("master-0", "worker-0")) for name, status in poll(worker).items()}

    monkeypatch.setattr(FarWorker, "poll", poll)
    with mock.patch.object(FarWorker, "read_replica_log", side_effect=WorkerError("its node is down")):
        study = client.create_study(managed("echo loss=1", run={"workers": ["far"]}))
        expected = [("cannot read its log: its node is down", {"loss": 1})]
        until(lambda: [(each.message, each.metrics) for each in study.list_trials("running")] == expected)
    assert study.wait().state == "succeeded"


@on_sqlite
def test_a_credential_does_not_travel_with_the_code(start_manager, connect, tmp_path):
    (tmp_path / "hf").write_text("s3cret")
    far = {"kind": "agent", "secrets": {"KEY": {"file": str(tmp_path / "hf")}}}
    client, spec = (
        connect(start_manager({"workers": {"far": far}})),
        managed("true", run={"workers": "far", "directory": tmp_path}),
    )
    with pytest.raises(InvalidArgumentError, match="hf holds a credential"):
        client.preview_study(spec)
    (tmp_path / ".tuneryignore").write_text("hf")
    assert client.preview_study(spec).requests.keys() == {"far"}


@on_sqlite
def test_a_broken_kind_is_named_and_affects_no_other(client):
    assert health(client) == {"far": "healthy", "local": "healthy", "odd": "failing"}
    with pytest.raises(InvalidArgumentError, match="worker `odd`: the worker kind `broken` needs the module `absent`"):
        client.create_study(managed("true", run={"workers": ["local", "odd"]}))


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ({"fra": {}}, r"run.overrides.fra: .* did you mean `far`"),
        ({"far": {"command": ["{{ y }}"]}}, r"run.overrides.far.command\[0\]"),
        ({"far": {"workdir": "code"}}, "run.overrides.far.workdir: must be an absolute path"),
    ],
)
@on_sqlite
def test_a_bad_override_is_named(client, overrides, words):
    with pytest.raises(InvalidArgumentError, match=words):
        client.create_study(managed("true", run=BOTH | {"overrides": overrides}))


@on_sqlite
def test_a_local_trial_inherits_no_platforms_login(start_manager, connect, monkeypatch):
    monkeypatch.setenv("DLTS_JOB_TOKEN", "the-password")
    dlts = {"kind": "dlts", "url": f"http://127.0.0.1:{free_port()}"}
    client = connect(start_manager({"workers": {"local": {}, "dlts": dlts}}, embedded=True))
    assert client.create_study(managed("echo ${DLTS_JOB_TOKEN-unset}")).wait().get_trial(1).logs() == "unset\n"
