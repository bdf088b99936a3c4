import contextlib
import socket

import pytest

from tests.workers.slurm.cluster import through
from tests.workers.ssh.sshd import Sshd
from tunery_workers.contract import WorkerContract
from tunery_workers.slurm import SlurmSettings, SlurmWorker


class _SlurmContract(WorkerContract):
    patience = 60
    enforces_timeout = True
    clock_skew = 1

    @pytest.fixture
    def make_worker(self, settings):
        return lambda context: SlurmWorker(SlurmSettings(**settings, secrets=["API_KEY"]), context)

    @pytest.fixture
    def offered_secret(self, monkeypatch):
        monkeypatch.setenv("API_KEY", "s3cret-value")
        return "API_KEY", "s3cret-value"


class TestDirectly(_SlurmContract):
    @pytest.fixture
    def settings(self, direct):
        return direct

    @pytest.fixture
    def unreachable_worker(self, bench, settings, tmp_path):
        """Its controller's port is ours, and takes no connection."""
        with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
            closed.bind(("127.0.0.1", 0))
            lines = "ClusterName=away", "SlurmctldHost=away(127.0.0.1)", f"SlurmctldPort={closed.getsockname()[1]}"
            (tmp_path / "away.conf").write_text("\n".join([*lines, "MessageTimeout=1", "AuthType=auth/none\n"]))
            patch.setenv("SLURM_CONF", str(tmp_path / "away.conf"))
            with contextlib.closing(SlurmWorker(SlurmSettings(**settings), bench.context)) as worker:
                yield worker


class TestThroughSshd(_SlurmContract):
    @pytest.fixture
    def settings(self, login_node):
        return through(login_node)

    @pytest.fixture
    def unreachable_worker(self, bench, tmp_path):
        with Sshd(tmp_path / "away") as sshd:
            sshd.away = True
            with contextlib.closing(SlurmWorker(SlurmSettings(**through(sshd)), bench.context)) as worker:
                yield worker
