from tests.rig import ROOT
from tunery_server.execution.snapshots.file_kinds import is_incidental


def test_a_sweep_file_is_no_code_and_a_config_file_is():
    assert is_incidental("sweep.yaml", (ROOT / "examples/wandb/sweep.yaml").read_bytes())
    assert not is_incidental("config.yaml", b"method: lora\nparameters: {rank: 8}\n")
