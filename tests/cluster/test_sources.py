"""Metric files and evaluations, where the manager is far from the job."""

import json
import os
import sys

import pytest

from tests import rig
from tests.cluster.access import study
from tests.cluster.test_everywhere import platforms  # noqa: F401
from tests.events import lagging_study
from tunery.errors import InvalidArgumentError

OUT = '"$TUNERY_OUTPUT_DIR"'
TRAIN = f"echo loss=9; echo loss={{{{ x }}}} > {OUT}/model"
SCORE = {"source": "evaluation", "command": ["cat", "{{ trial.output_dir }}/model"]}


def job(**container):
    pod = {"containers": [{"name": "main", **container}]}
    return {"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": pod}}}


def test_a_trial_is_stopped_early_from_its_event_files(client_of):
    script, sections = lagging_study()
    run = {"template": job(command=["sh", "-c", script])}
    good, bad = client_of().create_study(study(trials=2, run=run, **sections)).wait().list_trials()
    assert (good.state, good.metrics, good.logs()) == ("succeeded", {"loss": 0.25}, "loss=0\n")
    assert (bad.state, bad.step, bad.metrics) == ("stopped", 1, {"loss": 8})


def test_a_study_is_scored_by_an_evaluation_job(client_of, volume, cluster):
    template = job(command=["sh", "-c", f"hostname; cat {OUT}/model"])
    client = client_of(storage={"claim": volume[0]})
    trial = (
        client.create_study(study(TRAIN, metrics={"source": "evaluation", "template": template})).wait().get_trial(1)
    )
    assert (trial.state, trial.metrics) == ("succeeded", {"loss": trial["x"], "training/loss": 9})
    training, mark, _ = trial.logs().split()[-2].rpartition("e1-")
    assert mark
    rig.until(lambda: not [each for each in cluster.leftovers() if training in each])


@pytest.mark.parametrize(("kind", "other"), [("pytorchjob", "worker"), ("trainjob", "node-1"), ("adaptdl", "worker-1")])
def test_with_no_storage_one_replica_evaluates_in_its_own_pod(client_of, operators, runtime, kind, other):
    client = client_of(kind, **(runtime if kind == "trainjob" else {}))
    failing = {"source": "evaluation", "command": f"cat {OUT}/model; echo no $WHAT; exit 4"}
    run = {"replicas": 2, "setup": "WHAT=GPU"}
    trial = client.create_study(study(f"{TRAIN}; echo $WHAT", run=run, metrics=failing)).wait().get_trial(1)
    assert (trial.message, trial.metrics["loss"]) == ("the evaluation failed: exit code 4: no GPU", trial["x"])
    assert "no GPU" not in trial.logs(replica=other)


def test_a_pairing_that_cannot_work_is_refused(client_of):
    client = client_of()
    with pytest.raises(InvalidArgumentError, match=r"metrics\.image: .* set the worker's `storage`"):
        client.create_study(study(TRAIN, metrics=SCORE | {"image": "other"}))
    with pytest.raises(InvalidArgumentError, match=r"metrics: .* write the image's entry point"):
        client.create_study(study(run={"template": job()}, metrics="tensorboard"))


@pytest.mark.timeout(400)
def test_configs_files_and_evaluations_work_on_the_other_kinds(platforms, far_kind, serve, home, connect, tmp_path):  # noqa: F811
    port = rig.free_port()
    workers = {kind: {"kind": kind, **each.settings()} for kind, each in platforms.items()}
    workers["shared"] = workers["dlts"] | {"shared": [{"manager": str(tmp_path), "job": str(tmp_path)}]}
    workers["reused"] = {"kind": "far", "reuse": True, "manager_address": f"127.0.0.1:{port}"}
    (home / "config.yaml").write_text(json.dumps({"workers": workers}))
    path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    client = connect(serve("--listen", f"127.0.0.1:{port}", env=os.environ | platforms["azureml"].environment | path))
    (code := tmp_path / "code").mkdir()
    (code / "c.toml").write_text("x = 9\n")
    train = f"$COPY {{{{ trial.config }}}} > {OUT}/model"
    run = {"image": "x", "directory": str(code), "config": "c.toml", "setup": "COPY='sed -n s/x/loss/p'"}
    studies = [
        client.create_study(rig.managed(train, name=f"{name}-{index}", run={"workers": [name], **run}, metrics=each))
        for name in workers
        for index, each in enumerate([SCORE, {"source": "file", "path": "model"}])
    ]
    for each in studies:
        trial = each.wait().get_trial(1)
        assert (each.name, trial.message, trial.metrics["loss"]) == (each.name, "", trial["x"])
        assert "tunery-relay" not in trial.logs()
