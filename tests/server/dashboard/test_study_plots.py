"""A study's plots, and a trial's curves and log."""

import itertools
import re
import sys
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests import rig
from tests.server.dashboard.shared_manager import open_study, shared_client, shared_visit  # noqa: F401

# ruff: noqa: F811

PHONE = {"viewport": {"width": 390, "height": 700}, "has_touch": True, "is_mobile": True}
TRAINER = """
import sys
from tqdm import tqdm

for step in tqdm(range(1, 5), desc="Training", mininterval=0):
    tqdm.write(str({"loss": 1 / step, "grad_norm": 2.5, "epoch": step / 4}))
print({"eval_loss": 0.3, "eval_runtime": 0.5, "epoch": 1.0})
for step in tqdm(range(4), desc="Saving", mininterval=0, ascii=True):
    if step == 2:
        break
"""


@pytest.fixture(scope="module")
def trainer(shared_client, tmp_path_factory):
    folder = rig.write_files(tmp_path_factory.mktemp("trainer"), {"train.py": TRAINER})
    objective = {"metric": "eval_loss", "goal": "minimize"}
    spec = rig.managed([sys.executable, "train.py"], 2, {"parallel": 2}, name="trainer", objective=objective)
    return shared_client.apply_study(rig.write_study(folder, spec)).study.wait()


@pytest.fixture(scope="module")
def graded(shared_client):
    """The higher x, the better the loss and the accuracy. Trial 9 is best in both, but breaks the constraint."""
    study = shared_client.create_study(rig.spec(name="graded", constraints=[{"metric": "size", "max": 5}]))
    for n, accuracy in enumerate([0.1, 0.5, 0.51, 0.52, 0.53, 0.54, 0.55, 0.98, 0.99], 1):
        study.add_trial({"x": n / 10}, {"loss": 1.5 ** (9 - n), "accuracy": accuracy, "size": 9 if n == 9 else 1})


def plot_of(visit, title):
    return visit.panel(title).locator(".figure-box")


def centre(locator):
    box = rig.until(locator.bounding_box)
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def zoom(visit, title, left, top, right, bottom):
    """Between these shares of the plot's area."""
    box = plot_of(visit, title).locator(".nsewdrag").bounding_box()
    visit.page.mouse.move(box["x"] + left * box["width"], box["y"] + top * box["height"])
    visit.page.mouse.down()
    visit.page.mouse.move(box["x"] + right * box["width"], box["y"] + bottom * box["height"], steps=3)
    visit.page.mouse.up()
    rig.until(lambda: is_zoomed(visit, title))


def is_zoomed(visit, title):
    return not plot_of(visit, title).evaluate("plot => plot.layout.yaxis.autorange")


def let_timers_pass(page):
    """A page's timers go off in order, so one that a click has set for a trial comes before this."""
    page.evaluate("new Promise(wake => setTimeout(wake, 600))")


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles"])
def test_the_timeline_shows_local_time(trainer, shared_visit, open_study, zone, request):
    session = shared_visit.page.context.new_cdp_session(shared_visit.page)
    session.send("Emulation.setTimezoneOverride", {"timezoneId": zone})
    request.addfinalizer(lambda: session.send("Emulation.setTimezoneOverride", {"timezoneId": ""}))
    visit = open_study("trainer/timeline")
    tick = visit.panel("Timeline").locator(".xtick").first
    expect(tick).to_be_visible()
    start = trainer.get_trial(1).start_time.astimezone(ZoneInfo(zone))
    near = [start + timedelta(minutes=minutes) for minutes in range(-5, 6)]
    assert any(re.match(f"{time:%H:%M}.*{time:%b} {time.day}, {time:%Y}", tick.text_content()) for time in near)


def test_a_short_trial_shows_on_the_timeline(shared_client, open_study, request):
    study = shared_client.create_study(rig.spec(name="brief"))
    study.suggest(lease=None)
    study.suggest(lease=None).fail("at once")
    visit = open_study("brief/trials")
    visit.numbers(2, 1)
    # A day later, the first trial still runs.
    visit.page.evaluate("() => { const now = (Date.trueNow = Date.now); Date.now = () => now() + 864e5 }")
    request.addfinalizer(lambda: visit.page.evaluate("() => { Date.now = Date.trueNow }"))
    visit.press("Timeline", "link")
    expect(visit.panel("Timeline").locator(".bars .point")).to_have_count(2)
    reds = """plot => [...plot.querySelectorAll("path")].map(path => getComputedStyle(path))
        .filter(style => style.stroke === "rgb(224, 83, 93)").map(style => parseFloat(style.strokeWidth))"""
    assert plot_of(visit, "Timeline").evaluate(reds) == [3]


def test_good_trials_stand_out_whichever_metric_is_picked(graded, open_study):
    visit = open_study("graded")
    visit.page.get_by_label("Metric", exact=True).select_option("accuracy")
    expect(visit(".parallel .name").last).to_contain_text("accuracy")
    ink = """plot => {
        const [x, top, bottom] = ["x1", "y1", "y2"].map(name => plot.querySelector("g > line")[name].baseVal.value);
        const context = plot.querySelector("canvas").getContext("2d");
        const column = context.getImageData(x + 1, 0, 7, bottom).data.filter((_, index) => index % 4 === 3);
        return [1, 2, 3, 4, 5, 6, 7, 8, 9].map(n => Math.round(bottom - n / 10 * (bottom - top)))
            .map(y => column.slice(7 * (y - 6), 7 * (y + 6)).reduce((sum, alpha) => sum + alpha, 0));
    }"""
    *within, violating = visit(".parallel").evaluate(ink)
    assert within[2:] == sorted(set(within[2:]))
    assert 0 < violating < min(within)
    assert max(within[:2]) < within[3]

    # The far end of a metric is an outlier only if its trial is a poor one.
    visit.page.get_by_label("Hide outliers").check()
    expect(visit.panel("Best so far")).to_contain_text("outliers left out")
    line, *dots = plot_of(visit, "Best so far").evaluate("plot => plot.data")
    assert sorted(number for trace in dots for number in trace.get("customdata", [])) == [2, 3, 4, 5, 6, 7, 8]
    assert line["y"][-2:] == [0.98, 0.98]


def test_a_one_epoch_trainer_study_has_learning_curves(trainer, graded, open_study):
    visit = open_study("trainer")
    curves = visit.panel("Learning curves")
    expect(curves.locator(".js-line")).to_have_count(2)
    expect(curves.locator(".ytitle")).to_have_text("loss")
    assert plot_of(visit, "Learning curves").evaluate("plot => plot.data[0].x") == [0.25, 0.5, 0.75, 1]
    visit.page.get_by_label("Metric", exact=True).select_option("grad_norm")
    expect(curves.locator(".ytitle")).to_have_text("grad_norm")
    visit.go("#/studies/graded")
    expect(visit.panel("Best so far").locator(".scatterlayer .point")).to_have_count(9)
    expect(curves).to_have_count(0)


def test_a_swipe_over_a_plot_scrolls_the_page(graded, open_study):
    visit = open_study("graded", **PHONE)
    page = visit.page
    session = page.context.new_cdp_session(page)

    def swipe(locator, by):
        """Returns how far the page has scrolled."""
        locator.evaluate("element => element.scrollIntoView({block: 'center'})")
        before, (x, y) = page.evaluate("scrollY"), centre(locator)
        for kind, share in ("touchStart", 0), *(("touchMove", step / 5) for step in (1, 2, 3, 4, 5, 5, 5)):
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y + share * by}]})
            page.evaluate("new Promise(requestAnimationFrame)")
        scrolled = before - page.evaluate("scrollY")
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        let_timers_pass(page)
        return scrolled

    visit.panel("Best so far").scroll_into_view_if_needed()
    dot = visit.panel("Best so far").locator(".scatterlayer .point").nth(4)
    assert swipe(dot, 100) > 50
    assert not is_zoomed(visit, "Best so far")
    visit.panel("Parallel coordinates").scroll_into_view_if_needed()
    grip = visit(".parallel .grip").first
    for part in grip, visit(".parallel svg"):
        assert swipe(part, 100) > 50
    expect(visit("h1")).to_have_text("graded")
    expect(visit(".chip.brush")).to_have_count(0)

    grip.tap()
    assert swipe(grip, 60) == 0
    expect(visit(".chip.brush")).to_contain_text("x: ")
    dot.tap(force=True)
    expect(visit("h1")).to_contain_text("graded / Trial")


def test_a_double_click_zooms_out_and_opens_no_trial(graded, open_study):
    visit = open_study("graded")
    dots = visit.panel("Best so far").locator(".scatterlayer .point")
    expect(dots).to_have_count(9)
    zoom(visit, "Best so far", 0.1, 0.2, 0.6, 0.95)
    dot = dots.nth(3)

    def points_at_a_trial():
        x, y = centre(dot)
        visit.page.mouse.move(x + 3, y)
        visit.page.mouse.move(x, y)
        return visit("#tooltip").is_visible()

    rig.until(points_at_a_trial)
    visit.page.mouse.dblclick(*centre(dot))
    let_timers_pass(visit.page)
    assert visit("h1").text_content() == "graded"
    rig.until(lambda: not is_zoomed(visit, "Best so far"))

    x, y = centre(visit(".parallel .grip").first)
    visit.page.mouse.dblclick(x + 16, y)
    let_timers_pass(visit.page)
    assert visit("h1").text_content() == "graded"
    visit.page.mouse.click(x + 16, y)
    expect(visit("h1")).to_have_text("graded / Trial 5")


def boxes(locator):
    return locator.evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")


def overlap(first, second):
    sides = ("left", "right"), ("top", "bottom")
    return all(first[low] < second[high] and second[low] < first[high] for low, high in sides)


def test_categories_are_told_apart_and_numbers_sort_as_numbers(shared_client, open_study):
    long = "organisation/a-very-long-name-{}-with-a-very-long-ending"
    models = ["bert-base-uncased", "bert-base-cased", long.format("small"), long.format("large")]
    kinds = [f"kind {letter}" for letter in "abcdefghijklmn"]
    values = {"model": models, "decay": [0.1, 1e-5, 0.25], "kind": kinds}
    parameters = {name: {"type": "categorical", "values": each} for name, each in values.items()}
    study = shared_client.create_study(rig.spec(name="categories", parameters=parameters))
    for model, decay in zip(models, [0.1, 1e-5, 0.25, 0.25], strict=True):
        study.add_trial({"model": model, "decay": decay, "kind": kinds[0]}, 1)

    def are_told_apart(labels_of):
        expect(labels_of("model")).to_have_text([*models[:2], re.compile("small"), re.compile("large")])
        expect(labels_of("decay")).to_have_text(["1e-5", "0.1", "0.25"])
        expect(labels_of("kind")).to_have_text(kinds)

    visit = open_study("categories")
    are_told_apart(lambda name: visit(f".parallel g:has(title:text-is('{name}')) .tick"))
    assert not any(itertools.starmap(overlap, itertools.combinations(boxes(visit(".parallel text")), 2)))
    visit.press("Slices", "link")
    are_told_apart(lambda name: visit.panel(name).locator(".xtick text"))
    (plot,) = boxes(plot_of(visit, "model"))
    for label in boxes(visit.panel("model").locator(".xtick text")):
        assert plot["left"] <= label["left"]
        assert label["bottom"] <= plot["bottom"]
    visit.press("decay")
    visit.numbers(2, 1, 3, 4)
    expect(visit("tbody tr")).to_contain_text([*models[1::-1], "small", "large"])
    study.update(parameters=parameters | {"added": {"type": "categorical", "values": [2, 10], "default": 2}})
    expect(visit.panel("added").locator(".xtick text")).to_have_text(["2", "10"])


def test_the_labels_of_a_log_axis_do_not_overprint(shared_client, open_study):
    study = shared_client.create_study(rig.spec(name="decades"))
    for loss in 1, 30, 1e4:
        study.add_trial({"x": 0.5}, loss)
    visit = open_study("decades")
    plot = plot_of(visit, "Best so far")

    def are_apart():
        labels = boxes(plot.locator(".ytick text"))
        return len(labels) > 2 and not any(itertools.starmap(overlap, itertools.pairwise(labels)))

    expect(plot.locator(".point")).to_have_count(3)
    assert plot.evaluate("plot => plot.layout.yaxis.type") == "log"
    rig.until(are_apart)
    zoom(visit, "Best so far", 0.1, 0.3, 0.9, 0.7)
    rig.until(are_apart)


def test_the_front_can_be_listed_and_hollow_dots_have_a_legend(shared_client, open_study):
    objectives = [{"metric": metric, "goal": "minimize"} for metric in ("loss", "time", "energy")]
    spec = rig.spec(name="front", objectives=objectives, constraints=[{"metric": "size", "max": 5}])
    del spec["objective"]
    study = shared_client.create_study(spec)
    for loss, time, size in (1, 9, 1), (6, 6, 1), (5, 5, 1), (0, 0, 9):
        study.add_trial({"x": 0.5}, {"loss": loss, "time": time, "energy": 1, "size": size})
    visit = open_study("front")
    legend = visit.panel("Pareto front").locator(".legend .traces")
    expect(legend).to_have_text(["on the front", "outside the constraints"])
    expect(legend.last.locator(".scatterpts")).to_have_css("fill", "none")
    visit.press("1 outside the constraints")
    visit.numbers(4)
    visit.press("1 outside the constraints")
    visit.press("2 on the front")
    visit.numbers(3, 1)
    visit.page.get_by_label("Against").select_option("energy")
    visit.press("3", "link")
    expect(visit("h1")).to_have_text("front / Trial 3")
    visit.page.go_back()
    visit.numbers(3, 1)
    expect(visit.panel("Pareto front").locator(".xtitle")).to_have_text("energy")


def test_a_tqdm_bar_is_one_line(trainer, open_study):
    visit = open_study("trainer/trials/1")
    bars = visit(".log > div").filter(has_text="%|")
    expect(bars).to_have_text([re.compile(r"Training: 100%\|.*\| 4/4 \["), re.compile(r"Saving:  50%\|.*\| 2/4 \[")])
    assert max(map(len, trainer.get_trial(1).logs().replace("\r", "\n").split("\n"))) > 200
    for width in 390, 1300:
        visit.page.set_viewport_size({"width": width, "height": 700})
        assert [box["height"] < 25 for box in boxes(bars)] == [True, True]
    assert visit(".log").evaluate("log => log.scrollWidth === log.clientWidth")
    track, done = boxes(bars.last.locator("span"))
    assert done["width"] / track["width"] == pytest.approx(0.5, abs=0.01)


def test_a_flat_curve_is_drawn_as_it_comes(shared_client, open_study):
    trial = shared_client.create_study(rig.spec(name="flat")).suggest(lease=None)
    trial.report({"loss": 2, "rate": 1, "weights": 7}, step=1)
    trial.report({"loss": 1}, step=2)
    visit = open_study("flat/trials/1")
    expect(visit.panel("loss").locator(".point")).to_have_count(2)
    expect(visit(".panel:visible")).to_have_count(1)
    trial.report({"rate": 1}, step=3)
    expect(visit.panel("rate").locator(".point")).to_have_count(2)
    expect(visit(".panel:visible")).to_have_count(2)
    visit.panel("rate").get_by_label("Log scale").check()
    visit.press("flat", "link")
    expect(visit("h1")).to_have_text("flat")
    visit.page.go_back()
    expect(visit.panel("rate").get_by_label("Log scale")).to_be_checked()


def test_plots_come_once_plotly_can_be_loaded(graded, open_study):
    visit = open_study("graded/trials", fresh=True)
    visit.may_fail = "ERR_"
    visit.page.route("**/plotly.min.js", lambda route: route.abort(), times=2)
    visit.press("Slices", "link")
    expect(visit.panel("x").locator(".point")).to_have_count(9)
