"""One manager and one page for all of a module's tests, each of which only reads a study or makes its own."""

import pytest
from playwright.sync_api import expect

import tunery
from tests import rig
from tests.server.dashboard.conftest import NOTE_VIOLATIONS
from tests.server.dashboard.visit import Visit
from tunery.transport.addresses import Address
from tunery_server.config import parse_config
from tunery_server.manager import Manager

DESKTOP = {"width": 1300, "height": 1000}


@pytest.fixture(scope="module")
def shared_client(tmp_path_factory):
    home, config = tmp_path_factory.mktemp("shared"), parse_config({"workers": {"local": {"poll_interval": 0.02}}})
    options = {"listen": [Address("127.0.0.1", 0)], "database": f"sqlite:///{home}/tunery.db", "embedded": True}
    with (
        Manager(home=home, config=config, **options) as manager,
        tunery.connect(str(manager.address), token=manager.token) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def shared_visit(shared_client, browser):
    """Loading the scripts, and Plotly.js above all, costs more than most tests do."""
    with browser.new_context(viewport=DESKTOP) as context:
        visit = Visit(context.new_page(), shared_client.dashboard_url())
        visit.page.set_default_timeout(rig.PATIENCE * 1000)
        visit.page.add_init_script(NOTE_VIOLATIONS)
        visit.page.goto(shared_client.dashboard_url(sign_in=True))
        expect(visit("h1")).to_have_text("Studies")
        yield visit


@pytest.fixture
def open_study(shared_client, shared_visit, new_page):
    """Opens `#/studies/ROUTE`: if `fresh` or given options, in a new browser context. No page may have a fault."""
    visits = [shared_visit]
    shared_visit.faults.clear()

    def open_route(route, fresh=False, **options):
        if not (fresh or options):
            shared_visit.go(f"#/studies/{route}")
            return shared_visit
        visits.append(visit := Visit(new_page(**options), shared_client.dashboard_url()))
        visit.page.goto(f"{shared_client.dashboard_url(sign_in=True)}#/studies/{route}")
        return visit

    yield open_route
    shared_visit.go("#/nowhere")
    expect(shared_visit("main")).to_contain_text("There is no such page")
    shared_visit.page.set_viewport_size(DESKTOP)
    for visit in visits:
        visit.check()
