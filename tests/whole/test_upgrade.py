"""What each release has stored, or is in the middle of, carries on under this code."""

import os
import subprocess

import pytest

import tunery
from tests.rig import ROOT, cli, managed, missing, open_gate, until

RELEASES = [line for line in (ROOT / "releases").read_text().splitlines() if line and not line.startswith("#")]
FOLDERS = ("clients/cli", "clients/controller", "clients/python", "migrations", "server", "workers")
SOURCES = {
    "printed": ("", {}),
    "file": ('> "$TUNERY_OUTPUT_DIR/m.log"', {"source": "file", "path": "m.log"}),
    "relayed": ("> FOLDER/relayed.log", {"source": "file", "path": "FOLDER/relayed.log"}),
}


@pytest.fixture(params=RELEASES)
def released(request, tmp_path):
    """The environment in which the command `tunery` is that release's."""
    archive = subprocess.run(["git", "archive", request.param, *FOLDERS], cwd=ROOT, capture_output=True)
    if archive.returncode:
        missing(f"the checkout lacks the release {request.param}")
    subprocess.run(["tar", "-x", "-C", tmp_path], input=archive.stdout, check=True)
    return {**os.environ, "PYTHONPATH": os.pathsep.join(str(tmp_path / folder) for folder in FOLDERS)}


def test_a_log_that_is_being_read_carries_on_and_a_backup_opens(released, serve, database, tmp_path):
    program = (
        r"printf 'epoch 1\nloss=3\nepoch 2\nloss=2\nepoch 3\nloss=0.'; "
        rf"until [ -e {tmp_path}/gate ]; do sleep 0.05; done; printf '5\nepoch 4\nloss=1\n'"
    )
    (config := tmp_path / "config.yaml").write_text("workers: {local: {slots: 3}}")
    options = ("--db", database, "--config", config)
    old = serve(*options, env=released)
    with tunery.connect(old.address) as client:
        for name, (redirect, metrics) in SOURCES.items():
            command = f"({program}) {redirect}".replace("FOLDER", str(tmp_path))
            metrics = {key: value.replace("FOLDER", str(tmp_path)) for key, value in metrics.items()}
            study = client.create_study(managed(command, name=name, metrics=metrics))
            until(lambda study=study: [trial.step for trial in study.list_trials()] == [3])
    old.kill()
    cli("backup", tmp_path / "backup", "--db", database, env=released)
    cli("export", "printed", tmp_path / "export", "--db", database, env=released)

    with tunery.connect(serve(*options).address) as client:
        open_gate(tmp_path)
        for name in SOURCES:
            study = client.get_study(name).wait()
            study.update(objective={"metric": "loss", "goal": "minimize", "use": "best"})
            trial = study.best_trial()
            assert [(point.step, point.value) for point in trial.metric_log()] == [(1, 3), (2, 2), (3, 0.5), (4, 1)]
            assert (trial.run_number, trial.metrics) == (1, {"loss": 0.5})

    cli("restore", tmp_path / "backup", "--db", tmp_path / "restored.db")
    cli("import", tmp_path / "export", "--db", tmp_path / "imported.db")
    for file in ("restored.db", "imported.db"):
        with tunery.connect(serve("--db", tmp_path / file).address) as client:
            assert [point.value for point in client.get_study("printed").get_trial(1).metric_log()][:2] == [3, 2]
