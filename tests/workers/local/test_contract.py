import pytest

from tunery_workers import WorkerContext
from tunery_workers.contract import WorkerContract
from tunery_workers.local import LocalSettings, LocalWorker


class TestLocalWorker(WorkerContract):
    patience = 30
    enforces_timeout = True
    clock_skew = 0

    @pytest.fixture
    def make_worker(self):
        return lambda context: LocalWorker(LocalSettings(poll_interval=0.005, secrets=["API_KEY"]), context)

    @pytest.fixture
    def offered_secret(self, monkeypatch):
        monkeypatch.setenv("API_KEY", "s3cret-value")
        return "API_KEY", "s3cret-value"

    @pytest.fixture
    def unreachable_worker(self, tmp_path):
        (tmp_path / "file").touch()
        return LocalWorker(LocalSettings(), WorkerContext(name="local", scope="a", home=tmp_path / "file"))
