"""What the browser tests do with a page."""

import re

from playwright.sync_api import expect


class Visit:
    """A page, and all that went wrong in it."""

    def __init__(self, page, root):
        self.page, self.root, self.faults, self.watches = page, root, [], []
        self.may_fail = "40[01]"
        """The failed requests that a step brings about. Chromium reports each on its console."""
        page.on("pageerror", lambda error: self.faults.append(error.stack))
        page.on("console", self._on_console)
        page.on("request", self._on_request)

    def _on_console(self, message):
        if not re.match(f"Failed to load resource: .*({self.may_fail})", message.text):
            self.faults.append(message.text)

    def _on_request(self, request):
        if not request.url.removeprefix("blob:").startswith(self.root):
            self.faults.append(request.url)
        if request.url.endswith("/WatchStudy"):
            self.watches.append(request.post_data_json)

    def __call__(self, selector):
        return self.page.locator(selector)

    def go(self, route):
        self.page.evaluate("route => { location.hash = route }", route)

    def press(self, name, role="button"):
        """By keyboard."""
        self.page.get_by_role(role, name=name, exact=True).press("Enter")

    def panel(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def numbers(self, *wanted):
        expect(self("table[aria-label=Trials] td:first-child a")).to_have_text([str(number) for number in wanted])

    def download(self, button):
        with self.page.expect_download() as started:
            self.press(button)
        return started.value.path().read_bytes().decode()

    def check(self):
        assert self.page.evaluate("[window.hacked, window.violations]") == [None, []]
        assert self("main img, main script, #tooltip img, #toasts img, main svg a").count() == 0
        assert self.faults == []
