import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import rig

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
NOTE_VIOLATIONS = (
    "violations = []; addEventListener('securitypolicyviolation', e => violations.push(e.violatedDirective))"
)


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, so it must not outlive the module."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        rig.missing("no chromium on PATH")
    expect.set_options(timeout=rig.PATIENCE * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def new_page(browser):
    """Takes the options of Playwright's `new_context`, such as `timezone_id` and `has_touch`."""
    contexts = []

    def open_page(**options):
        contexts.append(browser.new_context(**{"viewport": {"width": 1300, "height": 1000}} | options))
        page = contexts[-1].new_page()
        page.set_default_timeout(rig.PATIENCE * 1000)
        page.add_init_script(NOTE_VIOLATIONS)
        return page

    yield open_page
    for context in contexts:
        context.close()


@pytest.fixture
def page(new_page):
    return new_page()
