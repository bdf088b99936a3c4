"""The summary, importance and the comparison in a browser, and the summary as a file of its own."""

import random
import re
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from tests import rig
from tests.server.dashboard.visit import Visit

pytestmark = rig.on_sqlite

MARKUP = "</script><img/src/onerror=hacked()>"
NAME, RATE = f"a/{MARKUP}", "<b>rate</b>"


@pytest.fixture
def study(client):
    parameters = {
        RATE: {"type": "float", "min": 1, "max": 2, "default": 1.1},
        "kind": {"type": "categorical", "values": [MARKUP, "plain"], "default": "plain"},
    }
    spec = rig.spec(name=NAME, parameters=parameters, algorithm={"name": "sobol", "seed": 1}, budget={"max_trials": 14})
    study, rng = client.create_study(spec), random.Random(0)
    while trial := study.suggest():
        trial.fail(MARKUP) if trial.number == 5 else trial.complete({"loss": 3 - trial[RATE], "luck": rng.random()})
    return study


def test_the_summary_tab_has_the_managers_sentences_and_importance_says_how_well_it_predicts(client, study, page):
    visit = Visit(page, client.dashboard_url())
    page.goto(client.dashboard_url(NAME, sign_in=True))
    expect(visit.panel("Importance")).to_contain_text("predicts held-out trials with R² 1.00")
    page.get_by_label("Metric").select_option(label="luck")
    expect(visit.panel("Importance")).to_contain_text("does not predict held-out trials")
    expect(visit.panel("Importance").locator("li")).to_have_count(0)

    visit.press("Summary", "link")
    summary = study.summary()
    for text in *summary["text"], summary["widened"][RATE], f"tunery confirm '{NAME}'":
        expect(visit.panel("Summary")).to_contain_text(text.replace("`", ""))
    study.update(budget={"max_trials": 15})
    study.add_trial({RATE: 2, "kind": "plain"}, 1)
    expect(visit.panel("Summary")).to_contain_text("The best is trial 15")
    visit.check()


def test_the_comparison_has_the_winners_their_progress_and_the_differences(client, page, tmp_path):
    for name, loss in (NAME, 2), ("other", 1):
        project = rig.write_files(tmp_path / str(loss), {"train.sh": f"echo loss={loss} # {MARKUP}\n"})
        spec = rig.managed(["sh", "train.sh"], loss, name=name)
        client.apply_study(rig.write_study(project, spec)).study.wait()
    visit = Visit(page, client.dashboard_url())
    page.goto(client.dashboard_url(sign_in=True))
    expect(visit("h1")).to_have_text("Studies")
    visit.go(f"#/compare/{quote(NAME, safe='')}/other")
    expect(visit("main")).to_contain_text(f"other has the best loss: 1, against 2 for {NAME}")
    expect(visit("[aria-label='The study files'] tr:has-text('max_trials') td")).to_have_text(["2", "1"])
    expect(visit("[data-change=added]")).to_have_text(f"+echo loss=1 # {MARKUP}")
    expect(visit.panel("Best so far").locator(".scatterlayer .trace")).to_have_count(2)
    visit.check()
    visit.may_fail = "404"
    visit.go("#/compare/other/gone")
    expect(visit("main")).to_contain_text("there is no study `gone`")


def test_the_html_summary_draws_its_plots_with_nothing_but_itself(study, new_page, tmp_path):
    (file := tmp_path / "summary.html").write_text(study.summary().to_html())
    page = new_page(viewport={"width": 390, "height": 800})
    visit = Visit(page, file.as_uri())
    page.goto(file.as_uri())
    titles = ["Results by trial", re.compile("Importance.* R² 1.00"), f"Results by {RATE}", "Results by kind"]
    expect(visit("figure:has(.point) figcaption")).to_have_text(titles)
    expect(visit("body")).to_contain_text(f"Trial 5 failed: {MARKUP}")
    assert visit("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    visit.check()
