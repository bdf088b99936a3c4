import json

from tests import rig
from tests.rig import cli, until


def test_a_katib_experiment_runs_as_it_is(client_of, cluster, tmp_path):
    text = (rig.ROOT / "examples/katib/experiment.yaml").read_text()
    text = text.replace("busybox:1.37", cluster.image).replace("maxTrialCount: 12", "maxTrialCount: 2")
    (file := tmp_path / "experiment.yaml").write_text(text)
    client = client_of()
    done = cli("run", file, "--address", client.address)
    assert "using `cluster`, the manager's first worker of the kind `kubernetes`" in done.stderr
    assert "give the worker `namespace: kubeflow`" in done.stderr
    trials = client.get_study("parabola").list_trials()
    assert [trial.state for trial in trials] == ["succeeded"] * 2
    for trial in trials:
        x, penalty = trial.parameters["x"], trial.parameters["penalty"]
        assert trial.metrics["loss"] == (x - 1) ** 2 + json.loads(penalty)
        assert len(trial.metric_log("loss")) == 3
        assert trial.logs() == f"parabola-{trial.number} has the penalty {penalty}\n"
    until(lambda: not [each for each in cluster.leftovers() if "parabola" in each])
