"""One manager for all of a module's tests, each of which only reads a study or makes its own."""

import pytest

import tunery
from tests.server.dashboard.visit import Visit
from tunery.transport.addresses import Address
from tunery_server.config import parse_config
from tunery_server.manager import Manager


@pytest.fixture(scope="module")
def shared_client(tmp_path_factory):
    home, config = tmp_path_factory.mktemp("shared"), parse_config({"workers": {"local": {"poll_interval": 0.02}}})
    options = {"listen": [Address("127.0.0.1", 0)], "database": f"sqlite:///{home}/tunery.db", "embedded": True}
    with (
        Manager(home=home, config=config, **options) as manager,
        tunery.connect(str(manager.address), token=manager.token) as client,
    ):
        yield client


@pytest.fixture
def open_study(shared_client, new_page):
    """Opens `#/studies/ROUTE` in a new browser context with these options. No page may have had a fault by the end."""
    visits = []

    def open_route(route, **options):
        visits.append(visit := Visit(new_page(**options), shared_client.dashboard_url()))
        visit.page.goto(f"{shared_client.dashboard_url(sign_in=True)}#/studies/{route}")
        return visit

    yield open_route
    for visit in visits:
        visit.check()
