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
