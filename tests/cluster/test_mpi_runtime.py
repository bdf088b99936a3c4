"""A TrainJob on a runtime that is laid out as the stock `deepspeed-distributed` is, with real Open MPI and sshd."""

import os

import pytest

from tests import rig
from tests.cluster.access import folder_of, study
from tests.cluster.operators.trainjob import GROUP, STEP
from tunery.errors import InvalidArgumentError

pytestmark = pytest.mark.usefixtures("operators")

HOME = "/home/mpiuser"
FILES = {
    "/etc/passwd": f"mpiuser:x:1000:1000::{HOME}:/bin/sh\n",
    "/etc/ssh/ssh_config": "Port 2222\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\n",
    "/etc/ssh/sshd_config": f"Port 2222\nHostKey {HOME}/.ssh/id_rsa\nStrictModes no\nPidFile none\n",
}


@pytest.fixture(scope="module")
def settings(cluster, crds, volume):
    if not all(map(os.path.exists, ("/usr/bin/orterun", "/usr/sbin/sshd"))):
        rig.missing("no Open MPI 4 or no sshd in /usr")
    data = {os.path.basename(path): text for path, text in FILES.items()}
    cluster.create("configmaps", {"metadata": {"name": "mpi-image"}, "data": data})
    volumes = [{"name": "usr", "hostPath": {"path": "/usr"}}, {"name": "etc", "configMap": {"name": "mpi-image"}}]
    mounts = [{"name": "etc", "mountPath": path, "subPath": os.path.basename(path)} for path in FILES]
    mounts.append({"name": "usr", "mountPath": "/usr", "readOnly": True})

    def job(metadata, **more):
        user = {"runAsUser": 1000}
        container = {"name": "node", "image": cluster.image, "securityContext": user, "volumeMounts": mounts, **more}
        container["env"] = [{"name": "PATH", "value": "/bin:/usr/bin"}]
        pod = {"securityContext": {"fsGroup": 1000}, "containers": [container], "volumes": volumes}
        return {"metadata": metadata, "spec": {"template": {"spec": pod | {"terminationGracePeriodSeconds": 1}}}}

    probe = {"tcpSocket": {"port": 2222}, "periodSeconds": 1}
    node = {"name": "node", "template": job({}, command=["/usr/sbin/sshd"], args=["-De"], readinessProbe=probe)}
    launcher = {
        "name": "launcher",
        "dependsOn": [{"name": "node", "status": "Ready"}],
        "template": job({"labels": {STEP: "trainer"}}),
    }
    policy = {"numProcPerNode": 1, "sshAuthMountPath": f"{HOME}/.ssh", "runLauncherAsNode": True}
    success = {"operator": "All", "targetReplicatedJobs": ["launcher"]}
    spec = {
        "mlPolicy": {"numNodes": 1, "mpi": policy},
        "template": {"spec": {"successPolicy": success, "replicatedJobs": [node, launcher]}},
    }
    runtime = {"apiVersion": f"{GROUP}/v1alpha1", "kind": "TrainingRuntime", "metadata": {"name": "mpi"}, "spec": spec}
    cluster.create("trainingruntimes", runtime)
    # The kubelet gives each folder that it makes the mode of the volume's root.
    volume[1].chmod(0o777)
    return {"runtime": "mpi", "runtime_kind": "TrainingRuntime", "storage": {"claim": volume[0]}}


@pytest.mark.parametrize(("nodes", "flags"), [(2, []), (1, ["-x", "HOME"])])
def test_each_rank_has_the_code_the_variables_and_the_outputs(client_of, settings, volume, tmp_path, nodes, flags):
    (code := tmp_path / "code").mkdir()
    (code / "train.sh").write_text(
        'echo "$SEED $OMPI_COMM_WORLD_SIZE" > "$TUNERY_OUTPUT_DIR/rank-$OMPI_COMM_WORLD_RANK"\n'
        'if [ $OMPI_COMM_WORLD_RANK = 0 ]; then echo weights > model; echo "loss=$1"; fi\n'
    )
    run = {"directory": str(code), "env": {"SEED": "a b"}, "replicas": nodes}
    done = client_of("trainjob", **settings).create_study(
        study(["orterun", *flags, "sh", "train.sh", "{{ x }}"], run=run)
    )
    trial = done.wait().get_trial(1)
    assert (trial.state, trial.metrics) == ("succeeded", {"loss": trial["x"]}), trial.logs()
    files = {each.name: each.read_text() for each in folder_of(trial, volume).iterdir() if each.is_file()}
    assert files == {"model": "weights\n", **{f"rank-{rank}": f"a b {nodes}\n" for rank in range(nodes)}}
    assert trial.replicas() == ["launcher-0", "node-0"]


def test_an_image_that_only_the_launcher_would_get_is_refused(client_of, settings):
    with pytest.raises(InvalidArgumentError, match="only the launcher would get"):
        client_of("trainjob", **settings).create_study(study("true", run={"replicas": 2, "image": "localhost/other:1"}))
