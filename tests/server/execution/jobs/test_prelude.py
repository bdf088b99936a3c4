import contextlib
import socket
import subprocess
import sys

import pytest

from tests import rig
from tests.rig import managed
from tunery.errors import InvalidArgumentError
from tunery_server.execution.jobs.prelude import Site

pytestmark = rig.on_sqlite


def test_a_trial_gets_its_own_config_and_its_command_does_too(client, tmp_path, caplog):
    (tmp_path / "train.yaml").write_bytes(b"\xef\xbb\xbfmodel:\r\n  loss: 9\r\n")
    space = {
        "model.loss": {"type": "discrete", "values": [1e-5]},
        "modle": {"type": "categorical", "values": ["'$(x)"]},
    }
    run = {"directory": str(tmp_path), "config": "train.yaml"}
    study = client.create_study(managed(["cat", "{{ trial.config }}"], run=run, parameters=space))
    trial = study.wait().get_trial(1)
    assert (trial.metrics, trial.logs()) == ({"loss": 1e-5}, 'model:\n  loss: 1.0e-05\n"modle": "\'$(x)"\n')
    assert "`modle` matches no key of train.yaml, and is added to it; did you mean `model`?" in caplog.text
    by_hand = subprocess.run(["sh", "-c", trial.command()], capture_output=True, text=True, env={"TMPDIR": tmp_path})
    assert by_hand.stdout == trial.logs()


def test_a_config_is_read_only_from_the_directory(client, tmp_path):
    (code := tmp_path / "code").mkdir()
    (tmp_path / "other.yaml").write_text("x: 1")
    (code / "link.yaml").symlink_to("../other.yaml")
    for run, told in [
        ({"config": "../other.yaml"}, "inside `directory`"),
        ({"config": "link.yaml"}, "has no file link.yaml"),
        ({"config": "a.ini"}, "must end in one of"),
        ({"config": "a.yaml", "directory": "none"}, "it has none"),
        ({}, "name one"),
    ]:
        with pytest.raises(InvalidArgumentError, match=f"run.config: .*{told}"):
            client.create_study(managed(["cat", "{{ trial.config }}"], run={"directory": str(code), **run}))


def test_setup_runs_first_and_in_the_same_shell(client, tmp_path):
    (tmp_path / "activate").write_text('export LOSS=$((3 + $#)); say() { echo "loss=$1"; }')
    run = {"directory": str(tmp_path), "setup": ["source ./activate", "hidden=2"]}
    studies = [
        managed("say $((LOSS + hidden)) {{ x }}", run=run),
        managed(["printenv", "LOSS"], run=run, name="list", metrics={"patterns": r"(?P<loss>\d)"}),
        managed("true", run=run, name="scored", metrics={"source": "evaluation", "command": "say $LOSS"}),
        managed("echo loss=1", run={"setup": "no-such-tool x\ntrue"}, name="broken"),
    ]
    trials = [client.create_study(each).wait().get_trial(1) for each in studies]
    assert [trial.metrics.get("loss") for trial in trials] == [5, 3, 3, None]
    assert trials[3].message.startswith("exit code 127: ")
    assert trials[3].message.endswith("no-such-tool: command not found")


def test_the_port_is_free(client):
    study = client.create_study(rig.spec())
    trial = study.suggest()
    first = Site(study="s", study_uid=study.status().uid, number=1, seed=1, output_dir="", config="").first_port
    script = "import os, socket, sys; port = int(sys.argv[1][2:]); socket.socket().bind(('127.0.0.1', port))"
    command = [sys.executable, "-Sc", f"{script}; print(f'loss={{port}};', os.environ['P'])", "p={{ trial.port }}"]
    with socket.socket() as taken:
        with contextlib.suppress(OSError):  # Then another has taken it.
            taken.bind(("127.0.0.1", first))
            taken.listen()
        port = int(trial.run(command, env={"P": "{{ trial.port }}:{{ trial.port }}"}).wait().metrics["loss"])
    assert port > first
    assert trial.logs() == f"loss={port}; {port}:{port}\n"
