"""tunery shares its environment with the libraries that people train with."""

import shutil
import subprocess

import pytest

from tests.rig import ROOT, missing

NEIGHBOURS = {"tensorflow": "2.19", "mlflow": "3.4", "wandb": "0.22", "streamlit": "1.50", "optuna": "4"}


@pytest.mark.timeout(600)
def test_every_extra_resolves_beside_older_releases_of_popular_libraries():
    uv = shutil.which("uv") or missing("no uv on PATH")
    command = [uv, "pip", "compile", "--python-version=3.11", "--extra=all", ROOT / "pyproject.toml", "-"]
    wanted = "\n".join(f"{name}=={release}.*" for name, release in NEIGHBOURS.items())
    done = subprocess.run(command, input=wanted, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [name for name, release in NEIGHBOURS.items() if f"\n{name}=={release}." not in done.stdout] == []
