import os

from tests.gpus import T4, Hardware, uuid
from tests.rig import TUNERY, managed, on_sqlite, until


@on_sqlite
def test_an_agent_tells_of_a_failed_nvidia_smi_and_then_hands_out_the_card_in_its_mask(
    start_manager, connect, spawn, tmp_path, monkeypatch
):
    (hardware := Hardware(tmp_path / "hardware", monkeypatch)).nvidia(T4)
    hardware.break_driver()
    manager = start_manager({"workers": {"agents": {"kind": "agent", "poll_interval": 0.02}}})
    env = {"TUNERY_TOKEN": manager.token, "TUNERY_HOME": str(tmp_path / "agent"), "CUDA_VISIBLE_DEVICES": uuid(1)}
    spawn(TUNERY, "agent", "--address", manager.address, "--name", "desk", "--gpus", "1", env=os.environ | env)
    run = {"workers": ["agents"], "resources": {"gpu": 1}}
    study = connect(manager).create_study(managed("echo $CUDA_VISIBLE_DEVICES; echo loss=1", run=run))
    until(lambda: "on desk, the GPUs are not known yet: nvidia-smi exited with code 9" in study.message)
    hardware.nvidia(T4, T4)
    assert study.wait().get_trial(1).logs().split()[0] == uuid(1)
