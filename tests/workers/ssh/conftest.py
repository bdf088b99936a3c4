import contextlib

import pytest

from tests.workers.ssh.sshd import Sshd
from tunery_workers.contract import Bench
from tunery_workers.ssh import SshSettings, SshWorker


@pytest.fixture(autouse=True)
def _no_keys_of_the_user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """A busy machine must not look like a slow host."""
    monkeypatch.setattr("tunery_workers.shell.worker.HOST_WAIT_SECONDS", 60)
    monkeypatch.setattr("tunery_workers.ssh.worker.VERIFY_WAIT_SECONDS", 60)


@pytest.fixture(scope="session")
def sshd(tmp_path_factory):
    with Sshd(tmp_path_factory.mktemp("sshd")) as sshd:
        yield sshd


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def own_sshd(stack, tmp_path_factory):
    """For a test that changes its host."""
    return lambda **options: stack.enter_context(Sshd(tmp_path_factory.mktemp("sshd"), **options))


@pytest.fixture
def bench_of(stack, tmp_path):
    """What its jobs leave goes with the sshd."""

    def make(settings):
        def make_worker(context):
            worker = SshWorker(SshSettings(**{**settings, "poll_interval": 0.01}), context)
            return stack.enter_context(contextlib.closing(worker))

        return Bench(make_worker, tmp_path, 60)

    return make
