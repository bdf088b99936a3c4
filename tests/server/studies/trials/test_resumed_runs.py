from pathlib import Path

import pytest

from tests.rig import on_sqlite
from tunery_server.studies import lost_runs
from tunery_server.studies.run_state_machine import EndReason

BEST = {"metric": "loss", "goal": "minimize", "use": "best"}
LOGS = Path(__file__).parents[2] / "collectors" / "logs"


def log(first, *values):
    return "".join(f"epoch {step} loss={value}\n" for step, value in enumerate(values, first))


def curve(trial, metric=""):
    found = trial.curve(metric)
    return list(zip(found.steps, found.values, strict=True))


def test_a_resumed_run_replaces_the_steps_that_it_repeats_and_each_run_keeps_its_own_points(jobs):
    study = jobs(objective=BEST)
    study.lose(log(1, 9, 4, 7, 1, 6), log(4, 5, 6))
    trial = study.finish(log(6, 8))
    assert (trial.metrics, curve(trial)) == ({"loss": 4}, [(1, 9), (2, 4), (3, 7), (4, 5), (5, 6), (6, 8)])
    assert [point.run for point in trial.metric_log()] == [1] * 5 + [2] * 2 + [3]
    assert [each.run for each in study.study.curves([1])] == [3]


@on_sqlite
@pytest.mark.parametrize(("line", "best"), [("epoch {} loss={}\n", 4), ("loss={1}\n", 1)])
def test_a_run_that_starts_over_has_a_curve_of_its_own_and_a_best_if_its_steps_prove_it(jobs, line, best):
    study = jobs(objective=BEST)
    first, second = ("".join(line.format(*each) for each in enumerate(run, 1)) for run in ([9, 5, 1, 2], [8, 6, 4]))
    study.lose(first)
    trial = study.finish(second)
    assert (trial.metrics, curve(trial)) == ({"loss": best}, [(1, 8), (2, 6), (3, 4)])
    assert [each.run for each in study.study.curves([1])] == [1, 2]


@on_sqlite
@pytest.mark.parametrize(
    ("printed", "last", "best"),
    [("", 3, 2), ("lr=0.1\nResuming from epoch 3\n", 3, 2), ("loss=2.5\n", 2.5, 2), ("loss=1\n", 1, 1)],
)
def test_a_run_that_finds_its_training_done_gives_the_result_of_the_curve(jobs, printed, last, best):
    for use, expected in ("last", last), ("best", best):
        study = jobs(name=use, objective=BEST | {"use": use})
        study.lose(log(1, 9, 2, 3))
        trial = study.finish(printed)
        assert (trial.state, trial.metrics["loss"], len(curve(trial))) == ("succeeded", expected, 3)


@on_sqlite
@pytest.mark.parametrize(("then", "result"), [("", 3), ("final loss=2.5\n", 2.5)])
def test_its_check_before_the_training_is_not_that_result(jobs, then, result):
    study = jobs()
    study.lose(log(0, 10, 9, 2, 3))
    assert study.finish(log(0, 11) + then).metrics == {"loss": result}


@on_sqlite
def test_such_a_result_says_where_it_is_from_and_is_none_if_the_run_has_crashed(jobs):
    study = jobs()
    for trial in 1, 2:
        study.lose(log(1, 9, 2, 3), trial=trial)
    assert study.finish("").message == "`loss` is from an earlier run, since the last reported none"
    crashed = study.finish("Epoch 4\nEOFError: Ran out of input\n", trial=2)
    assert (crashed.state, crashed.message) == (
        "failed",
        "exited 0 but reported no `loss` in this run: EOFError: Ran out of input",
    )


@on_sqlite
@pytest.mark.parametrize(
    ("first", "second"),
    [("loss=5\nloss=1\nloss=3\nloss=4\n", "loss=5\nloss=6\n"), (log(1, 5, 1, *[3] * 40), log(3, 2, 3))],
    ids=["it overfits and prints no step", "its checkpoint is the early best"],
)
def test_the_best_is_kept_by_a_resumed_run_that_looks_like_a_new_start(jobs, first, second):
    study = jobs(objective=BEST)
    study.lose(first)
    assert study.finish(second).metrics == {"loss": 1}


@on_sqlite
def test_a_retry_does_not_inherit_the_value_of_the_run_that_failed(jobs):
    study = jobs(objective=BEST)
    study.run("loss=0\n", EndReason.FAILED, 1, 1)
    study.study.retry(1)
    assert study.finish("loss=5\n").metrics == {"loss": 5}


@on_sqlite
def test_the_first_steps_after_an_upgrade_are_not_taken_for_the_start_of_the_curve(jobs):
    study = jobs(objective=BEST)
    trial = study.study.suggest()
    trial.report({"loss": 1}, step=1)
    with study.repository.transaction(study.study.name) as transaction:
        transaction.trial(1).resumption = {}
    for step in 2, 3:
        trial.report({"loss": step}, step=step)
    with study.repository.transaction(study.study.name) as transaction:
        lost_runs.lose_run(transaction, transaction.trial(1), "lost")
    assert study.finish(log(2, 2, 3, 4)).metrics == {"loss": 1}


def inner(epochs):
    return "".join(
        f"Epoch [{epoch}/4], Step [{step}/200] loss={100 - 10 * epoch - step / 100}\n"
        + f"Epoch {epoch} acc={epoch / 10}\n" * (step == 200)
        for epoch in epochs
        for step in (100, 200)
    )


def spanning(epochs):
    return "".join(
        f"epoch {epoch} step {200 * epoch - step} loss={100 - 10 * epoch + step / 100}\n"
        for epoch in epochs
        for step in (100, 0)
    )


PROGRAMS = {
    "no step": lambda parts: "".join(f"lr=0.1 loss={100 / (2 * part + half)}\n" for part in parts for half in (0, 1)),
    "a setting first": lambda parts: "epoch: 100\nlr: 0.1\n" + "".join(log(part, 9 - part) for part in parts),
    "a check first": lambda parts: log(0, 10) + "".join(log(part, 9 - part) for part in parts),
    "steps within epochs": inner,
    "steps across epochs": spanning,
    "folds": lambda parts: "".join(f"Fold {part}/4\n" + log(1, 9, part) for part in parts),
    "one value a fold": lambda parts: "".join(f"fold={part} loss={part}\n" for part in parts),
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_the_curve_is_that_of_a_run_that_was_never_cut_off(jobs, program):
    study = jobs()
    study.lose(program([1, 2]), program([3]))
    resumed, whole = study.finish(program([4])), study.finish(program([1, 2, 3, 4]), trial=2)
    assert (resumed.metrics, resumed.message) == (whole.metrics, whole.message)
    for metric in whole.metrics.keys() - {"lr"}:
        assert curve(resumed, metric) == curve(whole, metric)


@on_sqlite
@pytest.mark.parametrize(
    ("name", "metric", "first", "third"),
    [
        ("keras", "val_loss", "Epoch 1/6", "Epoch 3/6"),
        ("lightning-tqdm", "val_loss", "\rEpoch 0:", "\rEpoch 2:"),
        ("trainer", "eval_loss", "\r  4%", "\r 40%"),
    ],
)
def test_so_it_is_for_real_libraries(jobs, name, metric, first, third):
    text = (LOGS / f"{name}.log").read_bytes().decode()
    start, cut = text.index(first), text.index(third)
    study = jobs(objective={"metric": metric, "goal": "minimize"})
    study.lose(text[:cut])
    assert curve(study.finish(text[:start] + text[cut:])) == curve(study.finish(text, trial=2))


RULES = {
    "median": {"name": "median", "settings": {"min_trials": 1, "min_reports": 5}},
    "asha": {"name": "asha", "settings": {"min_trials": 1, "min_reports": 5}},
    "patience": {"name": "patience", "settings": {"reports": 4}},
    "threshold": {"name": "threshold", "settings": {"max": 45, "min_reports": 5}},
    "auto": {"name": "auto"},
}


@on_sqlite
@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_each_rule_decides_as_if_no_job_had_been_lost(jobs, rule):
    good, poor = [50 - 2 * step for step in range(20)], [50, 48, 50, 50, *[60] * 16]
    decisions = []
    for size in 20, 3:
        study = jobs(name=f"in-{size}", early_stopping=rule)
        for number, values in enumerate((good, poor), 1):
            for first in range(0, 20, size):
                reason = EndReason.LOST if first + size < 20 else EndReason.EXITED_WELL
                trial = study.run(log(first + 1, *values[first : first + size]), reason, 3600, number)
                if trial.state != "pending":
                    break
        decisions.append((trial.state, trial.message))
    assert decisions[0] == decisions[1]
    assert trial.state == "stopped"


def test_a_trial_that_waits_for_its_next_job_is_a_peer(jobs):
    study = jobs(early_stopping={"name": "median", "settings": {"min_trials": 1, "min_reports": 2}})
    study.lose(log(1, 3, 2), log(3, 1, 1))
    assert study.finish(log(1, 9, 8, 7), trial=2).message.startswith("stopped early at step 2")


@on_sqlite
def test_steps_that_were_passed_are_not_judged_again_against_later_peers(jobs):
    study = jobs(early_stopping={"name": "median", "settings": {"min_trials": 1, "min_reports": 1}})
    study.lose(log(1, 9, 8, 7, 6))
    study.finish(log(1, 5, 5, 5, 5, 5), trial=2)
    assert study.finish(log(1, 9, 8, 7, 6, 4)).state == "succeeded"


@on_sqlite
def test_a_retried_trial_carries_its_curve_on(jobs):
    study = jobs()
    study.run(log(1, 9, 8), EndReason.FAILED, 1, 1)
    study.study.retry(1)
    assert curve(study.finish(log(3, 7))) == [(1, 9), (2, 8), (3, 7)]


@on_sqlite
def test_the_cost_that_runs_report_adds_up(jobs):
    study = jobs(budget={"cost_metric": "dollars"})
    study.lose("epoch 1 loss=9 dollars=1\nepoch 2 loss=8 dollars=2\n", "epoch 3 loss=7 dollars=1\n")
    trial = study.finish("")
    assert (trial.cost, "cost" in trial.message) == (3, False)
