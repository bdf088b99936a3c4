import os
import subprocess
import sys

import pytest

from tunery.functions.job_spec import job_spec
from tunery.v1.spec_pb2 import RunSpec


def test_a_worker_with_no_interpreter_of_its_own_prefers_the_callers(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/opt/my env/bin/python")
    spec = job_spec(["lab", "hpc"], {"hpc": "micromamba run -n ml python"}, {}, RunSpec())
    lab, hpc = spec.overrides["lab"], spec.overrides["hpc"]
    assert (lab.command[0], lab.setup) == ("python", ["PATH='/opt/my env/bin':\"$PATH\""])
    assert (hpc.command[:-2], hpc.setup) == (["micromamba", "run", "-n", "ml", "python"], [])


@pytest.mark.parametrize(
    ("run", "of_study"),
    [({"setup": "x"}, RunSpec()), ({"overrides": {"hpc": {"setup": "x"}}}, RunSpec()), ({}, RunSpec(setup=["x"]))],
)
def test_setup_lines_choose_the_interpreter_wherever_they_are_given(run, of_study):
    spec = job_spec("hpc", None, run, of_study)
    assert (spec.command[0], spec.overrides["hpc"].command) == ("python3", [])
    assert set(spec.overrides["hpc"].setup) <= {"x"}


def test_a_tilde_is_the_workers_home(tmp_path):
    (tmp_path / "python").symlink_to("/bin/echo")
    command = job_spec("hpc", "~/python -X dev", {}, RunSpec()).overrides["hpc"].command
    said = subprocess.check_output(list(command), env=os.environ | {"HOME": str(tmp_path)}, text=True)
    assert said.startswith("-X dev tunery-function/start.py 3.")
