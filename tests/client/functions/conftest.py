import sys

import pytest

MODES = {
    "serial": {},
    "processes": {"n_jobs": 2},
    # With the interpreter named, a job needs no shell to set it up.
    "jobs": {"n_jobs": 2, "workers": ["local"], "python": sys.executable},
}


@pytest.fixture
def database(home):
    """Its kind plays no part here."""
    return f"sqlite:///{home}/tunery.db"


@pytest.fixture(params=MODES)
def mode(request):
    """The arguments that choose where a function runs."""
    return MODES[request.param]


@pytest.fixture
def in_jobs():
    return MODES["jobs"] | {"n_jobs": 1}


@pytest.fixture
def own_modules(tmp_path, monkeypatch):
    """Writes modules that this process can import, and forgets them afterwards."""
    from tests.rig import write_files

    before = set(sys.modules)
    yield lambda texts: monkeypatch.syspath_prepend(write_files(tmp_path / "modules", texts))
    for name in set(sys.modules) - before:
        if str(tmp_path) in str(getattr(sys.modules[name], "__spec__", "")):
            del sys.modules[name]
