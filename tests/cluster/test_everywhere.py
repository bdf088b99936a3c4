"""One study on every kind of platform at once."""

import json
import os
from contextlib import ExitStack

import psutil
import pytest

import tunery
from tests import rig
from tests.rig import until

TRIALS = 12


@pytest.fixture
def platforms(tmp_path):
    from tests.workers.azureml.standin import StandIn as AzureMl
    from tests.workers.dlts.standin import StandIn as Dlts
    from tests.workers.openpai.standin import StandIn as OpenPai
    from tests.workers.ssh.sshd import Sshd

    with ExitStack() as running:
        kinds = {"ssh": Sshd, "dlts": Dlts, "openpai": OpenPai, "azureml": AzureMl}
        for kind in kinds:
            (tmp_path / kind).mkdir()
        yield {kind: running.enter_context(make(tmp_path / kind)) for kind, make in kinds.items()}


@pytest.mark.timeout(400)
def test_a_study_ends_whole_though_a_platform_goes_away_and_the_manager_is_killed(
    platforms, own_cluster, serve, home, tmp_path
):
    (shared := tmp_path / "shared").mkdir()
    on_cluster = own_cluster.settings(volumes=[{"mount_path": str(shared), "hostPath": {"path": str(shared)}}])
    workers = {kind: each.settings() for kind, each in platforms.items()} | {"local": {}, "kubernetes": on_cluster}
    workers = {kind: {"kind": kind, **settings, "slots": 1} for kind, settings in workers.items()}
    (home / "config.yaml").write_text(json.dumps({"workers": workers}))
    manager = serve(env=os.environ | platforms["azureml"].environment)
    (code := tmp_path / "code").mkdir()
    (code / "train.sh").write_text(
        f"echo $TUNERY_TRIAL >> {shared}/starts; echo step=1 loss=2\n"
        f"until [ -e {shared}/gate ]; do sleep 0.2; done; echo step=2 loss=$1\n"
    )
    run = {"workers": list(workers), "image": own_cluster.image}
    file = rig.write_study(code, rig.managed(["sh", "train.sh", "{{ x }}"], TRIALS, {"parallel": 6}, run))

    with tunery.connect(manager.address) as client:
        said = rig.cli("run", file, "--dry-run", "--address", manager.address).stdout
        study = client.create_study(file)
        until(lambda: {trial.worker for trial in study.list_trials("running") if trial.metrics} == workers.keys())
        said += str([each.info for each in psutil.process_iter(["cmdline"])])
        platforms["openpai"].away = True
        until(lambda: {each.name: each.health for each in client.list_workers()}["openpai"] == "failing")
        said += str(client.list_workers())
        manager.kill()
        said += manager.process.stdout.read()
        rig.open_gate(shared)
        manager.start()
        until(lambda: study.status().counts["succeeded"] == TRIALS - 1)
        assert [(trial.worker, trial.run_number) for trial in study.list_trials("running")] == [("openpai", 1)]
        platforms["openpai"].away = False
        trials = study.wait().list_trials("succeeded")

    assert [trial.metrics for trial in trials] == [{"loss": trial["x"]} for trial in trials]
    assert rig.starts(shared) == [trial.number for trial in trials] == list(range(1, TRIALS + 1))
    assert {trial.worker for trial in trials if trial.url} == {"dlts", "openpai", "azureml"}
    until(lambda: not any(each.live_jobs() for each in platforms.values()) and not own_cluster.leftovers())
    assert list(home.glob("jobs/*/*/*")) == []
    manager.kill()
    stored = b"".join(path.read_bytes() for path in home.glob("tunery.db*") if path.is_file()).decode(errors="replace")
    everything = said + manager.process.stdout.read() + stored
    assert [kind for kind in ("dlts", "openpai", "azureml") if platforms[kind].secret in everything] == []
