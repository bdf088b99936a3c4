from unittest import mock

import pytest

from tests.gpus import A100, MI250, T4, Hardware, uuid
from tests.rig import gated, managed, on_sqlite, open_gate, starts, until
from tunery import InvalidArgumentError
from tunery_server.execution.pool.gpu_queue import GpuQueue


@pytest.fixture
def hardware(tmp_path, monkeypatch):
    monkeypatch.setattr("tunery_workers.gpus.WAIT_SECONDS", 60)
    monkeypatch.setattr("tunery_workers.gpus.discovery.LONGEST_PAUSE", 0.05)
    return Hardware(tmp_path / "hardware", monkeypatch)


@pytest.fixture
def three_gpus(hardware):
    hardware.nvidia(T4, T4, T4)


def local(**settings):
    return {"workers": {"local": {"poll_interval": 0.02, "slots": 8, **settings}}}


def asking(folder, gpu, trials, **more):
    script = f"echo $CUDA_VISIBLE_DEVICES; {gated(folder)}"
    return managed(script, trials, {"parallel": trials}, {"resources": {"gpu": gpu}}, **more)


def given(study):
    return sorted(until(trial.logs).split()[0] for trial in study.list_trials("running"))


@pytest.mark.usefixtures("three_gpus")
def test_gpus_are_shared_out_and_stay_taken_after_a_restart(start_manager, connect, tmp_path):
    config = local(gpus=[0, 2], trials_per_gpu=2)
    manager = start_manager(config)
    study = connect(manager).create_study(asking(tmp_path, 1, 6))
    until(lambda: study.status().counts["running"] == 4)
    assert given(study) == ["0", "0", "2", "2"]
    manager.stop()
    client = connect(start_manager(config))
    study, (worker,) = client.get_study("s"), client.list_workers()
    assert (worker.health, worker.gpus, worker.gpus_used) == ("healthy", 2, 2)
    freed = study.get_trial(2)
    freed.stop()
    assert until(lambda: 5 in starts(tmp_path) and study.get_trial(5).logs()).split()[0] == freed.logs().split()[0]
    assert study.status().counts["total"] == 5
    open_gate(tmp_path)
    assert study.wait().status().counts["succeeded"] == 5


@pytest.mark.usefixtures("three_gpus")
def test_a_trial_takes_several_within_the_managers_mask(start_manager, connect, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,1")
    client = connect(start_manager(local()))
    with pytest.raises(InvalidArgumentError, match=r"run.resources.gpu: .* has 2 GPU\(s\) on a machine, not 3"):
        client.create_study(asking(tmp_path, 3, 1))
    client.preview_study(managed("true"))
    assert "the study asks for none" in caplog.text
    study = client.create_study(asking(tmp_path, 2, 2))
    until(lambda: study.status().counts["running"])
    assert (given(study), study.status().counts["total"]) == (["2,1"], 1)


@pytest.mark.usefixtures("three_gpus")
def test_a_trial_that_needs_every_gpu_is_not_starved(start_manager, connect, tmp_path):
    client = connect(start_manager(local()))
    script = f"{gated(tmp_path)}; sleep 0.$TUNERY_TRIAL"
    endless = client.create_study(managed(script, 10**6, {"parallel": 3}, {"resources": {"gpu": 1}}))
    until(lambda: endless.status().counts["running"] == 3)
    large = client.create_study(managed("echo loss=1", name="large", run={"resources": {"gpu": 3}}))
    open_gate(tmp_path)
    assert large.wait().state == "succeeded"


@pytest.mark.usefixtures("three_gpus")
@on_sqlite
def test_a_study_queues_for_gpus_while_every_slot_is_taken_and_until_it_is_paused(start_manager, connect, tmp_path):
    queue = GpuQueue(clock=lambda: 0)
    with mock.patch("tunery_server.execution.pool.member.GpuQueue", return_value=queue):
        client = connect(start_manager(local(slots=1)))
    small = client.create_study(asking(tmp_path, 1, 1))
    until(lambda: small.status().counts["running"])
    large = client.create_study(asking(tmp_path, 3, 1, name="large"))
    until(lambda: queue.first)
    large.pause()
    until(lambda: queue.first is None)


@on_sqlite
def test_a_study_waits_for_a_failed_nvidia_smi_and_says_so(start_manager, connect, hardware, tmp_path, caplog):
    hardware.break_driver()
    client = connect(start_manager(local()))
    study = client.create_study(asking(tmp_path, 1, 2))
    assert "worker `local`: the GPUs are not known yet" in caplog.text
    until(lambda: "nvidia-smi exited with code 9" in study.message)
    (worker,) = client.list_workers()
    assert (worker.health, "nvidia-smi exited" in worker.error) == ("degraded", True)
    assert client.create_study(managed("echo loss=1", name="cpu")).wait().state == "succeeded"
    hardware.nvidia(A100, slices={0: [7, 8]})
    until(lambda: study.status().counts["running"] == 2)
    assert given(study) == [uuid(7, "MIG"), uuid(8, "MIG")]
    assert client.list_workers()[0].health == "healthy"


@on_sqlite
def test_amd_cards_are_shared_out_whatever_the_study_sets(start_manager, connect, hardware, tmp_path, monkeypatch):
    hardware.amd(MI250, MI250, MI250)
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1,2")
    script = f"echo $ROCR_VISIBLE_DEVICES/$HIP_VISIBLE_DEVICES; {gated(tmp_path)}"
    run = {"resources": {"gpu": 1}, "env": {"ROCR_VISIBLE_DEVICES": "0"}}
    study = connect(start_manager(local())).create_study(managed(script, 3, {"parallel": 3}, run))
    until(lambda: study.status().counts["running"] == 2)
    assert given(study) == ["1/0", "2/0"]


@on_sqlite
@pytest.mark.usefixtures("three_gpus")
def test_a_run_costs_its_seconds_times_its_gpus(start_manager, connect):
    sections = managed("sleep 0.3; echo loss=1", run={"resources": {"gpu": 3}})
    trial = connect(start_manager(local())).create_study(sections).wait().get_trial(1)
    assert 3 * 0.25 < trial.cost <= 3 * (trial.end_time - trial.create_time).total_seconds()
