"""Signs a page in."""

from playwright.sync_api import expect

from tests.server.dashboard.visit import Visit


def signed_in(page, client, route=""):
    """As whoever the client is."""
    visit = Visit(page, client.dashboard_url())
    page.goto(client.dashboard_url(sign_in=True) + route)
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    return visit


def give_token(visit, token):
    expect(visit("h1")).to_have_text("Sign in")
    visit.page.get_by_label("Token").fill(token)
    visit.press("Sign in")
