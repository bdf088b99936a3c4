"""An open page, while its manager is frozen, restarts, or ends with its command."""

import re
import signal

from playwright.sync_api import expect

import tunery
from tests import rig
from tests.server.dashboard.sessions import give_token, signed_in
from tests.server.dashboard.visit import Visit
from tunery.transport.addresses import Address

CURVE = "echo step=1 loss=3; echo step=2 loss=2"
OUTAGE = "40[01]|503|ERR_"


def link_of(process):
    return next(line.split()[1] for line in process.stdout if line.startswith("dashboard: "))


def test_a_page_of_tunery_run_recovers_with_tunery_dashboard_in_a_new_home(home, spawn, page, tmp_path):
    script = f'{CURVE}; until [ -e "{tmp_path}/gate" ]; do sleep 0.05; done; echo step=3 loss=1'
    run = spawn(rig.TUNERY, "run", rig.write_study(tmp_path / "project", rig.managed(script)))
    link = link_of(run)
    visit = Visit(page, link.partition("#")[0])
    visit.may_fail = OUTAGE
    page.goto(link)
    give_token(visit, (home / "token").read_text().strip())
    curves = visit.panel("Learning curves")
    expect(curves.locator(".js-line").first).to_be_visible()
    rig.open_gate(tmp_path)
    assert run.wait() == 0
    expect(visit("#offline")).to_contain_text("tunery dashboard")
    expect(visit("#offline")).to_be_visible()

    # These panels ask the manager as soon as they are drawn.
    visit.press("Trials", "link")
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/GetCurves")):
        visit.press("Overview", "link")
    page.evaluate("fetch('session').catch(() => {})")
    assert "cannot be drawn" not in visit("main").text_content()

    assert link_of(spawn(rig.TUNERY, "dashboard", "--no-open")) == visit.root
    expect(visit("#offline")).to_be_hidden()
    expect(visit(".title .pill")).to_have_text("succeeded")
    expect(curves.locator(".js-line").first).to_be_visible()
    assert "cannot be drawn" not in visit("main").text_content()
    visit.check()


def test_a_frozen_manager_gets_a_banner_and_the_page_then_catches_up(migrated_home, serve, page):
    served = serve("--http", "127.0.0.1:0")
    with tunery.connect(served.address) as client:
        study = client.create_study(rig.spec())
        visit = signed_in(page, client, "#/studies/s")
        expect(visit("h1")).to_have_text("s")
        served.process.send_signal(signal.SIGSTOP)
        expect(visit("#offline")).to_be_visible()
        expect(visit("#offline")).to_contain_text("has not answered since")
        visit.press("Pause")
        expect(visit(".toast")).to_contain_text("nothing was changed")
        visit.press("Studies", "link")
        served.process.send_signal(signal.SIGCONT)
        rig.finish(study, 0.25)
        expect(visit("tbody tr")).to_contain_text(re.compile("active.*0.25 loss"))
        expect(visit("#offline")).to_be_hidden()
        visit.check()


@rig.on_sqlite
def test_a_page_recovers_from_a_restart_at_any_point_of_its_loading(start_manager, connect, page):
    options = {"http": [Address("127.0.0.1", rig.free_port())], "open_http": True, "embedded": True}
    manager = start_manager(**options)
    client = connect(manager)
    client.create_study(rig.managed(CURVE)).wait()
    visit = signed_in(page, client, "#/workers")
    visit.may_fail = OUTAGE
    for request, route, shown in [
        ("static/api.js", "", "tbody strong:text-is('2')"),
        ("v1/GetTrial", "", "tbody strong:text-is('2')"),
        ("v1/GetCommand", "studies/s/trials/1", "pre:has-text('TUNERY_TRIAL=1')"),
        ("v1/GetCurves", "studies/s/trials/1", ".js-line"),
        ("static/plotly.min.js", "studies/s/trials/1", ".js-line"),
    ]:
        held = []
        page.goto("about:blank")
        page.route(f"**/{request}", lambda route, _, held=held: held.append(route), times=1)
        page.goto(f"{visit.root}#/{route}", wait_until="commit")
        rig.until(lambda held=held: page.title() is not None and held)
        manager.stop()
        held[0].continue_()
        expect(visit("#offline")).to_be_visible()
        manager = start_manager(**options)
        if request.startswith("static/"):
            page.wait_for_function("() => performance.getEntriesByType('navigation')[0].type === 'reload'")
        expect(visit(shown).first).to_be_attached()
        expect(visit("#offline")).to_be_hidden()
    visit.check()
