"""Whole studies on the real Slurm."""

import json
import os
import re
import signal

import pytest

import tunery
from tests import rig
from tests.rig import cli, cli_json, until
from tests.workers.slurm.cluster import QUICK, start_slurm, through
from tunery.errors import InvalidArgumentError

pytestmark = pytest.mark.usefixtures("migrated_home")

RESUMES = """
epoch=$(cat checkpoint 2>/dev/null || echo 0)
for _ in 1 2; do
    echo $((epoch += 1)) >checkpoint
    echo "epoch=$epoch loss=$((epoch == 2 ? 1 : 10 - epoch))"
done
[ "$epoch" = 6 ] || sleep 600
"""


@pytest.fixture
def configure(home):
    def write(settings, **others):
        (home / "config.yaml").write_text(json.dumps({"workers": {"hpc": {"kind": "slurm", **settings}, **others}}))

    return write


def on_slurm(command, trials=1, budget=None, run=None, **sections):
    return rig.managed(command, trials, budget, {"workers": ["hpc"], **(run or {})}, **sections)


def drive_until(study, condition):
    def check():
        with pytest.raises(TimeoutError):
            study.wait(0.2)
        return condition()

    return until(check)


def test_digits_runs_with_early_stopping(configure, direct, slurm, tmp_path):
    configure({**direct, "time": "10m"})
    file = rig.write_quick_digits(tmp_path, "  workers: [hpc]\n  resources: {cpu: 1}\n")
    assert float(re.search(r"best: trial \d+, accuracy=(\S+)", cli("run", file).stdout)[1]) >= 0.97
    trials = cli_json("trials", "digits")
    assert {each["state"] for each in trials} == {"succeeded", "stopped"}
    assert min(each["step"] for each in trials if each["state"] == "stopped") < 40
    assert slurm.jobs("digits", "PENDING,RUNNING") == []
    assert list(tmp_path.glob("shared*/jobs/*/*/slurm/[!.]*")) == []


def test_from_a_laptop_the_code_travels_and_outputs_come_back(configure, login_node, slurm, tmp_path, monkeypatch):
    monkeypatch.setenv("API_KEY", "s3cret-value")
    configure({**through(login_node), "secrets": ["API_KEY"], "time": "5m"})
    script = 'echo "$API_KEY $LOADED"; echo "$1" >model.txt; printf "step,loss\\n1,%s\\n" "$1" >metrics.csv\n'
    rig.write_files(tmp_path / "code", {"train.sh": script})
    run = {"secrets": ["API_KEY"], "setup": ["export LOADED=yes"]}
    study = on_slurm(["sh", "train.sh", "{{ x }}"], run=run, metrics={"source": "file", "path": "metrics.csv"})
    file = rig.write_study(tmp_path / "code", study)
    shown = cli("run", file, "--dry-run").stdout
    assert "--time=5" in shown
    assert "s3cret" not in shown
    assert slurm.jobs("s-", "PENDING,RUNNING") == []
    with tunery.connect() as client:
        trial = client.create_study(file).wait().best_trial()
        assert (trial.metrics, trial.logs()) == ({"loss": trial["x"]}, "*** yes\n")
        trial.fetch(tmp_path / "fetched")
        assert float((tmp_path / "fetched/model.txt").read_text()) == trial["x"]
        client.get_study("s").delete()
    assert list(login_node.root.glob("outputs/s-*")) == []


def test_a_wrong_partition_refuses_the_study(configure, direct):
    configure({**direct, "partition": "gpuu"})
    with tunery.connect() as client, pytest.raises(InvalidArgumentError, match="invalid partition specified: gpuu"):
        client.create_study(on_slurm("true"))


def test_an_evaluation_is_a_job_that_sees_the_trainings_files(configure, direct):
    configure(direct)
    study = on_slurm("echo loss=0.25 >model", metrics={"source": "evaluation", "command": ["cat", "model"]})
    with tunery.connect() as client:
        assert client.create_study(study).wait().best_trial().metrics == {"loss": 0.25}


def test_a_child_of_pbt_continues_from_its_parent(configure, direct):
    configure(direct)
    algorithm = {"name": "pbt", "settings": {"population": 2}}
    study = on_slurm('echo >>rounds; echo "loss=-$(wc -l <rounds)"', 4, {"parallel": 2}, algorithm=algorithm)
    with tunery.connect() as client:
        assert client.create_study(study).wait().best_trial().metrics["loss"] <= -2


def test_a_study_spreads_over_slurm_and_this_machine(configure, direct):
    configure({**direct, "slots": 1}, local={"kind": "local", "slots": 1})
    run = {"workers": ["local", "hpc"], "overrides": {"hpc": {"resources": {"gpu": 1}}}}
    study = rig.managed('sleep 1; echo "loss=${SLURM_GPUS_ON_NODE:-0}"', 2, {"parallel": 2}, run)
    with tunery.connect() as client:
        trials = client.create_study(study).wait().list_trials()
    assert {each.worker: each.metrics["loss"] for each in trials} == {"local": 0, "hpc": 1}


def test_a_reused_job_runs_several_trials(configure, direct, serve):
    address = f"127.0.0.1:{rig.free_port()}"
    configure({**direct, "reuse": True, "manager_address": address})
    serve("--listen", address)
    with tunery.connect(address) as client:
        trials = client.create_study(on_slurm('echo "loss=$SLURM_JOB_ID"', 3)).wait().list_trials("succeeded")
    assert len(trials) == 3
    assert len({each.metrics["loss"] for each in trials}) == 1


def test_a_trial_that_is_preempted_twice_carries_on_in_a_third_job(configure, direct, slurm):
    configure(direct)
    objective = {"metric": "loss", "goal": "minimize", "use": "best"}
    with tunery.connect() as client:
        study = client.create_study(on_slurm(RESUMES, run={"directory": os.getcwd()}, objective=objective))
        for step in 2, 4:
            drive_until(study, lambda step=step: [each.step for each in study.list_trials()] == [step])
            slurm.fill("--partition=urgent")
            drive_until(study, lambda: "queued as Slurm job" in study.get_trial(1).message)
            slurm("scancel", "--name=other")
        trial = study.wait().get_trial(1)
        assert (trial.state, trial.run_number, trial.step, trial.metrics) == ("succeeded", 3, 6, {"loss": 1})


def test_a_manager_that_is_killed_while_it_submits_leaves_one_job(configure, direct, slurm, command, serve, tmp_path):
    configure(direct)
    hang = f'"$REAL" "$@" >/dev/null; echo $$ >{tmp_path}/pid-1; exec sleep 600'
    command("sbatch", f'case $* in *--test-only*) exec "$REAL" "$@" ;; esac; {hang}')
    manager = serve()
    with tunery.connect(manager.address) as client:
        study = client.create_study(on_slurm(f"echo 1 >>{tmp_path}/starts; echo loss=1", name="killed"))
        sbatch = rig.pid_of(tmp_path, 1)
        manager.kill()
        # The shell that would note the job's number goes too, as when a login node restarts.
        os.kill(os.getsid(sbatch), signal.SIGKILL)
        os.killpg(os.getpgid(sbatch), signal.SIGKILL)
        command("sbatch", 'exec "$REAL" "$@"')
        manager.start()
        trial = study.wait().get_trial(1)
    assert (trial.state, trial.run_number) == ("succeeded", 1)
    assert (len(slurm.jobs("killed")), rig.starts(tmp_path)) == (1, [1])


def test_jobs_that_slurm_forgot_while_no_manager_ran_end_as_they_did(
    configure, tmp_path, tmp_path_factory, monkeypatch
):
    configure({**QUICK, "folder": str(tmp_path / "shared")})
    script = f"{rig.gated(tmp_path)}; [ $TUNERY_TRIAL != 2 ] || exit 3"
    with start_slurm(tmp_path_factory.mktemp("slurm"), min_job_age=2) as slurm:
        monkeypatch.setenv("SLURM_CONF", slurm.conf)
        with tunery.connect() as client:
            study = client.create_study(on_slurm(script, 3, {"parallel": 3}))
            drive_until(study, lambda: len(study.list_trials("running")) == 3)
        slurm("scancel", max(slurm.jobs("s-"), key=int))
        until(lambda: len(slurm.jobs("s-", "RUNNING,COMPLETING")) == 2)
        rig.open_gate(tmp_path)
        until(lambda: not slurm.jobs("s-"))
        with tunery.connect() as client:
            trials = client.get_study("s").wait().list_trials()
    assert [(each.state, each.run_number) for each in trials] == [("succeeded", 1), ("failed", 1), ("stopped", 1)]
    assert "exit code 3" in trials[1].message
