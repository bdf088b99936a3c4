from tests.rig import ROOT
from tunery_server.execution.snapshots.file_kinds import is_incidental


def test_a_sweep_file_is_no_code_and_a_config_file_is():
    assert is_incidental("sweep.yaml", (ROOT / "examples/wandb/sweep.yaml").read_bytes())
    assert not is_incidental("config.yaml", b"method: lora\nparameters: {rank: 8}\n")


def test_what_a_command_was_redirected_to_is_no_code_and_an_input_is():
    saved = ["out", "out2", "log.txt", "stderr", "summary.html", "summary.json", "trials.csv"]
    inputs = ["out.py", "vocab.txt", "train.csv", "config.json", "pages/a.html", "data/trials.csv", "run"]
    assert [path for path in saved + inputs if is_incidental(path, b"")] == saved
