import subprocess
import sys

from tests.rig import PATIENCE, spec, write_files

SCRIPT = """
import multiprocessing, os, sys, tunery
from concurrent.futures import ProcessPoolExecutor

sys.path.append("../library")
import knobs

class Rows:
    def total(self):
        return knobs.EPOCHS * knobs.weight()

def objective(trial):
    open("weight.txt", "w").write("3")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(Rows().total).result()

knobs.EPOCHS = 50
with tunery.connect(sys.argv[1]) as client:
    client.get_study("s").optimize(objective, max_trials=1, n_jobs=2)
    os.remove("weight.txt")
    client.get_study("s").optimize(objective, max_trials=1, workers="local", python=sys.executable)
"""
KNOBS = """
from pathlib import Path

EPOCHS = 1

def weight():
    return float(Path(__file__).with_name("weight.txt").read_text())
"""


def test_a_spawned_process_has_the_scripts_classes_and_its_modules_values_and_files(client, manager, tmp_path):
    study = client.create_study(spec())
    write_files(tmp_path, {"scripts/tune.py": SCRIPT, "library/knobs.py": KNOBS, "library/weight.txt": "2"})
    command = [sys.executable, "tune.py", str(manager.address)]
    subprocess.run(command, cwd=tmp_path / "scripts", check=True, timeout=PATIENCE)
    assert [trial.metrics for trial in study.list_trials()] == [{"loss": 100}] * 2
