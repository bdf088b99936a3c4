"""From a job's output to its points and its stop, through a real database. The job is only a row."""

import itertools
import math

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.rig import managed, on_sqlite, spec
from tunery_server.collectors import Cursor, ReaderState
from tunery_server.store.records import Holder
from tunery_server.studies.repository import Repository
from tunery_server.studies.run_state_machine import EndReason, Outcome
from tunery_server.studies.trials import runs

NAMES = (f"s{number}" for number in itertools.count())


@pytest.fixture
def feed(manager, client):
    """Makes a study, and a trial for each log. A log is text, or the pieces that successive polls brought."""
    repository = Repository(manager.database)

    def run(study, polls):
        with repository.transaction(study.name) as transaction:
            trial = transaction.add_trial({"x": transaction.study.total / 100}, "")
            record, reader = (
                runs.start(transaction, trial, worker="", host="", outputs=None),
                transaction.definition._reader,
            )
            runs.observe(transaction, record, running=True, message="", started=None)
        cursor = Cursor()
        for index, data in enumerate(polls, 1):
            found = reader.read("job", cursor, data, final=index == len(polls), is_whole=True)
            with repository.transaction(study.name) as transaction:
                record = transaction.run(trial.number, 1)
                record.reader_state = cursor.state.dump()
                runs.add_reports(transaction, record, found.reports)
                if index == len(polls):
                    runs.end(transaction, record, Outcome(EndReason.EXITED_WELL))
                    runs.close(transaction, record)
                    assert transaction.trial(trial.number).holder == Holder.NOBODY
                cursor.state = ReaderState.load(record.reader_state)
        return study.get_trial(trial.number)

    def feed(*logs, **sections):
        study = client.create_study(spec(name=next(NAMES), **sections))
        trials = [run(study, [log.encode()] if isinstance(log, str) else log) for log in logs]
        return study, trials

    return feed


def log(template, values, **more):
    return "".join(template.format(epoch=epoch, loss=loss, **more) + "\n" for epoch, loss in enumerate(values, 1))


def outcome(trial):
    return trial.state, trial.message, trial.metrics, [(p.metric, p.step, p.value) for p in trial.metric_log()]


def test_a_report_past_a_bound_stops_the_trial_though_later_ones_came_with_it(feed):
    rule = {"name": "threshold", "settings": {"max": 10}}
    for template in ("loss={loss}", "step={epoch} loss={loss}", "epoch 1 batch {epoch}/3 loss={loss}"):
        _, [trial] = feed(log(template, [1, 1000, 1]), early_stopping=rule)
        assert (trial.state, trial.metrics["loss"]) == ("stopped", 1000), template


def test_asha_judges_at_its_rung_and_not_at_the_end_of_a_batch(feed):
    peer = log("epoch={epoch} loss={loss}", [5, 4, 3, 2, 1])
    _, trials = feed(
        peer, peer, peer.replace("loss=3", "loss=9"), peer.replace("loss=1", "loss=9"), early_stopping="asha"
    )
    assert [(trial.state, trial.step) for trial in trials[2:]] == [("stopped", 3), ("succeeded", 5)]


def test_a_callers_batch_is_judged_report_by_report_too(client):
    trial = client.create_study(spec(early_stopping={"name": "threshold", "settings": {"max": 10}})).suggest()
    assert trial.report_many({1: 1, 2: 1000, 3: 1})
    assert trial.message.startswith("stopped early at step 2:")


def batches(losses, count):
    steps = range(1, count + 1)
    return "".join(
        "".join(f"Epoch [{epoch}/4], Step [{step}/{count}], train: 1\n" for step in steps) + f"loss: {loss}\n"
        for epoch, loss in enumerate(losses, 1)
    )


def folds(gain, lengths, label):
    return "".join(
        label.format(fold)
        + log("epoch={epoch} loss={loss}", [20 * fold + 50 - 3 * epoch - gain for epoch in range(length)])
        for fold, length in enumerate(lengths)
    )


def repeated(gain, template):
    return "".join(template.format(epoch=epoch, loss=9 - 2 * epoch - gain) for epoch in (1, 2, 3, 4))


PROGRAMS = {
    "more steps an epoch": (batches([8, 6, 4, 2], 2), lambda gain: batches([loss - gain for loss in (8, 6, 4, 2)], 7)),
    "fewer steps an epoch": (batches([8, 6, 4, 2], 7), lambda gain: batches([loss - gain for loss in (8, 6, 4, 2)], 2)),
    "numbered folds": (folds(0, (6, 6), "Fold {}\n"), lambda gain: folds(gain, (2, 5), "Fold {}\n")),
    "folds with no number": (folds(0, (6, 6), ""), lambda gain: folds(gain, (2, 5), "")),
    **{
        name: (repeated(0, template), lambda gain, template=template: repeated(gain, template))
        for name, template in {
            "batches of an epoch": "Epoch {epoch} [1/2] loss: 99\nEpoch {epoch} [2/2] loss: {loss}\n",
            "twice an epoch": "Epoch {epoch}\nloss: 99\nloss: {loss}\n",
            "running average": "Epoch {epoch}\n[1/2] loss 99.0 (99.0)\n[2/2] loss 1.0 ({loss:.2f})\n",
            "keras": "Epoch {epoch}/4\n1/2 [=>.] - loss: 99\r2/2 [===] - loss: {loss}\n",
        }.items()
    },
    "a check first": (
        "loss=99\n" + repeated(0, "epoch={epoch} loss={loss}\n"),
        lambda gain: "loss=99\n" + repeated(gain, "epoch={epoch} loss={loss}\n"),
    ),
}


@pytest.mark.parametrize("rule", ["median", "asha"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_a_trial_is_compared_with_the_same_place_in_its_peers(feed, program, rule):
    peer, own = PROGRAMS[program]
    _, trials = feed(peer, peer, peer, own(0.5), own(-0.5), early_stopping=rule)
    assert [trial.state for trial in trials] == ["succeeded"] * 4 + ["stopped"]


@pytest.mark.parametrize("rule", ["median", "asha"])
def test_with_one_value_a_fold_a_trial_is_judged_by_its_mean_so_far(feed, rule):
    curves = ([6] * 4, [6] * 4, [6] * 4, [1, 1, 9, 1], [9, 9, 1, 1] if rule == "asha" else [9, 9, 5, 1])
    _, trials = feed(*(log("Fold {epoch} loss: {loss}", each) for each in curves), early_stopping=rule)
    assert [trial.state for trial in trials[3:]] == ["succeeded", "stopped"]


@on_sqlite
def test_the_first_epoch_is_compared_by_how_much_of_it_is_done(feed):
    def epoch(steps, gain):
        return "".join(
            f"Epoch [1/1], Step [{n}/{steps}], loss: {9 - 8 * n / steps - gain}\n" for n in range(1, steps + 1)
        )

    _, trials = feed(*[epoch(4, 0)] * 3, epoch(16, 0.1), early_stopping="median")
    assert trials[3].state == "succeeded"


@on_sqlite
@pytest.mark.parametrize("before", ["baseline loss=50", "step 0: loss 50.0", "Sanity check\nloss=50"])
def test_a_value_from_before_the_training_stops_nothing(feed, before):
    _, [trial] = feed(f"{before}\nstep 1 loss=1\n", early_stopping={"name": "threshold", "settings": {"max": 10}})
    assert (trial.state, trial.metrics["loss"]) == ("succeeded", 1)


@on_sqlite
def test_patience_starts_again_with_each_fold(feed):
    rule = {"name": "patience", "settings": {"reports": 2}}
    _, trials = feed(
        folds(0, (4, 4), "Fold {}\n"),
        folds(0, (4, 1), "Fold {}\n") + "epoch=2 loss=99\nepoch=3 loss=99\n",
        early_stopping=rule,
    )
    assert [(trial.state, trial.step) for trial in trials] == [("succeeded", 8), ("stopped", 7)]


@on_sqlite
def test_a_trial_that_was_stopped_in_an_easy_fold_does_not_win(feed):
    objective = {"metric": "loss", "goal": "minimize", "use": "best"}
    study, trials = feed(
        *(folds(gain, (4, 4), "Fold {}\n") for gain in (0, 0, 0, -1)), objective=objective, early_stopping="median"
    )
    assert trials[3].metrics["loss"] < trials[0].metrics["loss"]
    assert study.best_trial().number == 1


@on_sqlite
def test_a_trial_whose_unit_is_not_the_studys_fails(feed):
    _, trials = feed("loss: 900 MB\n", "loss: 1.2 GB\n", "loss: 800 MB\n")
    assert [trial.state for trial in trials] == ["succeeded", "failed", "succeeded"]
    assert "it printed 1.2 GB, and trial 1 printed 900 MB" in trials[1].message
    _, trials = feed("loss: 0.5\n", "loss: 0.5\n", "loss: 40%\nloss: 30%\n", early_stopping="asha")
    assert (trials[2].state, "changes its unit" in trials[2].message) == ("failed", True)


@on_sqlite
def test_the_same_curve_for_other_parameters_is_pointed_out_once(feed):
    _, trials = feed(*["loss=2\nloss=1\n"] * 4)
    assert ["may be ignoring its parameters" in trial.message for trial in trials] == [False, False, True, False]
    _, trials = feed("loss=2\nloss=1\n", "loss=3\nloss=1\n", "loss=2\nloss=1\n")
    assert [trial.message for trial in trials] == [""] * 3


TEMPLATES = [
    "loss={loss}",
    "epoch={epoch} loss={loss}\r",
    "Epoch [{epoch}/9], Step [5/9], loss: 7\nEpoch [{epoch}/9], Step [9/9], loss: {loss}",
    "Fold {epoch}\nepoch 1 loss 5.5\nepoch 2 loss {loss}.0",
    "Epoch {epoch}/9\n1/2 \u2501 0s 1ms/step - loss: 9.0000\b\b\r2/2 \u2501\u2501 0s 1ms/step - loss: {loss}.0000",
    "\rEpoch {epoch}: 0%| | 0/2 [00:00<?, ?it/s, loss=3]\rEpoch {epoch}: 100%|#| 2/2 [00:01<00:00, 2it/s, loss={loss}]",
    "\r\x1b[2KEpoch {epoch}/9 \u2501 1/2 0:00:01 \u2022 0:00:01 2it/s\n" + " " * 20 + "loss: {loss}.000",
    "-------\n| loss | {loss} |\n| total_timesteps | {epoch}00 |\n-------",
    "epoch   loss\n{epoch}   {loss}.5",
    "Sanity check\nloss: 0\nThe loss is {loss}.5.\nbest loss: 0",
    'tunery-report: {{"step": {epoch}, "metrics": {{"loss": {loss}}}}}',
    "loss: {loss},5\nloss: {loss} ms",
]
RULES = [
    "median",
    "asha",
    {"name": "threshold", "settings": {"max": 7}},
    {"name": "patience", "settings": {"reports": 2}},
]


@on_sqlite
@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(TEMPLATES), st.sampled_from(RULES), st.lists(st.integers(1, 9), min_size=1, max_size=6), st.data()
)
def test_however_a_log_is_cut_and_polled_it_gives_the_same_points_and_stop(feed, template, rule, losses, data):
    peers, own = [log(template, [5, 5, 4, 4, 3, 3])] * 3, log(template, losses).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(own)), min_size=1, max_size=8)))
    polls = [own[start:end] for start, end in itertools.pairwise([0, *cuts, len(own)])]
    whole, cut = (feed(*peers, each, early_stopping=rule)[1][-1] for each in ([own], polls))
    assert outcome(cut) == outcome(whole)


def test_use_changes_on_a_study_that_has_trials(feed):
    study, _ = feed(
        "loss=0.095\nloss=0.152\n", "loss=0.2\nloss=0.12\n", "loss=0.05\nloss=nan\n", folds(49, (2, 2), "Fold {}\n")
    )
    stated = study.suggest()
    stated.report(0.3)
    stated.complete(0.4)

    def under(use):
        study.update(objective={"metric": "loss", "goal": "minimize", "use": use})
        return [trial.metrics["loss"] for trial in study.list_trials()], study.best_trial().number

    assert under("best") == ([0.095, 0.12, 0.05, 8, 0.3], 3)
    assert repr(under("last")) == repr(([0.152, 0.12, math.nan, 8.0, 0.4], 2))
    assert study.status().counts["infeasible"] == 1


@on_sqlite
def test_a_trial_that_runs_out_of_time_ranks_beside_those_that_finish(client):
    script = "case $TUNERY_TRIAL in 1) echo loss=2; exit;; 2) echo loss=1;; esac; sleep 600"
    study = client.create_study(managed(script, 3, {"parallel": 3}, {"timeout": 2, "on_timeout": "stop"})).wait()
    assert [trial.state for trial in study.list_trials()] == ["succeeded", "stopped", "failed"]
    assert study.best_trial().number == 2


@on_sqlite
def test_a_value_that_the_timeout_cuts_short_is_not_the_result(client):
    endings = [
        "epoch 2 batch 1/100 loss: 0.01\\n",
        "epoch 2 loss: 0.",
        "\\rEpoch 2: 1%%| | 1/99 [00:01<00:09, 1it/s, loss=0.01]",
    ]
    cases = "".join(f"{number}) printf '{text}';; " for number, text in enumerate(endings, 1))
    script = f"echo epoch 1 loss: 0.9; case $TUNERY_TRIAL in {cases} esac; sleep 600"
    study = client.create_study(managed(script, 3, {"parallel": 3}, {"timeout": 2, "on_timeout": "stop"})).wait()
    assert [trial.metrics["loss"] for trial in study.list_trials()] == [0.9] * 3
