"""What the buttons do to a study."""

import re

from playwright.sync_api import expect

from tests import rig
from tests.server.dashboard.sessions import give_token, signed_in

pytestmark = rig.on_sqlite

TYPO = """\
name: pasted  # a comment
objective: {metric: loss, goal: minimize}
parameters:
  x: {type: float, min: 0, max: 1}
algorithm: random
budget: {max_trials: 1}
run:
  command: ecoh loss=1
"""


def state_of(visit):
    return visit(".title .pill").first


def changes_sent(page):
    sent, change = [], re.compile(r"/v1/((Create|Update|Pause|Resume|Stop|Retry|Delete)\w+)")
    page.on("request", lambda request: (found := change.search(request.url)) and sent.append(found[1]))
    return sent


def double_click(page, name, between):
    """The second half comes once the page has shown what the first did, which is when it does harm."""
    page.get_by_role("button", name=name, exact=True).hover()
    for count in 1, 2:
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        if count == 1:
            between()
            page.wait_for_function("() => !document.body.matches('.acted')")
    page.evaluate("fetch('session')")  # Any request of the second click's has been made by now.


def test_a_double_click_acts_once(client, page):
    study = client.create_study(rig.spec())
    study.suggest()
    visit, sent = signed_in(page, client, "#/studies/s"), changes_sent(page)
    double_click(page, "Pause", lambda: expect(state_of(visit)).to_have_text("paused"))
    assert sent == ["PauseStudy"]
    double_click(page, "Resume", lambda: expect(state_of(visit)).to_have_text("active"))
    visit.go("#/studies/s/trials/1")
    double_click(page, "Stop trial", lambda: expect(state_of(visit)).to_have_text("stopped"))
    assert sent == ["PauseStudy", "ResumeStudy", "StopTrial"]

    # Nor does a form go twice while its first request is under way.
    held = []
    page.route("**/v1/StopStudy", lambda route: held.append(route))
    visit.go("#/studies/s")
    visit.press("Stop…")
    for _ in range(2):
        visit.press("Stop study")
    rig.until(lambda: page.evaluate("fetch('session')") is not None and held)
    held[0].continue_()
    expect(visit("dialog")).to_have_count(0)
    assert (sent[3:], study.state) == (["StopStudy"], "stopped")
    visit.check()


def test_a_pasted_study_with_a_typo_keeps_its_text_and_can_be_mended_and_deleted(manager, client, page):
    visit = signed_in(page, client, "#/new")
    visit.may_fail, text = "40[0149]", visit("textarea")
    text.fill(TYPO)
    visit.press("Create study")
    expect(state_of(visit)).to_have_text("failed")
    page.go_back()
    assert text.input_value() == TYPO
    visit.press("Sign out")
    give_token(visit, manager.token)
    expect(text).to_have_value(TYPO)

    text.fill(TYPO.replace("ecoh", "ehco"))
    visit.press("Create study")
    expect(visit("[role=alert]")).to_contain_text(re.compile("exists, and differs.*ehco"))
    visit.press("Update that study")
    expect(visit("tbody")).to_contain_text(re.compile("failed.*ehco"))

    visit.press("Edit", "link")
    expect(text).to_have_value(re.compile("ehco loss=1"))
    mended = text.input_value().replace("ehco", "echo")
    text.fill(mended.replace("budget:", "budgett:"))
    visit.press("Save")
    expect(visit("[role=alert]")).to_contain_text(re.compile(r"line \d+.*budgett"))
    assert text.evaluate("t => t.value.slice(t.selectionStart, t.selectionEnd)").startswith("budgett:")
    text.fill(mended)
    page.reload()
    expect(text).to_have_value(mended)
    visit.press("Save")
    expect(visit("#toasts")).to_contain_text('"ehco loss=1" -> "echo loss=1"\nfailed trials queued again: 1')
    expect(state_of(visit)).to_have_text("succeeded")

    visit.press("Delete…")
    visit.press("Delete study")
    expect(visit("main")).to_contain_text("No studies yet")
    assert client.list_studies() == []
    visit.check()


def test_an_edit_changes_only_what_was_edited_and_undoes_nobodys_change_unseen(client, page, tmp_path):
    values = [1.0, 2**62 + 1, "0.5", "no", "é"]
    project = rig.write_files(tmp_path / "project", {"train.sh": "echo loss=1"})
    spec = rig.managed("sh train.sh", 5, parameters={"x": {"type": "categorical", "values": values}})
    study = client.apply_study(rig.write_study(project, spec), pause=True).study
    (project / "train.sh").write_text("echo loss=2")
    before = study.status().spec
    visit = signed_in(page, client, "#/studies/s/edit")
    visit.may_fail, text = "409", visit("textarea")
    text.fill(text.input_value().replace("max_trials: 5", "max_trials: 7"))
    study.update(description="theirs")
    visit.press("Save")
    expect(page.get_by_label("Their changes")).to_have_text("+ description: theirs")
    assert study.spec["budget"]["max_trials"] == 5
    text.fill(f"{text.input_value()}description: theirs\n")
    visit.press("Save")
    expect(visit(".toast")).to_have_text("budget.max_trials: 5 -> 7")
    before.budget.max_trials, before.description = 7, "theirs"
    assert study.status().spec == before
    visit.check()


def test_the_budget_saves_after_someone_else_has_changed_the_study(client, page):
    study = client.create_study(rig.spec(budget={"max_trials": 5, "max_cost": 10, "cost_metric": "usd"}))
    visit = signed_in(page, client, "#/studies/s")
    visit.press("Budget…")
    page.get_by_label("Most trials").fill("9")
    study.update(budget={"patience": 4})
    visit.press("Save")
    expect(visit(".toast, dialog [role=alert]:visible")).to_have_text("budget.max_trials: 5 -> 9")
    assert study.spec["budget"]["patience"] == 4

    visit.press("Budget…")
    page.get_by_label("Most cost, in usd").fill("20")
    study.update(budget={"max_cost": 1500, "cost_metric": "yen"})
    expect(visit("main")).to_contain_text("1500 yen")
    visit.press("Save")
    expect(visit("dialog [role=alert]")).to_contain_text("unit of cost to yen")
    page.get_by_label("Most cost, in yen").fill("3000")
    visit.press("Save")
    expect(visit("main")).to_contain_text("3000 yen")
    visit.check()


def test_resume_runs_the_trials_that_stop_cut_short(start_manager, connect, page, tmp_path):
    client = connect(start_manager())
    study = client.create_study(rig.managed(rig.gated(tmp_path), 2, budget={"parallel": 2}))
    visit = signed_in(page, client, "#/studies/s/trials")
    rig.until(lambda: [trial.metrics for trial in study.list_trials()] == [{"loss": 2}] * 2)
    visit.press("Stop…")
    visit.press("Stop study")
    expect(state_of(visit)).to_have_text("stopped")
    expect(visit("dialog")).to_have_count(0)
    visit.press("Resume")
    expect(state_of(visit)).not_to_have_text("stopped")
    assert study.state == "active"
    rig.until(lambda: rig.starts(tmp_path) == [1, 1, 2, 2])
    rig.open_gate(tmp_path)
    expect(state_of(visit)).to_have_text("succeeded")
    assert [(trial.state, trial.metrics) for trial in study.list_trials()] == [("succeeded", {"loss": 1})] * 2
    visit.check()


def test_a_retry_says_what_its_trials_wait_for(client, page):
    studies = {name: client.create_study(rig.spec(name=name)) for name in ("stopped", "narrowed", "clients")}
    studies["failed"] = client.create_study(rig.spec(name="failed", budget={"max_failed": 1}))
    for study in studies.values():
        for x in 0.8, 0.9:
            study.add_trial({"x": x}, state="failed")
    studies["stopped"].stop()
    studies["narrowed"].update(parameters={"x": {"type": "float", "min": 0, "max": 0.5}})
    visit = signed_in(page, client)
    for route, button, said in [
        ("stopped", "Retry failed", "2 trials will not run again until the study is resumed."),
        ("narrowed", "Retry failed", "Nothing runs again: no failed trial lies within the search space."),
        ("clients", "Retry failed", "2 trials will not run again until a client asks for a trial."),
        ("failed/trials/1", "Retry", "1 trial will not run again until max_failed is raised."),
    ]:
        visit.go(f"#/studies/{route}")
        expect(visit("h1")).to_contain_text(route.partition("/")[0])
        visit.press(button)
        expect(visit(".toast")).to_have_text(said)
        visit(".toast").click()
    visit.check()


def test_the_csv_opens_in_excel_with_its_accents_and_reads_back(client, page, tmp_path):
    study = client.create_study(rig.spec(parameters={"x": {"type": "categorical", "values": ["crème", "日本"]}}))
    study.add_trial({"x": "crème"}, {"loss": 1})
    signed_in(page, client, "#/studies/s")
    with page.expect_download() as started:
        page.get_by_role("button", name="Download CSV").click()
    started.value.save_as(file := tmp_path / "s.csv")
    printed = rig.cli("trials", "s", "--format=csv", "--address", client.address).stdout
    assert printed.startswith("number,")
    assert "crème" in printed
    assert file.read_bytes() == printed.encode("utf-8-sig")
    assert study.complete_from(file).changes == []
