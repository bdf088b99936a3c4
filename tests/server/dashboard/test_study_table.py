"""A study's filter and table, and the address that holds them."""

import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests import rig
from tests.server.dashboard.shared_manager import open_study, shared_client, shared_visit  # noqa: F401
from tunery.analysis.estimates import with_error

# ruff: noqa: F811

NUMBERS = range(1, 61)


@pytest.fixture(scope="module")
def mixed(shared_client):
    """The loss rises with the number. Every tenth trial fails, and 7 breaks the constraint, each with the lowest."""
    parameters = {
        "lr": {"type": "float", "min": 0, "max": 1},
        "optimizer": {"type": "categorical", "values": ["adam", "sgd"]},
        "momentum": {"type": "float", "min": 0, "max": 1, "when": {"optimizer": ["sgd"]}},
        "quant": {"type": "categorical", "values": [True, False]},
        "betas": {"type": "categorical", "values": ["(0.9,0.99)", "a b", "A b"]},
    }
    spec = rig.spec(name="mixed", parameters=parameters, constraints=[{"metric": "size", "max": 5}])
    study = shared_client.create_study(spec)
    for n in NUMBERS:
        point = {"lr": n / 100, "quant": n % 3 == 0, "betas": {1: "(0.9,0.99)", 2: "A b"}.get(n, "a b")}
        point |= {"optimizer": "adam"} if n % 2 else {"optimizer": "sgd", "momentum": 0.9}
        if n % 10:
            study.add_trial(point, {"loss": 0.5 if n == 7 else n, "size": 9 if n == 7 else 1, "mAP(B)": n / 7})
        else:
            study.add_trial(point, state="failed", message="out of memory", reports={1: {"loss": 0.1}})


def listed(visit):
    return [int(text) for text in visit("table[aria-label=Trials] td:first-child a").all_text_contents()]


def test_the_view_lasts_through_a_reload_a_link_and_back(mixed, open_study):
    visit = open_study("mixed")
    page = visit.page
    page.get_by_label("Filter trials").fill('trial>1, "mAP(B)"!=none or state=failed')
    visit.press("54 succeeded")
    visit.press("6 failed")
    page.get_by_label("Metric", exact=True).select_option("mAP(B)")
    page.get_by_label("Log scale").check()
    page.get_by_label("Hide outliers").check()
    expect(visit(".parallel .name").last).to_contain_text("mAP(B)")
    grip = visit(".parallel g:has(title:text-is('lr')) .grip").bounding_box()
    page.mouse.move(grip["x"] + 5, grip["y"] + 2)
    page.mouse.down()
    page.mouse.move(grip["x"] + 5, grip["y"] + 10 + (grip["height"] - 20) * (1 - 0.045))
    page.mouse.up()
    expect(visit(".pager")).to_contain_text("of 56")
    brush = visit(".chip.brush").text_content()
    visit.press("Enlarge Best so far")
    visit.press("lr")
    visit.press("Next")

    def is_the_same(visit):
        visit.numbers(*range(55, 61))
        expect(visit.page.get_by_label("Filter trials")).to_have_value('trial>1, "mAP(B)"!=none or state=failed')
        expect(visit(".chip[aria-pressed=true], .chip.brush")).to_have_text(["54 succeeded", "6 failed", brush])
        expect(visit.page.get_by_label("Metric", exact=True)).to_have_value("mAP(B)")
        expect(visit(".controls input:checked")).to_have_count(2)

    is_the_same(visit)
    page.reload()
    is_the_same(visit)
    expect(visit(".enlarged h2")).to_have_text("Best so far")
    visit.press("55", "link")
    expect(visit("h1")).to_have_text("mixed / Trial 55")
    page.go_back()
    is_the_same(visit)
    visit.press("Slices", "link")
    expect(visit(".tabs [aria-current]")).to_have_text("Slices")
    is_the_same(visit)

    visit.press("Trials", "link")
    expect(visit(".tabs [aria-current]")).to_have_text("Trials")
    link = visit("tbody a").first.get_attribute("href")
    colleague = open_study(link.removeprefix("#/studies/"), fresh=True)
    colleague.press("mixed", "link")
    expect(colleague(".tabs [aria-current]")).to_have_text("Trials")
    colleague.numbers(*range(55, 61))
    assert colleague.page.url == page.url


def test_back_a_reload_and_another_tab_keep_the_scroll_position(mixed, open_study):
    visit = open_study("mixed/trials")
    row = visit("table[aria-label=Trials] tbody tr").last
    expect(row).not_to_be_in_viewport()
    row.click()
    expect(visit("h1")).to_have_text("mixed / Trial 11")
    for come_back in visit.page.go_back, visit.page.reload:
        come_back()
        expect(row).to_be_in_viewport()
    visit.page.evaluate("scrollTo(0, 100)")
    visit.press("Timeline", "link")
    expect(visit(".tabs [aria-current]")).to_have_text("Timeline")
    rig.until(lambda: visit.page.evaluate("scrollY") == 100)


def test_the_summarys_link_to_the_winner_keeps_the_view(mixed, open_study):
    visit = open_study("mixed/summary?filter=memory")
    visit.press("Open the trial", "link")
    expect(visit("h1 a")).to_have_attribute("href", "#/studies/mixed/summary?filter=memory")


def test_a_mangled_address_shows_what_can_be_read_of_it(mixed, open_study):
    nonsense = "show=x&show=__proto__&range=parameters.lr:a:b&range=::&range=gone:1:2&metric=%E0%A4&log=7&enlarge=%"
    visit = open_study(f"mixed?{nonsense}&sort=-constructor&page=99&filter=trial<4&against&from=//x")
    visit.numbers(1, 2, 3)
    expect(visit.panel("Best so far").locator(".point")).to_have_count(3)
    expect(visit.page.get_by_label("Metric", exact=True)).to_have_value("loss")
    visit.go(f"#/studies/mixed/trials?page=-1&sort=&filter={'(' * 20000}")
    visit.numbers(*range(60, 10, -1))
    visit.go(f"#/studies/mixed/trials/2?{nonsense}&from=constructor&replica=9")
    expect(visit("h1 a")).to_have_attribute("href", re.compile(r"^#/studies/mixed\?"))


MATCHES = {
    "optimizer=Adam": lambda n: n % 2,
    "state=Failed": lambda n: n % 10 == 0,
    "quant=True": lambda n: n % 3 == 0,
    "momentum=none": lambda n: n % 2,
    "momentum != None": lambda n: n % 2 == 0,
    "Trial<10": lambda n: n < 10,
    "optimizer=sgd, quant=true": lambda n: n % 6 == 0,
    "optimizer=sgd,quant=true,": lambda n: n % 6 == 0,
    "lr<0.03 or lr>=0.59": lambda n: n < 3 or n >= 59,
    "trial=1 OR memory and quant=true": lambda n: n in (1, 30, 60),
    "(trial=1 || trial=3) && quant=true": lambda n: n == 3,
    "trial=4,8": lambda n: n in (4, 8),
    "trial=4, 8 or 9 quant=false": lambda n: n in (4, 8),
    "lr=0.01 or 0.02": lambda n: n < 3,
    "optimizer=adam, sgd trial<3": lambda n: n < 3,
    "trial=1 or memory": lambda n: n == 1 or n % 10 == 0,
    "betas=(0.9,0.99)": lambda n: n == 1,
    "(betas=(0.9,0.99) or betas='A b')": lambda n: n < 3,
    "mAP(B)=0.14286": lambda n: n == 1,
    '"out of memory" trial>40': lambda n: n in (50, 60),
}
HINTS = {
    "optimiser=adam": "No parameter or metric is named optimiser.*Names: optimizer, ",
    "optimizer=adamw": "No trial has optimizer=adamw. Values of optimizer: adam, sgd.",
    "state=done": "No trial has state=done. Values of state: succeeded, failed.",
    "lr>5": "No trial has lr>5. lr goes from 0.01 to 0.6.",
    "lr<small": "small is not a number",
    "lr=>0.1": "=> is no comparison",
    "lr<": "lr< needs a value",
    "0.1<lr<0.5": "must start with a name",
    "(lr<0.1": "A bracket is not closed",
    "lr<0.1)": "A closing bracket has no opening one",
    'betas="a b': "A quotation mark is not closed",
    "lr<0.1 or": "“or” needs a term on each side",
    "optimizer:adam": "No trial mentions “optimizer:adam”",
    "optimizer=adam optimizer=sgd": "none matches them all",
}


def test_a_filter_matches_or_names_the_cause(mixed, open_study):
    visit = open_study("mixed/trials")
    expect(visit(".pager")).to_contain_text("of 60")
    search, hint = visit.page.get_by_label("Filter trials"), visit(".controls .problem")
    for text, matches in MATCHES.items():
        search.fill(text)
        assert (listed(visit), hint.text_content()) == ([n for n in reversed(NUMBERS) if matches(n)], ""), text
    for text, cause in HINTS.items():
        search.fill(text)
        assert re.search(cause, hint.text_content()), text


def test_trials_that_cannot_win_sort_below_the_best(mixed, open_study):
    visit = open_study("mixed/trials")
    visit.page.get_by_label("Filter trials").fill("number<12")
    visit.press("loss")
    visit.numbers(1, 2, 3, 4, 5, 6, 8, 9, 11, 7, 10)
    expect(visit("tbody tr").nth(9).locator(".message")).to_contain_text("size")
    visit.press("loss")
    visit.numbers(11, 9, 8, 6, 5, 4, 3, 2, 1, 7, 10)


def test_previous_and_next_follow_the_filter_and_the_sort(mixed, open_study):
    visit = open_study("mixed/trials")
    visit.page.get_by_label("Filter trials").fill("optimizer=adam number<10")
    visit.press("loss")
    visit.press("5", "link")
    for link, number in ("Next →", 9), ("Next →", 7), ("← Previous", 9), ("← Previous", 5), ("← Previous", 3):
        visit.press(link, "link")
        expect(visit("h1")).to_have_text(f"mixed / Trial {number}")
    expect(visit(".heading")).to_contain_text("2 of 5")


def test_a_click_on_a_running_trials_row_outlasts_an_update(shared_client, open_study):
    study = shared_client.create_study(rig.spec(name="live"))
    trial = study.suggest(lease=None)
    visit = open_study("live/trials")
    visit("tbody .pill").hover()
    visit.page.mouse.down()
    trial.report({"loss": 123}, step=1)
    study.suggest(lease=None)
    expect(visit(".chips")).to_have_text("2 running")
    visit.page.mouse.up()
    expect(visit("h1")).to_have_text("live / Trial 1")

    visit.press("live", "link")
    visit(".chip").hover()
    visit.page.mouse.down()
    study.suggest(lease=None)
    visit.numbers(3, 2, 1)
    visit.page.mouse.up()
    expect(visit(".chip[aria-pressed=true]")).to_have_text("3 running")


def test_the_summary_tab_has_no_filter_or_table_and_shows_without_a_metric(shared_client, open_study):
    rig.finish(shared_client.create_study(rig.spec(name="broken")), None)
    visit = open_study("broken/summary")
    expect(visit(".tabs [aria-current]")).to_have_text("Summary")
    expect(visit(".panels")).not_to_have_attribute("hidden", "")
    expect(visit(".controls")).to_be_hidden()
    expect(visit.page.get_by_role("heading", name="Trials", exact=True)).to_be_hidden()


def test_estimates_repeats_cost_and_code_are_columns_and_filter_terms(shared_client, open_study, tmp_path):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True).strip()

    script = "import os; n = int(os.environ['TUNERY_TRIAL']); print(f'loss={n * n} dollars={10 * n}')"
    rig.write_files(tmp_path, {"train.py": ""})
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")
    rig.write_files(tmp_path, {"train.py": script})
    budget = {"max_cost": 500, "cost_metric": "dollars"}
    spec = rig.managed([sys.executable, "train.py"], 2, budget, name="pinned", repeats=2)
    study = shared_client.apply_study(rig.write_study(tmp_path, spec)).study.wait()
    trial, commit = study.get_trial(2), git("rev-parse", "HEAD")
    estimate = trial.estimate["loss"]

    visit = open_study("pinned/trials")
    expect(visit("tbody tr").first).to_contain_text(with_error(estimate))
    row = dict(zip(*(visit(f"tr:first-child {cell}").all_text_contents() for cell in ("th", "td")), strict=True))
    wanted = {"Repeats": "2", "Repeat of": "1", "Seed": str(trial.seed), "Cost": "20"}
    assert row.items() >= (wanted | {"Code": trial.code.digest[:8], "Commit": f"{commit[:8]} dirty"}).items()
    for text, numbers in {
        "cost>15": [2],
        "repeat_of=none": [1],
        f"repeats=2 estimate<={estimate.mean + 1} error>0 error<={estimate.error * 2}": [2, 1],
        f"code={trial.code.digest[:8]} commit={commit[:7]} dirty=true duration<1h": [2, 1],
        "dirty=false": [],
    }.items():
        visit.page.get_by_label("Filter trials").fill(text)
        assert listed(visit) == numbers, text

    visit.go("#/studies/pinned/trials/2")
    for text in with_error(estimate), "Cost20 dollars", f"{trial.code.digest[:12]}, commit {commit[:12]} (dirty)":
        expect(visit("main")).to_contain_text(text)
    # What the user has opened stays open through updates.
    visit("summary").click()
    trial.update(note="looked at")
    expect(visit("main")).to_contain_text("looked at")
    expect(visit("details pre")).to_be_visible()
