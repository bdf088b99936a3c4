import pytest

from tunery_workers.contract import WorkerContract
from tunery_workers.ssh import SshSettings, SshWorker


class TestSshWorker(WorkerContract):
    patience = 30
    enforces_timeout = True
    clock_skew = 1

    @pytest.fixture
    def make_worker(self, sshd):
        return lambda context: SshWorker(SshSettings(**sshd.settings(poll_interval=0.01, secrets=["API_KEY"])), context)

    @pytest.fixture
    def offered_secret(self, monkeypatch):
        monkeypatch.setenv("API_KEY", "s3cret-value")
        return "API_KEY", "s3cret-value"

    @pytest.fixture
    def unreachable_worker(self, own_sshd, bench_of):
        sshd = own_sshd()
        sshd.away = True
        return bench_of(sshd.settings()).worker
