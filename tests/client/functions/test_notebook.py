"""In a real Jupyter kernel. `tests/workers` has the same for ssh and Slurm."""

import json
import re

import pytest

from tests.kernels import start_kernel
from tests.rig import ROOT, is_gone, pid_of, spec


@pytest.fixture(scope="module")
def _kernel():
    with start_kernel() as kernel:
        yield kernel


@pytest.fixture
def kernel(_kernel, manager, home, tmp_path):
    variables = {"TUNERY_ADDRESS": str(manager.address), "TUNERY_HOME": str(home)}
    _kernel.run(f"import os, tunery; os.environ.update({variables}); os.chdir({str(tmp_path)!r})")
    return _kernel


def test_the_example_runs_in_processes_and_on_local_with_a_bar(kernel, client):
    cells = json.loads((ROOT / "examples/notebook/line.ipynb").read_text())["cells"]
    *_, in_processes, in_jobs = (kernel.run("".join(each["source"])) for each in cells if each["cell_type"] == "code")
    assert float(re.fullmatch(r"best: trial \d+, loss=(\S+)\n", in_jobs.stdout)[1]) < 0.02
    assert [trial.worker for trial in client.get_study("line").list_trials()] == [""] * 8 + ["local"] * 2
    kinds = [kind for kind, _ in in_processes.displays]
    assert kinds == ["display_data", *["update_display_data"] * (len(kinds) - 1)]
    assert in_processes.displays[-1][1]["text/html"].startswith('<progress value="1.000"></progress> line: 8/8 trials')
    assert in_processes.stderr == in_jobs.stderr == ""


def test_a_cells_classes_work_in_a_process_and_its_prints_and_traceback_are_shown(kernel, client):
    client.create_study(spec())
    kernel.run(
        "import functools, pickle\n"
        "class Model: pass\n"
        "class Diverged(Exception): pass\n"
        "@functools.cache\n"
        "def load(): return Model()\n"
        "def objective(trial):\n"
        "    print(type(pickle.loads(pickle.dumps(load()))).__name__)\n"
        "    raise Diverged('at once')\n"
    )
    shown = kernel.finish(kernel.start("tunery.connect().get_study('s').optimize(objective, n_jobs=2, max_trials=1)"))
    assert (shown.stdout, shown.error) == ("Model\n", "Diverged")
    assert "line 8, in objective\n    raise Diverged('at once')" in shown.traceback


def test_an_interrupt_of_the_kernel_ends_the_process_and_gives_its_trial_back(kernel, client, tmp_path):
    study = client.create_study(spec(budget={"max_trials": 1}))
    kernel.run("import time\ndef slow(trial):\n    open('pid-1', 'w').write(str(os.getpid()))\n    time.sleep(600)")
    cell = kernel.start("study = tunery.connect().get_study('s'); study.optimize(slow, n_jobs=2)")
    pid = pid_of(tmp_path, 1)
    kernel.interrupt()
    assert kernel.finish(cell).error == "KeyboardInterrupt"
    assert (is_gone(pid), study.get_trial(1).state) == (True, "pending")
    kernel.run("study.optimize(lambda trial: 1)")
    assert study.state == "succeeded"
