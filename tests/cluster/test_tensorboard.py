import json
import shlex

import pytest
from click.testing import CliRunner

import tunery
from tests import rig
from tests.cluster import access
from tests.cluster.images import this_python
from tests.cluster.test_access import documented_rules
from tunery_cli.main import tunery as commands


def test_tensorboard_runs_beside_the_volume_and_goes_with_the_study(cluster, volume, start_manager, connect, tmp_path):
    # This machine's Python stands in for an image that has TensorBoard.
    python = this_python()
    folders = {f"host-{index}": each["mount_path"] for index, each in enumerate(python["volumes"])}
    mounts = [{"name": name, "mountPath": path, "readOnly": True} for name, path in folders.items()]
    token = cluster.token(cluster.account(documented_rules("kubernetes.md")))
    settings = cluster.settings(
        kubeconfig=cluster.write_kubeconfig(tmp_path / "kubeconfig", token=token),
        env=python["env"],
        pod_spec={"volumes": [{"name": name, "hostPath": {"path": path}} for name, path in folders.items()]},
        container_spec={"volumeMounts": mounts},
        storage={"claim": volume[0]},
    )
    workers = {"cluster": {"kind": "kubernetes", **settings}, "bare": {"kind": "kubernetes", **cluster.settings()}}
    manager = start_manager({"workers": workers})
    client = connect(manager)
    study = client.create_study(access.study(access.gated(), name="board"))
    bare = client.create_study(access.study("echo loss=1", name="bare", run={"workers": ["bare"]}))
    folder = access.folder_of(access.first_trial(study), volume)
    source = client.create_study(rig.spec())
    source.add_trial({"x": 0}, 1, reports={3: 0.5})
    source.to_tensorboard(folder / "events")
    source.to_tensorboard(folder.parent.parent / "of-another-study")

    def parts():
        selector = f"tunery.dev/study={folder.parent.name}"
        return cluster.kubectl("-n", cluster.namespace, "get", "deploy,svc,pods,cm", "-l", selector, "-o", "name")

    with pytest.raises(tunery.FailedPreconditionError, match="`bare`: it has no `storage`"):
        bare.wait().start_tensorboard()
    bare.delete()
    assert not study.start_tensorboard().ready
    (folder / "gate").touch()
    result = CliRunner().invoke(commands, ["tensorboard", "board", "--on", "cluster", "--address", client.address])
    assert result.exit_code == 0, result.output
    board = study.start_tensorboard()
    assert board.forward_command in result.output
    name = shlex.split(board.forward_command)[-2].removeprefix("service/")
    assert board.url == f"http://{name}.{cluster.namespace}.svc:6006/"

    def get(path):
        return json.loads(cluster.kubectl("get", "--raw", f"{cluster.path('services', name)}:http/proxy/data/{path}"))

    rig.until(lambda: "1/events/trial-0001" in get("plugin/scalars/tags"))
    assert all(run.startswith("1/") for run in get("runs"))
    assert get("plugin/scalars/scalars?run=1/events/trial-0001&tag=loss")[0][1:] == [3, 0.5]
    (pod,) = cluster.list("pods", "tunery.dev/tensorboard")
    own = [each for each in pod["spec"]["containers"][0]["volumeMounts"] if each["name"] == "tunery-outputs"]
    assert [(each["subPath"], each["readOnly"]) for each in own] == [(f"tunery/{folder.parent.name}", True)]

    study.wait().stop_tensorboard()
    rig.until(lambda: "tensorboard" not in parts())
    manager.stop()
    broken = start_manager({"workers": {"cluster": workers["cluster"] | {"env": {}}}})
    study = connect(broken).get_study("board")
    rig.until(lambda: "TensorBoard does not run in the image" in study.start_tensorboard().message)
    broken.stop()

    # Deleted while no manager has the worker, it is removed by the next that has.
    without = start_manager()
    assert not connect(without).get_study("board").delete()
    without.stop()
    assert "deployment" in parts()
    start_manager({"workers": workers})
    rig.until(lambda: "No resources" in parts() or not parts())
    assert not folder.parent.exists()
