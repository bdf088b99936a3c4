import contextlib
import os
from functools import partial

import pytest

from tests.workers.slurm.cluster import QUICK, intercept, start_slurm
from tests.workers.ssh.sshd import Sshd
from tunery_workers.contract import Bench
from tunery_workers.slurm import SlurmSettings, SlurmWorker


@pytest.fixture(scope="session")
def _own_slurm(tmp_path_factory):
    """Each process of the tests has a cluster of its own, so a test may fill it."""
    with start_slurm(tmp_path_factory.mktemp("slurm")) as slurm:
        yield slurm


@pytest.fixture
def slurm(_own_slurm, monkeypatch):
    monkeypatch.setenv("SLURM_CONF", _own_slurm.conf)
    yield _own_slurm
    _own_slurm("scancel", "--user=root")


@pytest.fixture(scope="session")
def login_node(tmp_path_factory, _own_slurm):
    """As on many clusters, only a login shell finds Slurm there."""
    with Sshd(tmp_path_factory.mktemp("login")) as sshd:
        (sshd.home / ".profile").write_text(f"echo Welcome\nexport SLURM_CONF={_own_slurm.conf}\n")
        yield sshd


@pytest.fixture
def direct(slurm, tmp_path):
    """The settings that submit on this machine."""
    return {**QUICK, "folder": str(tmp_path / "shared 100%j")}


@pytest.fixture
def bench_of(direct, tmp_path, command):
    with contextlib.ExitStack() as stack:

        def make(**settings):
            def make_worker(context):
                return SlurmWorker(SlurmSettings(**{**direct, **settings}), context)

            return stack.enter_context(contextlib.closing(Bench(make_worker, tmp_path / "home", 90)))

        yield make


@pytest.fixture
def command(tmp_path, monkeypatch):
    (folder := tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    return partial(intercept, folder)
