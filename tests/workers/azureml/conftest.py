import contextlib
import socket

import pytest

from tests.workers.azureml.standin import StandIn
from tunery_workers.azureml import AzureMlSettings, AzureMlWorker
from tunery_workers.contract import Bench


@pytest.fixture
def azure(tmp_path, monkeypatch):
    """The stand-in, and no way for the SDK to reach anything else."""
    resolve, strays = socket.getaddrinfo, []

    def loopback_only(host, *rest, **options):
        if host != "127.0.0.1":
            strays.append(host)
            raise socket.gaierror(f"{host} is not the stand-in")
        return resolve(host, *rest, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    with StandIn(tmp_path / "azure") as standin:
        for name, value in standin.environment.items():
            monkeypatch.setenv(name, value)
        yield standin
    assert not strays


@pytest.fixture
def maker(azure):
    def make(**changes):
        settings = AzureMlSettings.model_validate(azure.settings() | {"poll_interval": 0.01} | changes)
        return lambda context: AzureMlWorker(settings, context)

    return make


@pytest.fixture
def bench_with(maker, tmp_path):
    """Benches whose jobs are left to the stand-in's end."""
    with contextlib.ExitStack() as workers:

        def make(**changes):
            make_worker = maker(**changes)
            return Bench(lambda context: workers.enter_context(contextlib.closing(make_worker(context))), tmp_path, 30)

        yield make


@pytest.fixture
def bench(bench_with):
    return bench_with()
