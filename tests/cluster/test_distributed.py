"""The operators' kinds, against their real CRDs, with AdaptDL's controller and stand-ins for the others."""

import json

import pytest
from ruamel.yaml import YAML

from tests.cluster.access import first_trial, folder_of, gated, study
from tests.cluster.images import this_python
from tests.rig import ROOT, cli, until
from tunery.errors import InvalidArgumentError
from tunery_workers import Replicas, Resources

pytestmark = pytest.mark.usefixtures("operators")

RANK = {
    "tfjob": "$(echo $TF_CONFIG | sed 's/.*\"index\":\\([0-9]\\).*/\\1/')",
    "pytorchjob": "$RANK",
    "trainjob": "$PET_NODE_RANK",
    "adaptdl": "$ADAPTDL_REPLICA_RANK",
}
SECOND = {"tfjob": "worker-1", "pytorchjob": "worker-0", "trainjob": "node-1", "adaptdl": "worker-1"}


@pytest.fixture
def settings_of(runtime, volume):
    return lambda kind: {"storage": {"claim": volume[0]}, **(runtime if kind == "trainjob" else {})}


@pytest.mark.parametrize("kind", ["kubernetes", *RANK])
def test_the_real_schema_accepts_a_manifest_with_every_setting(bench_of, runtime, tmp_path, kind):
    bench = bench_of(
        kind,
        service_account="trials",
        pull_secrets=["registry"],
        node_selector={"gpu": True},
        tolerations=[{"key": "gpu", "operator": "Exists"}],
        labels={"team": "vision"},
        annotations={"sidecar.istio.io/inject": False},
        volumes=[{"mountPath": "/data", "readOnly": True, "persistentVolumeClaim": {"claimName": "data"}}],
        secrets={"KEY": {"secret": "keys"}},
        storage={"nfs": {"server": "files.invalid", "path": "/exports"}},
        pod_spec={"securityContext": {"runAsUser": 1}},
        **(runtime if kind == "trainjob" else {}),
    )
    (tmp_path / "code").mkdir()
    job = bench.job(
        directory=tmp_path / "code",
        secrets=("KEY",),
        private_env={"TOKEN": "x"},
        resources=Resources(cpu=0.5, memory=1 << 30, gpu=1),
        replicas={"worker": Replicas(count=3)} if kind in RANK else {},
    )
    bench.worker.verify(job)
    text = json.dumps(bench.worker.render(job))
    wanted = (
        "trials",
        "registry",
        "Exists",
        "vision",
        "istio",
        "/data",
        "files.invalid",
        "runAsUser",
        "nvidia.com/gpu",
        "500m",
    )
    assert [each for each in wanted if each not in text] == []


def test_a_trainer_release_that_the_cluster_does_not_run_is_refused(client_of, runtime):
    with pytest.raises(InvalidArgumentError, match=r'unknown field "spec.podTemplateOverrides"'):
        client_of("trainjob", trainer_version=2.1, **runtime).create_study(study("true"))


def test_two_pytorch_replicas_of_one_process_find_each_other(client_of):
    script = """
    if [ $RANK = 0 ]; then echo "loss=$(nc -l -p $MASTER_PORT </dev/null)"
    else until echo "$PET_NPROC_PER_NODE.$WORLD_SIZE" | nc $MASTER_ADDR $MASTER_PORT 2>/dev/null; do sleep 0.2; done
    echo loss=9; fi
    """
    trial = client_of("pytorchjob").create_study(study(script, run={"replicas": 2})).wait().get_trial(1)
    assert (trial.state, trial.metrics, trial.replicas()) == ("succeeded", {"loss": 1.2}, ["master-0", "worker-0"])


@pytest.mark.parametrize("kind", RANK)
def test_a_replica_that_crashes_is_named_with_its_error(client_of, settings_of, kind):
    script = f"""
    cd $TUNERY_OUTPUT_DIR; if [ {RANK[kind]} = 0 ]; then touch up; echo waiting; sleep 600; fi
    until [ -e up ]; do sleep 0.1; done; echo 'RuntimeError: no GPU' | tee -a crashes; exit 3
    """
    trial = client_of(kind, **settings_of(kind)).create_study(study(script, run={"replicas": 2})).wait().get_trial(1)
    assert (trial.state, trial.run_number) == ("failed", 1)
    assert trial.message == f"{SECOND[kind]}: exit code 3: RuntimeError: no GPU"
    assert trial.logs(replica=SECOND[kind]) == "RuntimeError: no GPU\n"


@pytest.mark.parametrize("kind", RANK)
def test_a_replica_that_is_evicted_retries_the_run_though_its_peer_crashes(
    client_of, settings_of, cluster, volume, kind
):
    script = f"""
    cd $TUNERY_OUTPUT_DIR; if [ -e evicted ]; then echo loss=1; exit; fi
    if [ {RANK[kind]} = 1 ]; then trap 'touch evicted; sleep 1; exit 1' TERM; touch up; sleep 600 & wait; fi
    until [ -e up ]; do sleep 0.1; done; echo ready; until [ -e evicted ]; do sleep 0.1; done; exit 1
    """
    client = client_of(kind, end_timeout=1, **settings_of(kind))
    trial = first_trial(client.create_study(study(script, run={"replicas": 2})))
    cluster.evict(until(lambda: cluster.pods_of(trial)[1:])[0])
    assert (trial.wait().state, trial.run_number) == ("succeeded", 2)


def test_an_evaluator_reports_a_worker_pushes_and_a_server_is_stopped(client_of, cluster, tmp_path):
    (tmp_path / "train.py").write_text(
        "import json, os, time, tunery\n"
        "role = json.loads(os.environ['TF_CONFIG'])['task']['type']\n"
        "if role == 'worker': print('loss=9'); tunery.report({'speed': 7})\n"
        "if role == 'evaluator': time.sleep(3); print('loss=1')\n"
        "if role == 'ps': time.sleep(600)\n"
    )
    run = {"replicas": {"worker": 1, "ps": 1, "evaluator": 1}, "directory": str(tmp_path)}
    client = client_of("tfjob", **this_python())
    done = client.create_study(study(["python", "train.py"], run=run, metrics={"replica": "evaluator"})).wait()
    trial = done.get_trial(1)
    assert (trial.state, trial.metrics) == ("succeeded", {"loss": 1, "speed": 7})
    assert cli("logs", "s", 1, "--replica", "worker-0", "--address", client.address).stdout.startswith("loss=9\n")
    until(lambda: not [each for each in cluster.list("pods") if "-ps-0" in each["metadata"]["name"]])


def test_a_stock_runtime_does_not_run_a_failed_program_again(client_of, settings_of, volume):
    script = "echo run >> $TUNERY_OUTPUT_DIR/runs; echo 'KeyError: 1'; exit 1"
    trial = client_of("trainjob", **settings_of("trainjob")).create_study(study(script)).wait().get_trial(1)
    assert (trial.message, trial.logs()) == ("exit code 1: KeyError: 1", "KeyError: 1\n")
    assert (folder_of(trial, volume) / "runs").read_text() == "run\n"


def test_a_pytorchjob_from_a_template(client_of):
    replica = {"template": {"spec": {"containers": [{"name": "pytorch", "command": ["echo", "loss={{ x }}"]}]}}}
    template = {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "spec": {"pytorchReplicaSpecs": {"Master": replica}},
    }
    trial = client_of("pytorchjob").create_study(study(run={"template": template})).wait().best_trial()
    assert trial.metrics == {"loss": trial["x"]}


def test_early_stopping_ends_every_replica(client_of, settings_of, cluster):
    running = client_of("pytorchjob", **settings_of("pytorchjob")).create_study(study(gated(), run={"replicas": 2}))
    trial = first_trial(running)
    pods = until(lambda: len(pods := cluster.pods_of(trial)) == 2 and pods)
    trial.stop()
    trial.wait()
    until(lambda: not {each["metadata"]["name"] for each in cluster.list("pods")} & set(pods))


def test_the_example_runtime_runs_a_template(client_of, cluster):
    cluster.create("trainingruntimes", YAML(typ="safe").load(ROOT / "examples/kubernetes/runtime.yaml"))
    spec = {"runtimeRef": {"name": "torch-once", "kind": "TrainingRuntime"}, "trainer": {"command": ["echo", "loss=1"]}}
    template = {"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob", "spec": spec}
    assert client_of().create_study(study(run={"template": template})).wait().best_trial().metrics == {"loss": 1}
