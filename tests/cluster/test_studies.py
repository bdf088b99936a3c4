"""Whole studies in real Pods."""

import json
import os
import re

import pytest

from tests import rig
from tests.cluster.access import first_trial, folder_of, gated, study
from tests.cluster.images import this_python
from tests.rig import TUNERY, cli, cli_json, until
from tunery.errors import InvalidArgumentError
from tunery.transport.addresses import Address
from tunery_server.config import parse_config
from tunery_server.manager import Manager

NASTY = "a \"b\" 'c': d\n- $(HOME) $$ ${x} {{ y }} #z"


@pytest.mark.timeout(600)
def test_digits_runs_in_pods_with_early_stopping(cluster, home, tmp_path, spawn):
    worker = {"kind": "kubernetes", **cluster.settings(image="", poll_interval=0.5, **this_python())}
    (home / "config.yaml").write_text(json.dumps({"workers": {"cluster": worker}}))
    file = rig.write_quick_digits(tmp_path, f"  workers: [cluster]\n  image: {cluster.image}\n")
    output = spawn(TUNERY, "run", file).communicate()[0]
    assert float(re.search(r"best: trial \d+, accuracy=(\S+)", output)[1]) >= 0.97
    assert "has no `storage`" in output
    trials = cli_json("trials", "digits")
    assert {each["state"] for each in trials} == {"succeeded", "stopped"}
    # A trial can be stopped only if its log was read while it ran.
    assert min(each["step"] for each in trials if each["state"] == "stopped") < 40
    finished = next(each["number"] for each in trials if each["state"] == "succeeded")
    assert cli("logs", "digits", finished).stdout.count("accuracy=") == 40
    until(lambda: not [each for each in cluster.leftovers() if "digits" in each])


def test_a_value_reaches_the_program_unchanged(client_of):
    space = {"c": {"type": "categorical", "values": [NASTY]}}
    command = ["sh", "-c", 'printf "<%s>" "$1" "$E" {{ c }}; echo; echo loss=1', "sh", "{{ c }}"]
    done = client_of().create_study(study(command, parameters=space, run={"env": {"E": "{{ c }}"}})).wait()
    assert done.get_trial(1).logs() == f"<{NASTY}>" * 3 + "\nloss=1\n"


def test_any_name_any_user_and_a_secret(client_of, secret, tmp_path):
    (tmp_path / "train.sh").write_text(
        "echo $API_KEY; id -u; grep ' /dev/shm ' /proc/mounts | grep -vc 65536k; echo loss=1"
    )
    run = {"directory": str(tmp_path), "secrets": ["API_KEY"], "resources": {"cpu": "10m", "memory": "128Mi"}}
    client = client_of(secrets=secret[0], pod_spec={"securityContext": {"runAsUser": 1234}})
    done = client.create_study(study(["sh", "train.sh"], name="9 学习率/Über_" + "x" * 100, run=run)).wait()
    assert done.get_trial(1).logs() == "***\n1234\n1\nloss=1\n"


def test_a_large_directory_is_refused_with_advice(client_of, tmp_path):
    (tmp_path / "weights.bin").write_bytes(os.urandom(2_000_000))
    with pytest.raises(
        InvalidArgumentError, match=r"run.directory: .* packs to 2.0 MB.*\.tuneryignore.*`directory: none`"
    ):
        client_of().create_study(study("true", run={"directory": str(tmp_path)}))


def test_a_namespace_that_does_not_exist_refuses_the_study(client_of):
    with pytest.raises(InvalidArgumentError, match='namespaces "absent" not found'):
        client_of(namespace="absent").create_study(study("true"))


def test_stopping_a_study_leaves_nothing_behind(client_of, own_cluster, tmp_path):
    client = client_of(on=own_cluster, manager_address="manager:6789")
    running = client.create_study(study(gated("echo $TUNERY_TOKEN"), 2, {"parallel": 2}, {"directory": str(tmp_path)}))
    assert first_trial(running).logs() == "***\nready\n"
    assert {each.partition("/")[0] for each in own_cluster.leftovers()} == {"jobs", "pods", "configmaps", "secrets"}
    running.stop()
    until(lambda: not own_cluster.leftovers())


def test_kept_jobs_stay_until_their_study_is_deleted(client_of, own_cluster):
    script = "echo loss=1; [ $TUNERY_TRIAL = 1 ]"
    done = client_of(on=own_cluster, keep_jobs="failed").create_study(study(script, 2, {"parallel": 2})).wait()
    (kept,) = own_cluster.list("jobs")
    assert kept["metadata"]["name"].endswith("-2-1")
    assert done.delete()
    until(lambda: not own_cluster.leftovers())


def test_a_claim_is_made_for_the_study_and_removed_with_it(client_of, own_cluster, tmp_path):
    storage = {"size": "500M", "storage_class": own_cluster.add_volume(tmp_path / "volume")}
    script = "cd $TUNERY_OUTPUT_DIR; [ -e checkpoint ] || { touch checkpoint; exit 1; }; echo loss=1"
    done = client_of(on=own_cluster, storage=storage).create_study(study(script, run={"retries": 1})).wait()
    (claim,) = own_cluster.list("persistentvolumeclaims")
    trial = done.get_trial(1)
    assert (trial.state, trial.run_number, trial.outputs) == ("succeeded", 2, f"pvc://{claim['metadata']['name']}/1")
    assert done.delete()
    until(lambda: not own_cluster.leftovers())


def test_a_moved_study_reads_and_removes_the_originals_claim(client_of, own_cluster, connect, home, database, tmp_path):
    storage = {"size": "500M", "storage_class": own_cluster.add_volume(tmp_path / "volume")}
    script = "echo weights > $TUNERY_OUTPUT_DIR/model; echo loss=1"
    original = client_of(on=own_cluster, storage=storage).create_study(study(script)).wait()
    cli("export", original.name, tmp_path / "saved", "--db", database)
    cli("import", tmp_path / "saved", "--db", tmp_path / "moved.db")
    assert original.delete()
    config = parse_config({"workers": {"cluster": {"kind": "kubernetes", **own_cluster.settings(storage=storage)}}})
    listen = [Address("127.0.0.1", 0)]
    with Manager(home=home, config=config, listen=listen, database=str(tmp_path / "moved.db")) as manager:
        moved = connect(manager).get_study(original.name)
        moved.get_trial(1).fetch(tmp_path / "fetched")
        assert (tmp_path / "fetched" / "model").read_text() == "weights\n"
        assert moved.delete(shared_outputs=True)
    until(lambda: not own_cluster.leftovers())


def test_keep_outputs_and_delete_reach_a_shared_claim(client_of, volume):
    script = "touch $TUNERY_OUTPUT_DIR/model; echo loss=$TUNERY_TRIAL"
    done = (
        client_of(storage={"claim": volume[0]})
        .create_study(study(script, 2, {"parallel": 2}, {"keep_outputs": 1}))
        .wait()
    )
    folder = folder_of(done.get_trial(1), volume).parent
    until(lambda: [each.name for each in folder.iterdir()] == ["1"])
    done.delete()
    until(lambda: not folder.exists())


def test_what_is_written_by_a_relative_path_is_kept_on_the_claim(client_of, cluster, volume, tmp_path):
    project = rig.write_files(tmp_path / "project", {"train.sh": "", "state": "before\n", "metrics.log": "loss=9\n"})
    script = "echo x >> state; [ $(wc -l < state) = 3 ] && echo loss=1 > metrics.log"
    run, metrics = {"directory": str(project), "retries": 1}, {"source": "file", "path": "metrics.log"}
    done = client_of(storage={"claim": volume[0]}).create_study(study(script, run=run, metrics=metrics)).wait()
    trial = done.best_trial()
    assert (trial.run_number, [point.value for point in trial.metric_log()]) == (2, [1])
    kept = {path.name: path.read_text() for path in folder_of(trial, volume).iterdir() if path.is_file()}
    assert kept == {"state": "before\nx\nx\n", "metrics.log": "loss=1\n"}
    assert (trial.environment().image, trial.environment().host[:2]) == (cluster.image, "s-")


def test_a_job_that_a_client_made_is_followed_and_removed(client_of, own_cluster):
    def launch(name, script):
        container = {"name": "main", "image": own_cluster.image, "command": ["sh", "-c", script]}
        spec = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [container]}
        own_cluster.create(
            "jobs", {"metadata": {"name": name}, "spec": {"backoffLimit": 0, "template": {"spec": spec}}}
        )

    launched = client_of(on=own_cluster).create_study(rig.spec())
    quick, slow, other = launched.suggest_many(3)
    launch("quick", "echo loss=0.5")
    launch("slow", "echo ready; sleep 600")
    slow.register("Job/slow", worker="cluster")
    assert quick.register("quick", worker="cluster").wait().metrics == {"loss": 0.5}
    until(lambda: "ready" in slow.logs())
    for job, words in (
        ("slow", "belongs to a trial already"),
        ("absent", "has no Job"),
        ("kube-system/Job/x", "may not use"),
    ):
        with pytest.raises(InvalidArgumentError, match=words):
            other.register(job, worker="cluster")
    slow.stop()
    until(lambda: not own_cluster.list("jobs") and not own_cluster.list("pods"))


def test_one_pod_runs_trial_after_trial(start_manager, connect, own_cluster, tmp_path):
    if not (host := os.environ.get("TUNERY_TEST_HOST_IP")):
        rig.missing("no route from Pods to here: set TUNERY_TEST_HOST_IP")
    address, storage = Address(host, rig.free_port()), {"claim": own_cluster.add_claim(tmp_path / "volume")}
    worker = own_cluster.settings(reuse=True, manager_address=str(address), storage=storage, **this_python())
    manager = start_manager({"workers": {"cluster": {"kind": "kubernetes", **worker}}}, address=address)
    (tmp_path / "code").mkdir()
    (tmp_path / "code/train.sh").write_text("hostname; touch $TUNERY_OUTPUT_DIR/model; echo loss=1")
    spec = study(["sh", "train.sh"], 5, run={"directory": str(tmp_path / "code")})
    trials = connect(manager, token=manager.token).create_study(spec).wait().list_trials("succeeded")
    assert (len(trials), len({trial.logs() for trial in trials})) == (5, 1)
    assert all((folder_of(trial, (None, tmp_path / "volume")) / "model").exists() for trial in trials)
    assert own_cluster.list("jobs") == []
