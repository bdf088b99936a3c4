import pytest

from tests import rig
from tests.rig import cli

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
