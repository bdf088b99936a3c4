"""Studies whose jobs meet a full disk, or print without end, on `local`, `ssh` and an agent."""

import contextlib
import os
import re

import pytest

from tests import disks, rig
from tests.workers.ssh.sshd import Sshd
from tunery_server.execution.runs import flood_limiter, log_ingest
from tunery_server.execution.runs.reconciler import Reconciler
from tunery_server.studies.trials import full_disks

pytestmark = rig.on_sqlite


@pytest.fixture(params=["local", "ssh", "agent"])
def site(request, home, tmp_path, start_manager, connect, spawn):
    """A client, and the small disk that holds the jobs and the outputs of the worker `w`. The database is elsewhere."""
    with contextlib.ExitStack() as stack:
        disk = stack.enter_context(disks.mounted(tmp_path / "disk"))
        worker = {"kind": request.param, "poll_interval": 0.05}
        if request.param == "ssh":
            worker |= stack.enter_context(Sshd(tmp_path / "sshd")).settings(folder=str(disk.path))
        elif request.param == "local":
            for name in "jobs", "outputs":
                (disk.path / name).mkdir()
                (home / name).symlink_to(disk.path / name)
        manager = start_manager({"workers": {"w": worker}, "manager": {"max_log_size": "1MB"}})
        if request.param == "agent":
            env = os.environ | {"TUNERY_TOKEN": manager.token, "TUNERY_HOME": str(disk.path)}
            spawn(rig.TUNERY, "agent", "--address", manager.address, "--worker", "w", "--slots", 2, env=env)
        stack.callback(rig.open_gate, tmp_path)
        yield connect(manager), disk


def study_of(command, trials=1, budget=None, run=None, **sections):
    return rig.managed(command, trials, budget, {"workers": ["w"], **(run or {})}, **sections)


def test_a_study_waits_for_a_full_disk_and_nothing_fails(site, tmp_path):
    client, disk = site
    saving = f"{rig.gated(tmp_path)}; [ $TUNERY_TRIAL = 1 ] && exec seq 100000; sh save.sh"
    code = rig.write_files(tmp_path / "code", {"save.sh": "head -c 2000000 /dev/zero > model"})
    with disk.full():
        study = client.create_study(study_of(saving, 3, {"parallel": 2, "max_failed": 1}, {"directory": str(code)}))
        rig.until(lambda: [each for each in study.list_trials() if re.search("is full|No space", each.message)])
    rig.until(lambda: [trial.metrics for trial in study.list_trials()] == [{"loss": 2}] * 2)
    disk.fill()
    rig.open_gate(tmp_path)
    rig.until(lambda: all("is full" in each.message for each in study.list_trials()))
    disk.free()
    trials = study.wait(rig.PATIENCE).list_trials()
    assert [(each.state, each.run_number) for each in trials] == [("succeeded", 1), ("succeeded", 2), ("succeeded", 1)]
    assert trials[0].logs().split() == ["loss=2", "loss=1", *map(str, range(1, 100_001))]
    assert (study.state, study.message) == ("succeeded", "reached max_trials (3)")


@pytest.mark.parametrize(("site", "line"), [("local", "loss=1"), ("ssh", "y"), ("agent", "y")], indirect=["site"])
def test_endless_output_harms_no_other_study_and_is_stopped_and_deleted(site, line):
    client, disk = site
    flood = client.create_study(study_of(f"echo loss=1; yes {line}"))
    rig.until(lambda: disk.used() > 5 << 20)
    other = client.create_study(
        study_of("head -c 9000000 /dev/zero > $TUNERY_OUTPUT_DIR/model && echo loss=1", name="other")
    )
    assert other.wait(rig.PATIENCE).get_trial(1).run_number == 1
    assert other.state == "succeeded"
    flood.stop()
    assert flood.wait(rig.PATIENCE).get_trial(1).metrics == {"loss": 1}
    rig.until(lambda: not list(disk.path.glob("**/jobs/**/log*")))
    flood.delete()


@pytest.mark.parametrize(
    ("site", "then", "state", "is_skipped"),
    [
        *((site, "sleep 600", "stopped", True) for site in ("local", "ssh", "agent")),
        ("agent", "exit 0", "succeeded", False),
        ("agent", "exit 1", "failed", True),
    ],
    indirect=["site"],
)
def test_a_flood_is_skipped_to_its_end_unless_it_counts(site, then, state, is_skipped, tmp_path, monkeypatch):
    (client, disk), sizes, seen, read = site, [], [], log_ingest.read_masked
    disk.resize("1g")

    def counted(*arguments, **options):
        sizes.append(len((chunk := read(*arguments, **options)).data))
        return chunk

    monkeypatch.setattr(log_ingest, "read_masked", counted)
    monkeypatch.setattr(flood_limiter, "ABANDON_READS", flood_limiter.FLOOD_READS)
    with monkeypatch.context() as patch:
        patch.setattr(Reconciler, "_read_log", lambda self, run, *_: seen.append(self._poller.statuses[run.job]))
        script = f"echo loss=2; yes {'y' * 999} | head -n 20000; echo loss=1; touch {tmp_path}/all; {then}"
        study = client.create_study(study_of(script))
        rig.until(lambda: (tmp_path / "all").exists() and (state == "stopped" or (seen and seen[-1].ended_as)))
        if state != "failed":
            study.stop()
    rig.until(lambda: not list(disk.path.glob("**/jobs/**/log*")))
    trial = study.get_trial(1)
    assert (trial.state, sum(sizes) < 10 << 20) == (state, is_skipped)
    assert state == "failed" or trial.metrics["loss"] == (2 if is_skipped else 1)
    assert "y\nloss=1\n" in rig.cli("logs", "s", 1).stdout[-200:]


@pytest.mark.parametrize("site", ["local", "ssh"], indirect=True)
@pytest.mark.parametrize(
    ("script", "runs", "error"),
    [
        ("cd $TUNERY_OUTPUT_DIR; cat /dev/zero > big; rm big", 2, "cat: write error: No space left on device"),
        ("echo 'cache: Disk quota exceeded'; echo 'KeyError: 3'", 1, "KeyError: 3"),
        ("echo 'OSError: </torch_1>: No space left on device'", 1, "OSError: </torch_1>: No space left on device"),
    ],
)
def test_a_failure_is_the_trials_where_its_disk_has_room(site, script, runs, error):
    trial = site[0].create_study(study_of(f"{script}; exit 1")).wait(rig.PATIENCE).get_trial(1)
    assert (trial.state, trial.run_number, trial.message) == ("failed", runs, f"exit code 1: {error}")


@pytest.mark.parametrize("site", ["local"], indirect=True)
def test_seven_fillings_of_the_disk_fail_no_trial(site, tmp_path, monkeypatch):
    monkeypatch.setattr(full_disks, "PAUSES", (0,) * 11)
    client, disk = site
    script = f"touch {tmp_path}/ready; until rm {tmp_path}/go; do sleep 0.02; done 2>/dev/null; "
    study = client.create_study(
        study_of(script + "head -c 99999 /dev/zero > model && echo loss=1", 1, {"max_failed": 1})
    )
    for run in range(1, 9):
        rig.until((tmp_path / "ready").exists)
        (tmp_path / "ready").unlink()
        with disk.full() if run < 8 else contextlib.nullcontext():
            (tmp_path / "go").touch()
            rig.until(lambda run=run: run == 8 or study.get_trial(1).run_number > run)
    assert study.wait(rig.PATIENCE).get_trial(1).state == "succeeded"


@pytest.mark.parametrize("site", ["local"], indirect=True)
def test_a_trial_whose_metrics_file_found_no_room_runs_again(site, tmp_path):
    client, disk = site
    script = f"{rig.gated(tmp_path)}; /bin/echo loss=3 > metrics.txt; true"
    study = client.create_study(study_of(script, metrics={"source": "file", "path": "metrics.txt"}))
    rig.pid_of(tmp_path, 1)
    with disk.full():
        rig.open_gate(tmp_path)
        rig.until(lambda: study.get_trial(1).run_number == 2)
    assert study.wait(rig.PATIENCE).get_trial(1).metrics == {"loss": 3}


@pytest.mark.parametrize("site", ["local"], indirect=True)
def test_a_trial_that_meets_a_full_disk_too_often_is_stopped_with_no_result(site, tmp_path, monkeypatch):
    monkeypatch.setattr(full_disks, "PAUSES", ())
    client, disk = site
    study = client.create_study(study_of(f"{rig.gated(tmp_path)}; exit 1"))
    rig.pid_of(tmp_path, 1)
    with disk.full():
        rig.open_gate(tmp_path)
        rig.until(lambda: study.get_trial(1).state == "stopped")
    assert study.get_trial(1).metrics == {}
