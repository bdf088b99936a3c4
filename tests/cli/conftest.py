import pytest

from tests.rig import ROOT


@pytest.fixture
def database(home):
    """The one that an embedded manager opens."""
    return f"sqlite:///{home}/tunery.db"


@pytest.fixture
def far_worker(home, monkeypatch):
    """Installs the kind `far` for commands, and names a worker after it."""
    (info := home / "plug-ins" / "far-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: far\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[tunery.workers]\nfar = tests.far:FarWorker\n")
    monkeypatch.setenv("PYTHONPATH", f"{info.parent}:{ROOT}")
    (home / "config.yaml").write_text("workers: {local: {slots: 1}, far: {kind: far, poll_interval: 20ms}}")
