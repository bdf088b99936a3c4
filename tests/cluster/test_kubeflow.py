import pytest

from tests import rig
from tests.rig import cli, until

EXAMPLE = (rig.ROOT / "examples/kubeflow/optimizationjob.yaml").read_text()


@pytest.fixture
def example(cluster, runtime):
    """On the test cluster's image and runtime, with two trials."""
    text = EXAMPLE.replace("busybox:1.37", cluster.image).replace("numTrials: 12", "numTrials: 2")
    text = text.replace("ClusterTrainingRuntime", runtime["runtime_kind"])
    return text.replace("torch-distributed", runtime["runtime"])


def test_an_optimization_job_runs_as_it_is(client_of, operators, example, tmp_path):
    (file := tmp_path / "job.yaml").write_text(example)
    client = client_of("trainjob")
    cli("run", file, "--address", client.address)
    trials = client.get_study("bowl").list_trials()
    assert [trial.state for trial in trials] == ["succeeded"] * 2
    for trial in trials:
        rate, layers, dropout = map(trial.parameters.get, ("learning_rate", "layers", "dropout"))
        loss = 0.01 / rate + rate / 0.01 + (layers - 3) ** 2 + float(dropout)
        assert trial.metrics["val_loss"] == pytest.approx(loss, rel=1e-5)
        assert trial.logs().startswith(f"training with a dropout of {dropout}\n")


def test_the_metrics_in_a_train_jobs_status_are_the_result(client_of, cluster, operators, example, tmp_path):
    # It is suspended until the test has written what Trainer's status server would.
    text = example.replace("numTrials: 2", "numTrials: 1").replace("runtimeRef:", "suspend: true\n      runtimeRef:")
    (file := tmp_path / "job.yaml").write_text(text.replace("name: bowl", "name: reported"))
    study = client_of("trainjob").create_study(file)
    (job,) = until(lambda: [each for each in cluster.list("trainjobs") if each["spec"].get("suspend")])
    name, values = job["metadata"]["name"], {"val_loss": "-1.5e-3", "accuracy": "0.9", "phase": "done"}
    metrics = [{"name": key, "value": value} for key, value in values.items()]
    reported = {"metrics": metrics, "lastUpdatedTime": job["metadata"]["creationTimestamp"]}
    cluster.patch("trainjobs", f"{name}/status", {"status": {"trainerStatus": reported}})
    cluster.patch("trainjobs", name, {"spec": {"suspend": False}})
    (trial,) = study.wait().list_trials()
    assert (trial.state, trial.metrics) == ("succeeded", {"val_loss": -0.0015, "accuracy": 0.9})
    assert len(trial.metric_log("val_loss")) == 2
