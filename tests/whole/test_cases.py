"""Small studies whose programs print as real ones do, each run whole."""

import pytest

from tests.rig import ROOT, cli, cli_json, on_sqlite

pytestmark = pytest.mark.usefixtures("migrated_home")

CASES = ROOT / "tests" / "cases"
CURVES = {
    "bar-frames-as-points": [(1, 0.4)],
    "fraction-after-train-bar": [(1, 91.2)],
    "step-restarts-each-epoch": [(100, 0.71), (200, 0.88), (300, 0.64)],
    "thousands-after-plain": [(1, 640), (2, 2290), (3, 2310)],
    "unread-boxed-row": [(1, 41.5)],
    "unread-currency": [(1, 18450.25)],
    "unread-duration": [(1, 135)],
    "unread-fraction": [(1, 91)],
    "unread-header-table": [(0, 0.66), (1, 0.47)],
    "unread-phrase": [(1, 3.25)],
    "unread-sentence": [(1, 77.5)],
    "unread-spaced": [(300, 2.41)],
    "unread-two-columns": [(1, 0.64)],
    "value-before-training": [(0, 0.5), (1, 0.7)],
    "value-then-average": [(1, 72.4)],
}


def run(client, case):
    return client.apply_study(str(CASES / case / "study.yaml")).study.wait()


@on_sqlite
@pytest.mark.parametrize(("case", "points"), CURVES.items())
def test_a_log_gives_its_curve_and_its_result(client, case, points):
    study = run(client, case)
    [metric], trial = study.status().objectives, study.best_trial()
    assert [(point.step, point.value) for point in trial.metric_log(metric)] == points
    assert trial.metrics[metric] == (0.88 if case == "step-restarts-each-epoch" else points[-1][1])


@pytest.mark.parametrize(
    ("case", "number", "state", "value", "message"),
    [
        ("spaced-unit", 1, "succeeded", 870_000, ""),
        ("stale-bar-stops-best", 4, "succeeded", 0.15, ""),
        ("folds-stop-best", 4, "succeeded", 42, "`loss` is the mean of 2 folds"),
        ("timeout-keeps-result", 1, "stopped", 0.1, "timed out after 2s, and counts by its value so far"),
    ],
)
@on_sqlite
def test_the_trial_that_leads_wins(client, case, number, state, value, message):
    study = run(client, case)
    [metric], best = study.status().objectives, study.best_trial()
    assert (best.number, best.state, best.metrics[metric], best.message) == (number, state, value, message)
    assert study.state == "succeeded"


def test_run_shows_once_which_line_a_result_came_from():
    said = cli("run", CASES / "spaced-unit" / "study.yaml").stdout
    assert [line for line in said.splitlines() if "was read from" in line] == [
        "  trial 1's Total params was read from the line: Total params: 870 K"
    ]


def test_validate_shows_each_point_of_a_saved_log_with_its_line():
    arguments = ("validate", CASES / "value-before-training" / "study.yaml", "--log")
    log = CASES / "value-before-training" / "out.txt"
    assert cli(*arguments, log).stdout.splitlines()[1:] == [
        "val_acc  0     0.5    epoch=0 val_acc=0.5",
        "val_acc  1     0.7    epoch=1 val_acc=0.7",
        "result: val_acc=0.7",
    ]
    assert cli_json(*arguments, log)["points"][1] == {
        "metric": "val_acc",
        "step": 1,
        "value": 0.7,
        "line": "epoch=1 val_acc=0.7",
    }
    assert "would have no result: cannot read `val_acc`" in cli(*arguments, "-", input="val_acc=0,7", code=1).stderr
