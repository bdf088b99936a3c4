import pytest


@pytest.fixture
def database(home):
    """The one that an embedded manager opens."""
    return f"sqlite:///{home}/tunery.db"
