"""The dashboard in a real Chromium. Starting one is dear, so a single walk goes through every page."""

import csv
import io
import json
import re
import sys
from dataclasses import replace
from urllib.parse import quote, urlsplit

import pytest
from playwright.sync_api import expect

from tests import rig
from tests.far import FarWorker
from tests.server.dashboard.visit import Visit
from tunery.analysis.estimates import with_error
from tunery.transport.addresses import Address
from tunery_workers import LogChunk

SCRIPT, IMAGE = "<script>hacked=1</script>", "<img src=x onerror=hacked=1>"
NAME, METRIC, KIND = f"{SCRIPT} a/b%", "<b>loss</b>", "<script>hacked()</script>"
LINK = '<a href="/">x</a>'
SEED = 2**62 + 1
MARKED_UP = {
    "name": NAME,
    "description": IMAGE,
    "objectives": [{"metric": METRIC, "goal": "minimize"}, {"metric": "speed", "goal": "maximize"}],
    "constraints": [{"metric": "size", "max": 55}],
    "parameters": {
        "lr": {"type": "float", "min": 1e-6, "max": 1, "scale": "log"},
        KIND: {"type": "categorical", "values": [LINK, "=cmd()", "a\r=cmd()", SEED]},
        "constructor": {"type": "int", "min": 1, "max": 3, "when": {KIND: ["=cmd()"]}},
    },
    "algorithm": "random",
}
PASTED = """\
name: pasted
objective: {metric: loss, goal: minimize}
parameters:
  x: {type: float, min: 0, max: 1}
algorithm: random
budget: {max_trials: 1}
run:
  workers: [far]
  command: |
    printf '\\033[31mred\\033[0m %s\\n10%%\\r99%%\\nstep=1 loss=3\\nstep=2 loss=2\\n' 'MARKUP'
    until [ -e "GATE" ]; do sleep 0.1; done
    echo step=3 loss=1
"""


@pytest.fixture
def distributed(far_kind, monkeypatch):
    """The jobs of `far` have two replicas, and only the first job has a link that is safe to follow."""
    poll = FarWorker.poll

    def marked(name, status):
        url = status.url if name.endswith("-1-1") else "javascript:hacked=1"
        return replace(status, replicas=("chief", "worker-1"), url=url)

    monkeypatch.setattr(FarWorker, "poll", lambda self: {name: marked(name, s) for name, s in poll(self).items()})
    monkeypatch.setattr(FarWorker, "read_replica_log", lambda *given: LogChunk(b"" if given[-1] else b"second\n", "1"))


@rig.on_sqlite
@pytest.mark.timeout(400)
def test_a_walk_through_every_page_and_action(start_manager, distributed, connect, page, tmp_path):
    config = {"workers": {"far": {"kind": "far", "slots": 2, "poll_interval": 0.1, "switches": str(tmp_path)}}}
    manager = start_manager(config, embedded=True)
    client = connect(manager)
    visit = Visit(page, client.dashboard_url())

    sign_in(visit, client)
    study = fill(client)
    for step in the_overview, the_table, the_other_tabs, the_csv:
        step(visit, client, study)
        visit.check()
    a_pasted_study(visit, client, tmp_path)
    a_live_trial(visit, client, tmp_path)
    the_workers(visit, tmp_path)
    the_terminal(visit)
    repeats_and_cost(visit, client)
    visit.check()

    def restart():
        manager.stop()
        expect(visit("#offline")).to_be_visible()
        http = [Address("127.0.0.1", urlsplit(visit.root).port)]
        return connect(start_manager(config, embedded=True, http=http, open_http=True)).get_study(NAME)

    breaks(visit, study, restart)
    sign_out(visit, manager.token)
    visit.check()


def fill(client):
    """Trial 1 is lowest, 50 is fastest within the constraint, and 2 to 49 are worse than 1 in both."""
    study = client.create_study(MARKED_UP)
    for n in range(1, 61):
        point = {"lr": n / 100, KIND: "=cmd()", "constructor": 2} if n % 2 else {"lr": n / 1e5, KIND: LINK}
        result = {METRIC: 1000 if n == 49 else n, "speed": 20 * n - 950 if n >= 50 else -n, "size": 99 if n > 50 else 1}
        reports = {1: {METRIC: 2000}, 2: {METRIC: float("nan")}, 3: result} if n < 4 else ()
        study.add_trial(point, result | {"=sum()": 1}, reports=reports)
    study.add_trial({"lr": 1, KIND: "a\r=cmd()"}, state="failed", message=f"=cmd() {SCRIPT}{IMAGE}")
    study.add_trial({"lr": 1, KIND: SEED}, {METRIC: float("nan"), "speed": 1, "size": 1})
    assert [trial.number for trial in study.best_trials()] == [1, 50]
    return study


def sign_in(visit, client):
    policy = visit.page.goto(client.dashboard_url(sign_in=True)).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    expect(visit("main")).to_contain_text("No studies yet")
    assert visit.page.url == visit.root


def the_overview(visit, client, study):
    page = visit.page
    expect(visit("tbody tr")).to_contain_text(f"1 {METRIC} ↓")
    visit.press(NAME, "link")
    expect(visit("h1")).to_have_text(NAME)
    expect(visit(".tile.best")).to_contain_text("trial 1 · 2 trials on the front")
    expect(visit.panel("Best so far").locator(".scatterlayer .point")).to_have_count(60)
    expect(visit.panel("Best so far").locator(".ytitle")).to_have_text(METRIC)
    expect(visit.panel("Pareto front").locator(".caption")).to_have_text("2 trials")
    expect(visit.panel("Learning curves").locator(".js-line")).to_have_count(6)  # NaN cuts each of three in two.
    expect(visit.panel("Importance").locator("li")).to_have_count(3)
    expect(visit.panel("Importance").get_by_title(KIND)).to_contain_text("<script>hack")
    traces = visit.panel("Best so far").locator(".figure-box").evaluate("plot => plot.data")
    assert (traces[0]["x"], traces[0]["y"]) == ([1, 60], [1, 1])
    assert [len(t["x"]) for t in traces[1:] if "customdata" in t and t["marker"].get("symbol") == "circle-open"] == [10]

    expect(page.get_by_label("Log scale")).to_be_checked()
    page.get_by_label("Log scale").uncheck()
    page.get_by_label("Hide outliers").check()
    expect(visit.panel("Best so far")).to_contain_text("1 outlier left out")
    page.get_by_label("Metric", exact=True).select_option("speed")
    expect(visit.panel("Best so far").locator(".ytitle")).to_have_text("speed")
    page.get_by_label("Metric", exact=True).select_option(METRIC)
    expect(visit(".parallel .name").last).to_contain_text(METRIC)

    # The upper half of lr's log scale starts at 0.001, and holds the odd trials and the last two.
    grip = visit(".parallel g:has(title:text-is('lr')) .grip").bounding_box()
    page.mouse.move(grip["x"] + 5, grip["y"] + 2)
    page.mouse.down()
    page.mouse.move(grip["x"] + 5, grip["y"] + grip["height"] / 2)
    page.mouse.up()
    visit.numbers(62, 61, *range(59, 0, -2))
    visit(".chip.brush").press("Enter")
    expect(visit(".pager")).to_contain_text("of 62")

    visit.press("Dark theme")
    expect(visit("body")).to_have_css("background-color", "rgb(15, 18, 24)")
    best = visit.panel("Pareto front").locator(".trace").last.locator(".point").last
    expect(best).to_have_css("fill", "rgb(255, 179, 64)")
    best.hover(force=True)
    expect(visit("#tooltip")).to_contain_text(re.compile(f"Trial 50.*{LINK}"))
    best.click(force=True)
    expect(visit(".title")).to_contain_text("Trial 50succeededon the front")
    expect(visit("main")).to_contain_text("constructornot active")
    visit.press(NAME, "link")


def the_table(visit, client, study):
    visit.press("Trials", "link")
    visit.numbers(*range(62, 12, -1))
    expect(visit("tbody tr").first).to_contain_text(re.compile(f"infeasibleNaN.*{SEED}"))
    visit.press("Next")
    visit.numbers(*range(12, 0, -1))
    visit.press(METRIC)
    visit.numbers(*range(1, 49), 50, 49)
    expect(visit("tr.best a")).to_have_text(["1", "50"])
    visit.page.keyboard.press("Enter")
    visit.numbers(49, 50, *range(48, 0, -1))
    visit.page.keyboard.press("/")
    visit.page.keyboard.type("lr > 0.55 constructor=2")
    visit.numbers(59, 57)
    search = visit.page.get_by_label("Filter trials")
    search.fill("typo<3")
    expect(visit("main")).to_contain_text(re.compile("No parameter or metric is named typo.*No trial matches"))
    search.fill("HACKED")
    visit.numbers(61)
    expect(visit("td.message")).to_have_text(f"=cmd() {SCRIPT}{IMAGE}")
    search.fill("")
    visit.press("1 infeasible")
    visit.numbers(62)
    visit.press("1 infeasible")
    visit.press("Trial")
    visit.press("Trial")


def the_other_tabs(visit, client, study):
    visit.press("Slices", "link")
    expect(visit.panel("lr").locator(".point")).to_have_count(59)
    visit.page.get_by_label("Hide outliers").uncheck()
    expect(visit.panel(KIND).locator(".xtick text")).to_contain_text([LINK, "=cmd()"])
    expect(visit.panel("constructor").locator(".point")).to_have_count(30)
    expect(visit.panel("lr").locator(".point")).to_have_count(60)
    assert visit.panel("lr").locator(".figure-box").evaluate("plot => plot.layout.xaxis.type") == "log"
    visit.check()
    visit.press("Study file", "link")
    expect(visit("pre")).to_contain_text("constraints")
    assert json.loads(visit("pre").text_content())["objectives"] == study.spec["objectives"]


def the_csv(visit, client, study):
    text = visit.download("Download CSV")
    header, *rows = csv.reader(io.StringIO(text, newline=""))
    assert [row[0] for row in rows] == [str(number) for number in range(1, 63)]
    assert not [cell for row in (header, *rows) for cell in row if cell.startswith("=")]
    assert rows[0][header.index(f"parameters.{KIND}")] == "'=cmd()"
    assert rows[60][header.index("message")] == f"'=cmd() {SCRIPT}{IMAGE}"
    assert text.replace("\r", "\n") == rig.cli("trials", NAME, "--format=csv", "--address", client.address).stdout


def a_pasted_study(visit, client, folder):
    visit.press("Studies", "link")
    visit.press("New study", "link")
    text, file = visit("textarea"), PASTED.replace("MARKUP", SCRIPT + IMAGE).replace("GATE", str(folder / "gate"))
    text.fill(file.replace("budget", "budgett"))
    visit.press("Create study")
    expect(visit("[role=alert]")).to_contain_text(re.compile("line 6.*budget"))
    assert text.evaluate("t => t.value.slice(t.selectionStart, t.selectionEnd)") == "budgett: {max_trials: 1}"
    text.fill(file)
    visit.press("Create study")
    expect(visit("tbody tr")).to_contain_text("running")
    visit.press("Timeline", "link")
    expect(visit.panel("Timeline").locator(".ytick")).to_have_text("far")
    expect(visit.panel("Timeline").locator(".bars .point")).to_have_count(1)
    visit.press("Pause")
    expect(visit(".title .pill")).to_have_text("paused")
    assert client.get_study("pasted").state == "paused"
    visit.page.keyboard.press("Enter")  # The focus has gone on to Resume.
    expect(visit(".title .pill")).to_have_text("active")


def a_live_trial(visit, client, folder):
    page, study = visit.page, client.get_study("pasted")
    visit.press("1", "link")
    expect(visit(".log div")).to_have_text([f"red {SCRIPT}{IMAGE}", "99%", "step=1 loss=3", "step=2 loss=2", ""])
    expect(visit(".log .ansi-2")).to_have_text("red")
    expect(visit.panel("loss").locator(".point")).to_have_count(2)
    expect(visit("table[aria-label=Runs] a")).to_have_attribute("href", study.get_trial(1).url)
    expect(visit("pre")).to_contain_text("TUNERY_TRIAL=1")
    assert visit.download("Download") == study.get_trial(1).logs()
    visit.check()
    page.get_by_label("Replica").select_option("worker-1")
    expect(visit(".log")).to_have_text("second")
    page.get_by_label("Replica").select_option("chief")

    visit.press("Stop trial")
    expect(visit(".title .pill").first).to_have_text("stopped")
    visit.press("Retry")
    expect(visit(".log")).to_contain_text(re.compile("run 2.*loss=2"))
    expect(visit("main a[target]")).to_have_count(1)
    # The manager has dropped the second job's link, and the page would not follow it either.
    assert page.evaluate("import('./static/widgets.js').then(m => m.jobLink('javascript:x'))") == "javascript:x"
    rig.open_gate(folder)
    expect(visit(".log")).to_contain_text("step=3 loss=1")
    expect(visit(".title .pill")).to_have_text(["succeeded", "best"])

    visit.press("pasted", "link")
    expect(visit(".title")).to_contain_text("reached max_trials (1)")
    visit.press("Budget…")
    page.keyboard.type("lots\n")
    expect(visit("dialog [role=alert]")).to_contain_text("budget.max_trials")
    page.get_by_label("Most trials").fill("2")
    visit.press("Save")
    expect(visit(".title")).to_contain_text("reached max_trials (2)")
    visit.numbers(2, 1)

    # Looking at a study starts nothing.
    idle = client.create_study(rig.managed("exit 3", name="idle", run={"workers": ["far"]}))
    visit.go("#/studies/idle")
    expect(visit(".notice")).to_contain_text("No manager is running this study")
    assert idle.status().counts["total"] == 0
    visit.press("Run it here")
    expect(visit("td.message")).to_contain_text("exit code 3")
    visit.press("Retry failed")
    rig.until(lambda: idle.get_trial(1).run_number == 2 and idle.status().state.ended and not idle.last_status.jobs)


def the_workers(visit, folder):
    visit.press("Workers", "link")
    expect(visit("tbody tr")).to_contain_text("farfarhealthy0 / 2")
    (folder / "down").touch()
    visit.press("Studies", "link")
    visit.page.get_by_label("Find a study").fill("PAST")
    expect(visit("tbody a")).to_have_text(["pasted"])
    visit.go("#/studies/idle")
    visit.press("Retry failed")
    visit.press("Workers", "link")
    expect(visit("tbody .problem")).to_contain_text("the platform is down")
    (folder / "down").unlink()


def repeats_and_cost(visit, client):
    """Trial 1 leads by luck, and loses to trial 2 on new seeds. Trial 3 is never repeated."""
    study = client.create_study(rig.spec(name="noisy", budget={"max_cost": 500, "cost_metric": "dollars"}))
    for trial, loss in zip(study.suggest_many(3), (1, 3, 30), strict=True):
        trial.complete({"loss": loss, "dollars": 10})
    visit.go("#/studies/noisy")
    expect(visit(".tile.best .figure")).to_have_text("1trial 1")
    expect(visit("th:has-text('estimate')")).to_have_count(0)
    study.confirm(top=2, repeats=2)
    losses = {1: [9, 11], 2: [2, 4]}
    for trial in study.suggest_many(4):
        trial.complete({"loss": losses[trial.repeat_of].pop(), "dollars": 10})
    first, second, third = (study.get_trial(number).estimate["loss"] for number in (1, 2, 3))
    expect(visit(".tile.best")).to_contain_text(f"{with_error(second)}trial 2To expect on a new seed, from 3 runs")
    expect(visit(".tile.cost")).to_have_text("Cost70of 500 dollars")
    expect(visit("tbody tr").last).to_contain_text(f"1succeeded{with_error(first)}")
    expect(visit("tbody tr").nth(4)).to_contain_text(f"3succeeded{with_error(third)}")
    plot = visit.panel("Best so far").locator(".figure-box")
    rig.until(lambda: plot.evaluate("plot => plot.data?.[0].y") == [first.mean, second.mean, second.mean])
    expect(plot.locator(".errorbar")).to_have_count(2)

    visit.press("Budget…")
    visit.page.get_by_label("Most cost, in dollars").fill("612.5")
    visit.press("Save")
    expect(visit(".tile.cost")).to_contain_text("of 612.5 dollars")
    assert study.spec["budget"]["cost_metric"] == "dollars"
    repeats = [trial.number for trial in study.list_trials() if trial.repeat_of == 2]
    search = visit.page.get_by_label("Filter trials")
    search.fill(f"estimate<{(first.mean + second.mean) / 2}")
    visit.numbers(*repeats[::-1], 2)
    search.fill("repeat_of=2")
    visit.numbers(*repeats[::-1])
    visit.press(str(repeats[0]), "link")
    expect(visit("table[aria-label='Trials of this point'] a")).to_have_text(["2", str(repeats[1])])
    expect(visit("main")).to_contain_text(re.compile(f"Repeat oftrial 2.*{with_error(second)} on a new seed"))


def the_terminal(visit):
    show = """async pieces => {
        const terminal = new (await import("./static/trial/terminal.js")).Terminal();
        pieces.forEach(piece => terminal.write(piece));
        return terminal.lines.map(line => line.text);
    }"""
    for pieces, lines in [
        (["one\r", "\ntwo"], ["one", "two"]),
        (["long line\rshort\x1b[K"], ["short"]),
        (["a\x1b", "[38;5;1", "96mb\x1b]8;;http://x\x07c\bd"], ["abd"]),
        (["outer 1\ninner 1\x1b[A\router 2\n"], ["outer 2", "inner 1"]),
        ([f"{number}\n" for number in range(6000)], [*map(str, range(1001, 6000)), ""]),
    ]:
        assert visit.page.evaluate(show, pieces) == lines


def breaks(visit, study, restart):
    """After a hidden tab or a restart, the stream carries on from its cursor."""
    page, point = visit.page, {"lr": 1, KIND: LINK}
    visit.go(f"#/studies/{quote(NAME, safe='')}/trials")
    visit.numbers(*range(62, 12, -1))
    hide = """value => {
        Object.defineProperty(document, "hidden", {value, configurable: true});
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    visit.watches.clear()
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/WatchStudy")):
        page.evaluate(hide, True)
    study.add_trial(point)
    with page.expect_request("**/WatchStudy"):
        page.evaluate(hide, False)
    visit.numbers(*range(63, 13, -1))

    visit.may_fail = "40[014]|503|ERR_"
    study = restart()
    study.add_trial(point)
    visit.numbers(*range(64, 14, -1))
    expect(visit("#offline")).to_be_hidden()
    assert len(visit.watches) > 1
    assert all(watch["cursor"] for watch in visit.watches)

    visit.press("Stop…")
    visit.press("Stop study")
    expect(visit(".title")).to_contain_text("stopped by hand")
    study.delete()
    expect(visit("main")).to_contain_text("Not found")
    visit.go("#/studies/pasted/trials/9")
    expect(visit("main")).to_contain_text(re.compile("Not found.*9"))


def sign_out(visit, token):
    visit.go("#/studies/pasted/trials")
    other_tab, cookies = visit.page.context.new_page(), visit.page.context.cookies()
    other_tab.goto(f"{visit.root}#/studies/pasted/trials")
    expect(other_tab.locator("table[aria-label=Trials]")).to_be_visible()
    visit.press("Sign out")
    expect(visit("h1")).to_have_text("Sign in")
    expect(other_tab.locator("main")).to_contain_text("Your session has ended")
    other_tab.close()
    visit.page.context.add_cookies(cookies)
    assert visit.page.request.get(f"{visit.root}trials.csv?study=pasted").status == 401
    visit.page.keyboard.type("wrong\n")
    expect(visit("[role=alert]")).to_contain_text("not this manager's token")
    visit.page.get_by_label("Token").fill(f" {token} ")
    visit.press("Sign in")
    visit.numbers(2, 1)


@rig.on_sqlite
def test_a_ranking_over_changed_code_says_so_and_a_trial_shows_what_it_ran(client, page, tmp_path):
    for trials in 1, 2:
        project = rig.write_files(tmp_path / "project", {"train.py": f"print('loss={trials}')"})
        file = rig.write_study(project, rig.managed([sys.executable, "train.py"], trials))
        study = client.apply_study(file).study.wait()
    visit = Visit(page, client.dashboard_url())
    page.goto(client.dashboard_url("s", sign_in=True))
    expect(visit(".notice")).to_contain_text("This ranking mixes revisions")
    visit.go("#/studies/s/trials/1")
    for text in study.get_trial(1).code.digest[:12], sys.version.split()[0], f"pytest=={pytest.__version__}":
        expect(visit("main")).to_contain_text(text)
    expect(visit("main")).to_contain_text("tunery fetch --code")
    visit.check()
