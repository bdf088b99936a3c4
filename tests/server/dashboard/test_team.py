"""The list of studies, owners, and what each role is shown."""

import re

import pytest
from playwright.sync_api import expect

from tests import rig
from tests.server.dashboard.sessions import give_token, signed_in
from tests.server.dashboard.visit import Visit
from tunery.analysis.estimates import with_error
from tunery.errors import PermissionDeniedError

pytestmark = rig.on_sqlite


@pytest.fixture
def colleague(manager, client, connect):
    return lambda name, *rights: connect(manager, token=client.create_token(name, *rights))


def names(visit):
    return visit("table[aria-label=Studies] a")


def test_the_list_keeps_its_view_through_back_a_reload_and_a_link(client, colleague, page, new_page):
    ada = colleague("ada")
    for name in "bert & b", "bert & a", "bert & paused", "gpt":
        ada.create_study(rig.spec(name=name))
    ada.get_study("bert & paused").pause()
    client.create_study(rig.spec(name="bert & admin's"))
    visit = signed_in(page, client)
    page.get_by_label("Find a study").fill("BERT &")
    expect(names(visit)).to_have_count(4)
    visit.press("bert & a", "link")
    expect(visit("h1")).to_have_text("bert & a")
    page.go_back()
    assert page.get_by_label("Find a study").input_value() == "BERT &"
    page.get_by_label("Owner").select_option("ada")
    page.get_by_label("State").select_option("active")
    visit.press("Study")
    visit.press("Study")

    def is_the_same(visit):
        expect(names(visit)).to_have_text(["bert & b", "bert & a"])
        for label, value in ("Find a study", "BERT &"), ("Owner", "ada"), ("State", "active"):
            expect(visit.page.get_by_label(label)).to_have_value(value)
        visit.check()

    is_the_same(visit)
    visit.press("bert & a", "link")
    expect(visit("h1")).to_have_text("bert & a")
    page.go_back()
    is_the_same(visit)
    page.reload()
    is_the_same(visit)
    other = Visit(new_page(), visit.root)
    other.page.goto(page.url)
    give_token(other, client.create_token("bob"))
    is_the_same(other)


def test_owners_show_among_150_studies_and_on_a_full_worker(start_manager, connect, page, tmp_path):
    manager = start_manager({"workers": {"local": {"slots": 3, "poll_interval": 0.1}}})
    client = connect(manager)
    ada, bob = (connect(manager, token=client.create_token(name, "user", ["local"])) for name in ("ada", "bob"))
    for owner, name, trials in (ada, "wide", 2), (bob, "narrow", 1):
        owner.create_study(rig.managed(rig.gated(tmp_path), trials, budget={"parallel": trials}, name=name))
    client.create_study(rig.spec(name="shared token", owner="<b>Cy</b>"))
    for number in range(147):
        client.create_study(rig.spec(name=f"s{number}"))
    visit = signed_in(page, bob)
    expect(visit(".bar")).to_contain_text("Signed in as bob (user)")
    expect(visit(".pager")).to_contain_text("of 150")
    expect(page.get_by_label("Owner").locator("option")).to_contain_text(["<b>Cy</b>", "ada", "admin", "bob (you)"])
    for owner, row in ("ada", "wideactiveada"), ("<b>Cy</b>", "shared tokenactive<b>Cy</b> (admin)"):
        page.get_by_label("Owner").select_option(owner)
        expect(visit("tbody tr")).to_contain_text([row])
        expect(visit(".title")).to_contain_text("1 of 150")
    visit.press("Workers", "link")
    expect(visit("tbody tr")).to_contain_text("3 / 3")
    expect(visit(".uses div")).to_have_text(["ada · wide · 2 runs", "bob · narrow · 1 run"])
    visit.press("wide", "link")
    expect(visit(".heading .buttons > *")).to_have_text(["Compare with…", "Download CSV"])
    visit.go("#/studies/wide/edit")
    expect(visit("main")).to_contain_text("Only its owner, ada, or an admin can")
    visit.check()
    with pytest.raises(PermissionDeniedError):
        connect(manager, token=client.create_token("machine", "agent", ["local"])).list_workers()


def test_the_list_shows_estimates_and_costs_and_leads_to_a_comparison(client, page):
    study = client.create_study(rig.spec(name="a/b?", repeats=3, budget={"max_cost": 99, "cost_metric": "usd"}))
    rig.finish(study, *({"loss": loss, "usd": 2.5} for loss in (1, 2, 4)))
    for name in "c", "d":
        client.create_study(rig.spec(name=name))
    visit = signed_in(page, client)
    estimate = with_error(study.best_trial().estimate["loss"])
    assert "±" in estimate
    expect(visit("tbody tr").last).to_contain_text(f"{estimate} loss ↓7.5 usd")
    page.get_by_label("Compare a/b?").click()
    visit.press("Compare (1)")
    expect(visit(".toast")).to_contain_text("two or more")
    page.get_by_label("Compare d").click()
    visit.press("Compare (2)")
    expect(page).to_have_url(f"{visit.root}#/compare/a%2Fb%3F/d")
    page.go_back()
    expect(page.get_by_label("Compare d")).to_be_checked()

    visit.press("c", "link")
    visit.press("Compare with…")
    expect(visit("dialog label strong")).to_have_text(["d", "a/b?"])
    visit.press("Compare")
    expect(visit("dialog [role=alert]")).to_contain_text("Tick at least one")
    page.get_by_label("Find a study").fill("A/")
    visit("dialog label:visible").click()
    visit.press("Compare")
    expect(page).to_have_url(f"{visit.root}#/compare/c/a%2Fb%3F")


def test_a_viewer_gets_no_form_for_a_new_study(colleague, page):
    visit = signed_in(page, colleague("vi", "viewer"))
    expect(visit("main")).to_contain_text("No studies yet")
    assert visit("a[href='#/new']").count() == 0
    visit.go("#/new")
    expect(visit("main")).to_contain_text("A viewer cannot create studies")
    assert visit("textarea").count() == 0


def test_a_revoked_token_gets_the_sign_in_page_wherever_it_is(client, colleague, page):
    client.create_study(rig.spec())
    visit = signed_in(page, colleague("ada"), "#/new")
    visit("textarea").fill("name: half written")
    others = [page.context.new_page() for _ in range(2)]
    for other, route, title in zip(others, ("#/", "#/studies/s"), ("Studies", "s"), strict=True):
        other.goto(visit.root + route)
        expect(other.locator("h1")).to_have_text(title)
    client.revoke_token("ada")
    for each in page, *others:
        expect(each.locator("main")).to_contain_text(re.compile("Sign in.*revoked"))
    give_token(visit, client.create_token("ada"))
    expect(visit("textarea")).to_have_value("name: half written")
    visit.press("Sign out")
    give_token(visit, client.create_token("bob"))
    expect(visit("textarea")).to_have_value("")
    visit.check()
