"""The stores are written by MLflow's own client."""

import shutil
import subprocess

import pytest

from tests import rig
from tests.rig import managed
from tunery.errors import InvalidArgumentError
from tunery.v1.spec_pb2 import METRICS_SOURCE_MLFLOW, MetricsSpec
from tunery_server.collectors import Cursor, ReaderState, RunReader
from tunery_server.collectors.files import mlflow_store, relay
from tunery_server.execution.jobs import shared_files


class Store:
    def __init__(self, folder):
        from mlflow import MlflowClient

        self.folder, self.client = folder, MlflowClient(folder.as_uri())

    def run(self, *values, name="loss", parent=None):
        """A value is a number, or one with its step."""
        run = self.client.create_run("0", tags={"mlflow.parentRunId": parent} if parent else {}).info.run_id
        self.log(run, *values, name=name)
        return run

    def log(self, run, *values, name="loss"):
        for each in values:
            value, step = each if isinstance(each, tuple) else (each, None)
            self.client.log_metric(run, name, value, step=step)

    def read(self):
        """Byte by byte, with the state stored between."""
        place = shared_files.Place(self.folder, relay.FileLocation("mlflow", str(self.folder)))
        reader, cursor, points = RunReader(MetricsSpec(source=METRICS_SOURCE_MLFLOW), ["loss"]), Cursor(), []
        for chunk in shared_files.read([place], {})[0]:
            size = 1 if chunk.path.endswith("loss") else len(chunk.data)
            for at in range(0, len(chunk.data), size):
                cursor.state = ReaderState.load(cursor.state.dump())
                piece = chunk._replace(offset=at, data=chunk.data[at : at + size])
                found = reader.read("job", cursor, b"", [piece], final=False, is_whole=True)
                if found.problem:
                    return found.problem
                points += ((each.step, *pair) for each in found.reports for pair in each.metrics.items())
        return points


def copying(folder):
    """A command that gives each trial the store named by its number."""
    return f'cp -R {folder}/$TUNERY_TRIAL "${{MLFLOW_TRACKING_URI#file://}}"'


@pytest.fixture
def new_store(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    return lambda name="store": Store(tmp_path / name)


@pytest.fixture
def store(new_store):
    return new_store()


def test_values_with_no_step_are_counted(store):
    store.run(3, 2, 1)
    assert store.read() == [(0, "loss", 3), (1, "loss", 2), (2, "loss", 1)]


@rig.on_sqlite
def test_the_batches_of_a_first_epoch_become_one_step(client, new_store, tmp_path):
    """Counted, the second trial's would be stopped against the first trial's epochs."""
    new_store("1").run((9, 0), (8, 0), (7, 1), (3, 1), (2, 2))
    new_store("2").run((9, 0), (9, 0), (8, 0), (7, 0), (6, 1), (2, 1), (1, 2))
    stopping = {"name": "median", "settings": {"min_trials": 1}}
    trials = (
        client.create_study(managed(copying(tmp_path), 2, metrics="mlflow", early_stopping=stopping))
        .wait()
        .list_trials()
    )
    curves = [[(each.step, each.value) for each in trial.metric_log("loss")] for trial in trials]
    assert curves == [[(0, 8), (1, 3), (2, 2)], [(0, 7), (1, 2), (2, 1)]]


@rig.on_sqlite
def test_counted_values_stop_a_trial_once_another_has_ended_with_no_step(client, new_store, tmp_path):
    new_store("1").run(3, 2, 1, 0)
    new_store("2").run(9, 9, 9, 9)
    script = f"{copying(tmp_path)}; [ $TUNERY_TRIAL = 1 ] || sleep 100"
    stopping = {"name": "median", "settings": {"min_trials": 1}}
    trials = client.create_study(managed(script, 2, metrics="mlflow", early_stopping=stopping)).wait().list_trials()
    assert [trial.state for trial in trials] == ["succeeded", "stopped"]


@rig.on_sqlite
def test_a_run_that_the_program_marks_as_failed_gives_no_result(client, new_store, tmp_path):
    (store := new_store("1")).client.set_terminated(store.run(1), "FAILED")
    trial = client.create_study(managed(copying(tmp_path), metrics="mlflow")).wait().get_trial(1)
    assert (trial.state, "has ended as FAILED" in trial.message) == ("failed", True)


def test_the_values_that_log_model_writes_again_are_not_the_result(store):
    run = store.run((3, 0), (2, 10), (1, 20))
    store.client.log_batch(run, store.client.get_metric_history(run, "loss")[:1])
    assert store.read() == [(0, "loss", 3), (10, "loss", 2), (20, "loss", 1)]


def test_a_last_value_with_no_step_comes_after_the_curve(store):
    run = store.run((3, 1), (2, 2))
    store.client.log_metric(run, "loss", 1.5, timestamp=2**42)
    *_, (before, _, _), (step, _, value) = store.read()
    assert (value, step > before) == (1.5, True)


def test_nested_runs_do_not_count(store):
    outer = store.run(1, name="val/acc")
    store.run(5, parent=outer)
    assert store.read() == [(0, "val/acc", 1)]


def test_an_objective_in_two_runs_is_refused_as_ambiguous(store):
    store.run(1)
    store.run(2)
    assert store.read().startswith("it logged `loss` in two MLflow runs")


def test_hundreds_of_other_metrics_leave_room_for_the_objective(store):
    from mlflow.entities import Metric

    store.client.log_batch(store.run(1), [Metric(f"layer/{index}", 1, 0, 0) for index in range(160)])
    assert (0, "loss", 1) in (points := store.read())
    assert len(points) == 151


@pytest.mark.parametrize("shell", [["dash"], ["busybox", "sh"]])
def test_the_relay_sends_the_same_files(store, tmp_path, shell):
    if not shutil.which(shell[0]):
        rig.missing(f"no {shell[0]}")
    store.run(5, parent=(run := store.run((2, 1), name="val/top 1")))
    store.client.set_terminated(run, "FAILED")
    where = relay.FileLocation("mlflow", str(tmp_path / "a store"))
    command = [*shell, *relay.wrapper("job", files=where)[1:], "cp", "-R", store.folder, where.root]
    log = subprocess.run(command, capture_output=True, check=True).stdout
    reader = RunReader(MetricsSpec(source=METRICS_SOURCE_MLFLOW), ["loss"])
    found = reader.read("job", cursor := Cursor(), log, final=True, is_whole=True)
    assert sorted(cursor.state.files.files) == sorted(mlflow_store.metric_files(where.root))
    assert len(cursor.state.files.files) == 2
    assert [(each.step, each.metrics) for each in found.reports] == [(1, {"val/top 1": 2})]


@rig.on_sqlite
def test_a_trial_is_stopped_early_from_its_store(client, new_store, tmp_path):
    new_store("1").run((1, 1), (0.5, 2))
    new_store("2").run((8, 1), (7, 2))
    script = f"{copying(tmp_path)}; [ $TUNERY_TRIAL = 1 ] || sleep 100"
    stopping = {"name": "threshold", "settings": {"max": 5}}
    good, bad = client.create_study(managed(script, 2, metrics="mlflow", early_stopping=stopping)).wait().list_trials()
    assert (good.state, good.metrics, bad.state) == ("succeeded", {"loss": 0.5}, "stopped")


@rig.on_sqlite
def test_a_program_that_logs_elsewhere_is_told_why_it_has_no_result(client):
    trial = client.create_study(managed("echo loss=1", metrics="mlflow")).wait().get_trial(1)
    assert "never logged `loss`; it logged no metric to the store in MLFLOW_TRACKING_URI" in trial.message


@rig.on_sqlite
def test_a_store_of_the_users_own_cannot_be_read(client):
    with pytest.raises(InvalidArgumentError, match=r"run.env.MLFLOW_TRACKING_URI: .* use `track` for a server"):
        client.create_study(managed("true", metrics="mlflow", run={"env": {"MLFLOW_TRACKING_URI": "file:mlruns"}}))
