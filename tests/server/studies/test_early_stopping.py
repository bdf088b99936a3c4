import math
import random

import pytest

from tests.rig import spec


def steps_run(study, curve):
    trial = study.suggest()
    for step, value in enumerate(curve, 1):
        if trial.report(value, step):
            return step
    trial.complete()
    return None


def test_asha_compares_a_trial_only_with_those_that_came_as_far(client):
    study = client.create_study(spec(early_stopping="asha"))
    curves = [[5, 4, 3, 2], [5, 4, 3, 2], *([value] * 4 for value in range(9, 15)), [5, 5, 5, 5], [5, 9, 1, 9]]
    assert [steps_run(study, curve) for curve in curves] == [None, None, *[1] * 6, 3, None]
    assert study.get_trial(9).metrics == {"loss": 5}


def test_patience_reads_the_trials_own_points(client):
    study = client.create_study(spec(early_stopping={"name": "patience", "settings": {"reports": 2}}))
    assert [steps_run(study, curve) for curve in ([3, 2, 2, 1, 1, 1, 0], [3, 4, 2, 5, 1])] == [6, None]


def test_with_two_objectives_a_trial_stops_only_when_it_lags_on_both(client):
    objectives = [{"metric": "loss", "goal": "minimize"}, {"metric": "speed", "goal": "maximize"}]
    study = client.create_study(spec(objective=None, objectives=objectives, early_stopping="asha"))
    assert [steps_run(study, [result] * 2) for result in ((1, 5), (1, 5), (9, 6), (9, 1))] == [None, None, None, 1]


def test_stopped_trials_inform_the_search(client):
    rule = {"name": "threshold", "settings": {"max": -1}}
    study = client.create_study(spec(algorithm={"name": "gp", "seed": 1}, early_stopping=rule))
    for _ in range(10):
        trial = study.suggest()
        assert trial.report((trial["x"] - 0.8) ** 2)
    assert abs(study.best_trial()["x"] - 0.8) < 0.01


TWO = {"objective": [{"metric": "loss", "goal": "minimize"}, {"metric": "ms", "goal": "minimize"}]}


def test_a_compromise_that_no_peer_beats_goes_on(client):
    study = client.create_study(spec(**TWO, early_stopping="asha"))
    assert [steps_run(study, [result]) for result in ((0, 9), (9, 0), (4, 4), (5, 5))] == [None, None, None, 1]


def test_an_objective_that_comes_only_at_the_end_stops_no_finished_trial(client):
    study = client.create_study(spec(**TWO, early_stopping="asha"))
    assert [steps_run(study, [{"loss": n}, {"loss": n}, {"ms": n}]) for n in range(4)] == [None] * 4
    assert steps_run(study, [{"ms": 9, "loss": 9}, {"loss": 9}, {"loss": 9}]) == 3
    study.update(early_stopping={"name": "threshold", "settings": {"metric": "loss", "max": 5}})
    assert steps_run(study, [{"loss": 9}]) == 1


def test_peers_that_break_a_constraint_set_no_bar(client):
    study = client.create_study(spec(constraints={"metric": "ms", "max": 5}, early_stopping="asha"))
    results = [(0, 9), (0, 9), (3, 1), (3, 1), (4, 1)]
    assert [steps_run(study, [{"loss": loss, "ms": ms}]) for loss, ms in results] == [*[None] * 4, 1]


def test_a_trial_that_has_converged_can_be_the_best_and_one_that_diverged_cannot(client):
    study = client.create_study(spec(early_stopping={"name": "patience", "settings": {"reports": 2}}))
    study.suggest().complete({"loss": 5})
    for losses in ([3, 1, 1, 1], [3, 0.5, 4, float("nan")]):
        trial = study.suggest()
        for step, loss in enumerate(losses, 1):
            trial.report({"loss": loss}, step)
    assert [each.state for each in study.list_trials()][:2] == ["succeeded", "stopped"]
    assert study.best_trial().number == 2


def falling(final, steps=20, start=1.0):
    return [final + start / step for step in range(1, steps + 1)]


def test_auto_stops_a_trial_that_cannot_catch_up_and_lets_a_slow_starter_win(client):
    study = client.create_study(spec(early_stopping="auto"))
    slow_starter = [1.5 * math.exp(-step / 3) + 0.5 for step in range(20)]
    curves = [falling(1), falling(3), [2.0] * 20, falling(1), slow_starter, [1, math.nan, 1]]
    assert [steps_run(study, curve) for curve in curves] == [None, 2, 2, None, None, 2]
    assert study.best_trial().number == 5
    assert "is unlikely to end better than 1.05" in study.get_trial(2).message


def test_auto_waits_longer_where_the_best_trial_gained_late(client):
    study = client.create_study(spec(early_stopping="auto"))
    assert [steps_run(study, curve) for curve in ([5] * 10 + [1] * 10, [4] * 20)] == [None, 11]


def test_auto_judges_a_long_noisy_curve_by_its_level_and_not_in_its_first_steps(client):
    study, rng = client.create_study(spec(early_stopping="auto")), random.Random(0)

    def steps(final):
        trial = study.suggest()
        points = [(final + 3 / step**0.5 + rng.gauss(0, 0.1), step) for step in range(1, 301)]
        for start in range(0, 300, 10):
            if trial.report_many([(step, loss) for loss, step in points[start : start + 10]]):
                return int(study.get_trial(trial.number).message.split()[4].rstrip(":"))
        trial.complete()
        return None

    assert steps(1) is None
    assert steps(1) is None
    assert 10 < steps(3) < 15


def test_auto_compares_running_trials_until_one_has_finished(client):
    trials = client.create_study(spec(early_stopping="auto")).suggest_many(5)
    for step in (1, 2, 3):
        stops = [trial.report(final + 1 / step, step) for trial, final in zip(trials, (1, 1, 1, 1.1, 5), strict=True)]
    assert stops == [False, False, False, False, True]


def test_auto_lets_a_compromise_between_two_objectives_go_on(client):
    study = client.create_study(spec(**TWO, early_stopping="auto"))
    results = ((0, 9), (9, 0), (4, 4), (5, 5))
    assert [steps_run(study, [result] * 10) for result in results] == [None, None, None, 2]


def test_a_repeat_on_an_easy_seed_does_not_set_the_bar(client):
    study = client.create_study(spec(early_stopping="auto", repeats=2))
    for _ in range(3):
        assert [steps_run(study, [loss] * 8) for loss in (5, 1)] == [None, None]
    assert steps_run(study, [4] * 8) is None
    assert [steps_run(study, [loss] * 8) for loss in (0, 9)] == [None, 2]


@pytest.mark.parametrize("rule", ["median", "asha"])
def test_repeats_are_no_peers_under_any_rule(client, rule):
    study = client.create_study(spec(early_stopping=rule, repeats=3))
    for _ in range(3):
        assert [steps_run(study, [loss] * 8) for loss in (5, 1, 1)] == [None] * 3
    assert steps_run(study, [4] * 8) is None


def test_many_repeats_do_not_push_out_the_trials_that_auto_learns_from(client):
    study = client.create_study(spec(early_stopping="auto", repeats=7))
    for curve in ([2] * 6 + [0.5] * 2, [1] * 7 + [0.4]):
        assert [steps_run(study, curve) for _ in range(7)] == [None] * 7
    # Only the first point shows that a trial this far behind can gain much.
    assert steps_run(study, [1.2] * 8) is None


def test_auto_waits_for_a_jittering_trial_to_be_annealed(client):
    study = client.create_study(spec(early_stopping="auto"))
    calm = [1 + 1 / step**2 for step in range(1, 21)]
    annealed = [2.2, 1.4, *[1.2, 1.35] * 5, 1.1, 1.15, 1, 0.9, 0.8, 0.7, 0.7, 0.7]
    assert steps_run(study, calm) is None
    assert steps_run(study, [2.2, 1.4, *[1.2] * 18]) < 10
    assert steps_run(study, annealed) is None


def test_auto_compares_trainings_of_different_lengths_by_the_share_that_is_done(client):
    def annealed(epochs, final):
        return [final + 1 - epoch / epochs for epoch in range(1, epochs + 1)]

    trainings = [(10, 1), (40, 0.9), (20, 2)]
    parameters = {"epochs": {"type": "int", "min": 5, "max": 50}}
    initial = [{"epochs": epochs} for epochs, _ in trainings]
    study = client.create_study(spec(early_stopping="auto", parameters=parameters, initial=initial))
    assert [steps_run(study, annealed(*each)) for each in trainings] == [None, None, 2]
