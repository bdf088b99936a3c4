import json
import math
import shutil
import sys

import pytest

import tunery
from tests import rig
from tests.rig import managed, spec, until
from tests.server.collectors.files.test_mlflow_store import Store, copying
from tunery.errors import InvalidArgumentError
from tunery.studyfile.yaml import Document
from tunery_server.config import parse_config

LOGS_ALL_KINDS = """
import os, mlflow
assert "TEAM_TOKEN" not in os.environ
with mlflow.start_run(run_name="own"):
    mlflow.log_params({"x": "its own", "depth": 3})
    mlflow.set_tags({"team": "vision", "tunery.state": "forged"})
    for step, value in enumerate([0.6012, 0.4034]):
        mlflow.log_metrics({"loss": value, "lr": 0.1}, step=step)
        print(f"step={step} loss={value:.1f}")
    with mlflow.start_run(run_name="fold", nested=True):
        mlflow.log_metric("loss", 9)
    mlflow.log_text("hello", "notes/a.txt")
    model = mlflow.initialize_logged_model("net", source_run_id=mlflow.active_run().info.run_id)
    open("weights.bin", "w").write("123")
    mlflow.MlflowClient().log_model_artifact(model.model_id, "weights.bin")
    mlflow.finalize_logged_model(model.model_id, "READY")
    mlflow.register_model(model.model_uri, "nets")
"""


def flush(manager):
    manager.finish_sending(lambda: None)


def test_a_script_that_only_logs_to_mlflow_is_tuned_and_tracked(tracker, migrated_home, home, tmp_path):
    """An embedded manager sends all before it ends."""
    (home / "config.yaml").write_text(json.dumps({"trackers": {"team": tracker.config}}))
    folder = shutil.copytree(rig.ROOT / "examples/mlflow", tmp_path / "mlflow")
    study = Document.read(folder / "study.yaml").data | {"track": "team", "initial": [{"lr": 1}]}
    study["budget"], study["run"]["command"][0] = {"max_trials": 1}, sys.executable
    rig.cli("run", rig.write_study(folder, study))

    (trial,) = rig.cli_json("trials", "lines")
    parent, child = (runs := tracker.runs())["lines"], runs["lines 1"]
    assert len(runs) == 2
    assert (parent.info.status, child.info.status) == ("FINISHED", "FINISHED")
    assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
    assert child.data.tags["tunery.code.digest"] == trial["code"]["digest"]
    assert child.data.params == {"lr": "1.0", "epochs": "10"}
    assert [step for step, _ in tracker.curve(child, "loss")] == list(range(10))
    loss = trial["metrics"]["loss"]
    assert (child.data.metrics, parent.data.metrics) == ({"loss": loss, "result/loss": loss}, {"best/loss": loss})
    assert json.loads((tracker.files(child.info.artifact_uri) / "model.json").read_text())["slope"] > 2.99
    assert trial["tracker_url"] == f"{tracker.uri}/#/experiments/{child.info.experiment_id}/runs/{child.info.run_id}"


@rig.on_sqlite
def test_a_tracker_that_is_down_fails_no_trial_and_catches_up_with_no_doubles(tracker, start_manager, connect, caplog):
    tracker.gate.is_down = True
    manager = start_manager({"trackers": {"team": tracker.config}}, embedded=True)
    definition = managed([sys.executable, "-c", LOGS_ALL_KINDS], run={"keep_outputs": 0}, track="team")
    study = connect(manager).create_study(definition).wait()
    trial = study.get_trial(1)
    assert (trial.state, trial.tracker_url, bool(trial.outputs)) == ("succeeded", "", True)
    until(lambda: "tracker `team` fails" in caplog.text)
    assert "the-trackers-own-token" not in caplog.text

    tracker.gate.replies_to_lose = ["runs/create", "runs/create", *["log-batch"] * 4, "logged-models", "runs/outputs"]
    tracker.gate.replies_to_lose.append("model-versions/create")
    tracker.gate.is_down = False
    until(lambda: not study.get_trial(1).outputs)
    assert tracker.gate.replies_to_lose == []
    child, fold = (runs := tracker.runs())["s 1"], runs["fold"]
    assert len(runs) == 3
    assert tracker.curve(child, "loss") == [(0, 0.6), (1, 0.4)]
    assert tracker.curve(child, "logged/loss") == [(0, 0.6012), (1, 0.4034)]
    assert tracker.curve(child, "lr") == [(0, 0.1), (1, 0.1)]
    assert child.data.params == {"x": str(trial.parameters["x"]), "logged/x": "its own", "depth": "3"}
    assert (child.data.tags["team"], child.data.tags["tunery.state"]) == ("vision", "succeeded")
    assert (tracker.files(child.info.artifact_uri) / "notes/a.txt").read_text() == "hello"
    assert (fold.data.tags["mlflow.parentRunId"], tracker.curve(fold, "loss")) == (child.info.run_id, [(0, 9)])
    (output,) = tracker.client.get_run(child.info.run_id).outputs.model_outputs
    (model,) = tracker.client.search_logged_models([child.info.experiment_id])
    assert (model.model_id, model.name, model.status) == (output.model_id, "net", "READY")
    assert (tracker.files(model.artifact_location) / "weights.bin").read_text() == "123"
    (version,) = tracker.client.search_model_versions(f"run_id = '{child.info.run_id}'")
    assert (version.name, version.source) == ("nets", model.model_uri)


@rig.on_sqlite
def test_a_store_arrives_as_it_was_logged_though_others_are_refused(
    tracker, start_manager, connect, tmp_path, monkeypatch
):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    logged = [(9, 0), (8, 0), (9, 0), (7, 1), (3, 1), (2, 2), (5, 1), (1, 2)]
    for trial, artifact in enumerate(["too-large", "too-large", "small"], 1):
        store = Store(tmp_path / str(trial))
        store.client.log_text(store.run(*logged), "text", artifact)
    manager = start_manager({"trackers": {"team": tracker.config}}, embedded=True)
    study = connect(manager).create_study(
        managed(copying(tmp_path), 3, run={"keep_outputs": 0}, metrics="mlflow", track="team")
    )
    until(lambda: not study.wait().get_trial(3).outputs)
    assert [bool(trial.outputs) for trial in study.list_trials()] == [True, True, False]
    assert sorted(tracker.curve(run := tracker.runs()["s 3"], "loss")) == sorted(
        (step, value) for value, step in logged
    )
    assert run.data.metrics == {"loss": 1, "result/loss": 1}

    for value in 0.5, 1:
        study.get_trial(3).update(parameters={"x": value / 2}, metrics={"loss": value})
        until(lambda value=value: tracker.runs()["s 3"].data.metrics["result/loss"] == value)
    assert tracker.runs()["s 3"].info.run_id == run.info.run_id


def test_clients_trials_are_followed_live_and_across_managers(tracker, start_manager, connect):
    config = {"trackers": {"team": tracker.config}}
    first = start_manager(config, embedded=True)
    study = connect(first).create_study(spec(track="team"))
    running, again, plain = study.suggest_many(3, lease=None)
    running.report({"loss": 3, "top@1 (%)": math.nan}, step=1)
    again.report(7, step=1)
    again.fail("no memory")
    plain.complete({"loss": 0.5, "size": 2})
    until(lambda: all(each.tracker_url for each in study.list_trials()))
    flush(first)
    states = {name: run.info.status for name, run in tracker.runs().items()}
    assert states == {"s": "RUNNING", "s 1": "RUNNING", "s 2": "FAILED", "s 3": "FINISHED"}
    assert tracker.runs()["s 3"].data.metrics == {"loss": 0.5, "size": 2, "result/loss": 0.5}
    first.stop()

    tracker.client.delete_run(tracker.runs()["s 3"].info.run_id)
    study = connect(second := start_manager(config, embedded=True)).get_study("s")
    study.get_trial(1).report(2, step=2)
    study.get_trial(1).complete()
    study.retry(2)
    (retried := study.suggest(lease=None)).report(5, step=1)
    retried.complete()
    study.get_trial(3).update(note="checked")
    study.stop()
    flush(second)
    runs = tracker.runs()
    assert tracker.curve(runs["s 1"], "loss") == [(1, 3), (2, 2)]
    assert len(tracker.curve(runs["s 1"], "top_1 ___")) == 1
    assert (tracker.curve(runs["s 2"], "loss"), runs["s 2"].info.status) == ([(1, 5)], "FINISHED")
    assert runs["s 3"].data.tags["mlflow.note.content"] == "checked"
    assert (runs["s"].info.status, runs["s"].data.tags["tunery.best.trial"]) == ("KILLED", "3")
    assert study.tracker_url.endswith(runs["s"].info.run_id)


@rig.on_sqlite
def test_a_study_must_name_one_of_the_managers_trackers(start_manager, connect):
    client = connect(start_manager({"trackers": {"team": {"kind": "mlflow", "uri": "sqlite:///unused.db"}}}))
    with pytest.raises(tunery.InvalidArgumentError, match=r"track: .* no tracker `tean`; did you mean `team`"):
        client.create_study(spec(track="tean"))


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"uri": "http://me:hunter2@127.0.0.1"}, "trackers.team.uri: a password does not belong here"),
        ({"uri": "127.0.0.1:5000"}, "trackers.team.uri: write it in full"),
        ({"uri": "http://127.0.0.1", "token": "hunter2"}, "trackers.team.token: say where it is"),
        ({"uri": "http://127.0.0.1", "username": "me"}, "give either `token`, or `username` and `password`"),
    ],
)
def test_a_wrong_tracker_is_refused_without_its_secret(settings, problem):
    with pytest.raises(InvalidArgumentError, match=problem) as caught:
        parse_config({"trackers": {"team": {"kind": "mlflow", **settings}}})
    assert "hunter2" not in str(caught.value)
