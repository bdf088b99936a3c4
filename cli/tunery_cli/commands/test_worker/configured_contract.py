"""The worker contract, for the worker that `tunery test-worker` names. pytest imports this."""

import json
import os
from pathlib import Path

import pytest

from tunery.home import home
from tunery_server.config import load_config
from tunery_workers import WorkerContext
from tunery_workers.contract import MakeWorker, WorkerContract

_NAME, _CONFIG, _IMAGE = json.loads(os.environ["TUNERY_TEST_WORKER"])
_ENTRY = load_config(Path(_CONFIG) if _CONFIG else None, home()).workers[_NAME]
_SAMPLE = _ENTRY.worker_type(_ENTRY.settings, WorkerContext(name=_NAME, scope="test", home=home()))


class TestConfiguredWorker(WorkerContract):
    patience = 1800
    job_defaults = {"image": _IMAGE}  # noqa: RUF012
    keeps_outputs = _SAMPLE.output_location("study/1") is not None
    enforces_timeout = _SAMPLE.enforces_timeout

    @pytest.fixture
    def make_worker(self) -> MakeWorker:
        return lambda context: _ENTRY.worker_type(_ENTRY.settings, context)
