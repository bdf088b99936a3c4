import contextlib

import pytest

from tunery_workers.contract import Bench
from tunery_workers.local import LocalSettings, LocalWorker


@pytest.fixture
def make_bench(tmp_path):
    with contextlib.ExitStack() as benches:

        def make(**settings):
            # The default grace is past the patience, so a test passes only where SIGTERM did the work.
            settings = LocalSettings(**{"poll_interval": 0.005, "grace": 60, **settings})
            bench = Bench(lambda context: LocalWorker(settings, context), tmp_path / "home", patience=30)
            return benches.enter_context(contextlib.closing(bench))

        yield make


@pytest.fixture
def bench(make_bench):
    return make_bench()
