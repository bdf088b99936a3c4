import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests import rig
from tests.workers.ssh.sshd import Sshd
from tunery_workers.contract import Bench
from tunery_workers.slurm import SlurmSettings, SlurmWorker

TESTSLURM = Path(__file__).with_name("testslurm")
QUICK = {"poll_interval": 0.1, "squeue_interval": 0.02, "grace": 3}


@pytest.fixture(scope="session")
def _slurm_conf(tmp_path_factory):
    """Each process of the tests has a cluster of its own, so a test may fill it."""
    if not (shutil.which("sbatch") and shutil.which("slurmctld")):
        rig.missing("no Slurm: install slurmctld, slurmd, slurm-client and munge")
    if os.getuid() != 0:
        rig.missing("the test Slurm needs root")
    folder = tmp_path_factory.mktemp("slurm")
    try:
        said = subprocess.run([TESTSLURM, "up", folder], check=True, stdout=subprocess.PIPE, text=True).stdout
        yield said.strip().partition("=")[2]
    finally:
        subprocess.run([TESTSLURM, "down", folder], check=True)


@pytest.fixture
def slurm(_slurm_conf, monkeypatch):
    """Runs one of Slurm's commands, and returns its output."""
    monkeypatch.setenv("SLURM_CONF", _slurm_conf)

    def run(*command):
        env = {"PATH": os.defpath, "SLURM_CONF": _slurm_conf}
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=env).stdout.strip()

    yield run
    run("scancel", "--user=root")


@pytest.fixture(scope="session")
def login_node(tmp_path_factory, _slurm_conf):
    """As on many clusters, only a login shell finds Slurm there."""
    with Sshd(tmp_path_factory.mktemp("login")) as sshd:
        (sshd.home / ".profile").write_text(f"echo Welcome\nexport SLURM_CONF={_slurm_conf}\n")
        yield sshd


def through(sshd):
    """The settings that submit through this sshd."""
    settings = sshd.settings()
    host = {name: value for name, value in settings["hosts"][0].items() if name != "slots"}
    return {**QUICK, "host": host, "known_hosts": settings["known_hosts"], "config": settings["config"]}


@pytest.fixture
def direct(slurm, tmp_path):
    """The settings that submit on this machine."""
    return {**QUICK, "folder": str(tmp_path / "shared 100%j")}


@pytest.fixture
def bench_of(direct, tmp_path):
    with contextlib.ExitStack() as stack:

        def make(**settings):
            def make_worker(context):
                return SlurmWorker(SlurmSettings(**{**direct, **settings}), context)

            return stack.enter_context(contextlib.closing(Bench(make_worker, tmp_path / "home", 90)))

        yield make


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Puts a script before one of Slurm's commands. It finds the real one in $REAL."""
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def write(name, script):
        (draft := folder / "draft").write_text(f"#!/bin/sh\nREAL={shutil.which(name, path=os.defpath)}\n{script}\n")
        draft.chmod(0o755)
        draft.rename(folder / name)

    return write
