import contextlib

import pytest

from tests.workers.azureml.standin import StandIn
from tunery_workers import WorkerContext
from tunery_workers.azureml import AzureMlSettings, AzureMlWorker
from tunery_workers.contract import WorkerContract


class TestAzureMlWorker(WorkerContract):
    patience = 30
    clock_skew = 1

    @pytest.fixture
    def make_worker(self, maker):
        return maker(secrets=["API_KEY"], log_timeout=1)

    @pytest.fixture
    def offered_secret(self, monkeypatch):
        monkeypatch.setenv("API_KEY", "s3cret-value")
        return "API_KEY", "s3cret-value"

    @pytest.fixture
    def unreachable_worker(self, tmp_path):
        with StandIn(tmp_path / "away") as away:
            away.away = True
            context = WorkerContext(name="away", scope="a", home=tmp_path)
            with contextlib.closing(AzureMlWorker(AzureMlSettings(**away.settings()), context)) as worker:
                yield worker
