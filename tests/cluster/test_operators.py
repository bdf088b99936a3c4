"""The stand-ins show the traps of the real operators. Each test starts its jobs together, to share the wait."""

import json

import pytest

from tests.cluster.operators import Operators, stock_runtime
from tests.rig import until

KINDS = {
    "tfjobs": ("kubeflow.org/v1", "TFJob"),
    "pytorchjobs": ("kubeflow.org/v1", "PyTorchJob"),
    "trainjobs": ("trainer.kubeflow.org/v1alpha1", "TrainJob"),
}
LINGER = "trap 'exit 143' TERM; sleep 600 & wait"


class Jobs:
    def __init__(self, cluster):
        self.cluster, self.made = cluster, {}

    def create(self, plural, name, **spec):
        version, kind = KINDS[plural]
        metadata = {"name": name, "labels": {"on-the-job": "yes"}}
        self.cluster.create(plural, {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec})
        self.made[name] = plural

    def replica(self, container, script, **fields):
        containers = [{"name": container, "image": self.cluster.image, "command": ["sh", "-c", script]}]
        # A SIGTERM that comes before the script's trap is set is ignored.
        pod = {"containers": containers, "terminationGracePeriodSeconds": 2}
        return {"replicas": 1, "template": {"spec": pod}, **fields}

    def status(self, name):
        return self.cluster.call("GET", self.cluster.path(self.made[name], name)).get("status", {})

    def conditions(self, name):
        return {each["type"]: each for each in self.status(name).get("conditions", []) if each["status"] == "True"}

    def pods(self, name):
        return [pod for pod in self.cluster.list("pods") if pod["metadata"]["name"].startswith(f"{name}-")]


@pytest.fixture
def jobs(cluster, operators):
    jobs = Jobs(cluster)
    yield jobs
    for name, plural in jobs.made.items():
        cluster.delete(plural, name)
    until(lambda: not any(map(jobs.pods, jobs.made)))


def env(pod):
    return {each["name"]: each.get("value") for each in pod["spec"]["containers"][0]["env"]}


def test_replicas_find_each_other_and_a_parameter_server_outlives_its_job(jobs):
    master = jobs.replica("pytorch", '[ "$(nc -l -p $MASTER_PORT)" = 1/2 ]')
    worker = jobs.replica("pytorch", "until echo $RANK/$WORLD_SIZE | nc $MASTER_ADDR $MASTER_PORT; do sleep 0.1; done")
    jobs.create("pytorchjobs", "pair", pytorchReplicaSpecs={"Master": master, "Worker": worker})
    roles = {"Worker": jobs.replica("tensorflow", "true"), "PS": jobs.replica("tensorflow", LINGER)}
    jobs.create("tfjobs", "served", tfReplicaSpecs=roles)

    until(lambda: "Succeeded" in jobs.conditions("pair") and "Succeeded" in jobs.conditions("served"))
    assert {pod["spec"]["restartPolicy"] for pod in jobs.pods("pair")} == {"OnFailure"}
    server, worker = jobs.pods("served")
    assert "deletionTimestamp" not in server["metadata"]
    assert json.loads(env(server)["TF_CONFIG"])["task"] == {"type": "ps", "index": 0}
    assert worker["metadata"]["labels"]["training.kubeflow.org/job-role"] == "master"
    assert "on-the-job" not in worker["metadata"]["labels"]


def test_a_train_job_is_its_runtime_with_the_trainer_and_the_patches_applied(cluster, jobs):
    cluster.create("trainingruntimes", stock_runtime("patched", cluster.image))
    node = {"name": "node", "volumeMounts": [{"name": "scratch", "mountPath": "/scratch"}]}
    pod = {"spec": {"volumes": [{"name": "scratch", "emptyDir": {}}], "containers": [node]}}
    patch = {"template": {"spec": {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": pod}}}]}}}
    jobs.create(
        "trainjobs",
        "train",
        runtimeRef={"kind": "TrainingRuntime", "name": "patched"},
        trainer={"command": ["test", "-d", "/scratch"], "numNodes": 2},
        runtimePatches=[{"manager": "example.com/test", "trainingRuntimeSpec": patch}],
    )

    assert until(lambda: jobs.conditions("train")).keys() == {"Complete"}
    assert [env(pod)["PET_MASTER_ADDR"] for pod in jobs.pods("train")] == ["train-node-0-0.train"] * 2
    [job] = cluster.list("jobs", "jobset.sigs.k8s.io/jobset-name=train")
    assert (job["spec"]["backoffLimit"], job["spec"]["template"]["spec"]["restartPolicy"]) == (6, "OnFailure")


def test_a_full_quota_shows_on_a_tfjob_only_as_an_event(own_cluster, crds):
    own_cluster.create("resourcequotas", {"metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}})
    until(lambda: own_cluster.list("resourcequotas")[0]["status"].get("used"))
    jobs = Jobs(own_cluster)
    with Operators(own_cluster.kubeconfig, own_cluster.namespace):
        jobs.create("tfjobs", "waits", tfReplicaSpecs={"Worker": jobs.replica("tensorflow", "true")})

        [event] = until(lambda: own_cluster.list("events"))
        assert event["reason"] == "FailedCreatePod"
        assert event["message"].startswith('Error creating: pods "waits-worker-0" is forbidden: exceeded quota')
        assert jobs.status("waits") == {}


def test_what_a_webhook_would_refuse_is_a_violation(jobs, operators):
    jobs.create("pytorchjobs", "misnamed", pytorchReplicaSpecs={"Master": jobs.replica("main", "true")})
    jobs.create("trainjobs", "unfounded", runtimeRef={"name": "absent"})

    until(lambda: len(operators.violations) == 2)
    assert sorted(sentence.split()[1] for sentence in operators.violations) == ["misnamed", "unfounded"]
    assert not jobs.pods("misnamed")
    operators.violations.clear()
