import pytest


@pytest.fixture
def database(home):
    """The one that an embedded manager opens."""
    return f"sqlite:///{home}/tunery.db"


@pytest.fixture
def far_worker(home, far_kind):
    (home / "config.yaml").write_text("workers: {local: {slots: 1}, far: {kind: far, poll_interval: 20ms}}")
