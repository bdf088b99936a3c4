import pytest

from tests.rig import on_sqlite, spec


@pytest.mark.parametrize("algorithm", ["random", "grid", "tpe"])
@on_sqlite
def test_each_point_of_a_space_with_alternatives_is_suggested_once(client, algorithm):
    parameters = {
        "p": {"type": "categorical", "values": [6, 7]},
        "q": {"type": "categorical", "values": [0, 1]},
        "r": {"type": "categorical", "values": [3, 4], "when": [{"p": [7]}, {"q": [1]}]},
    }
    trials = client.create_study(spec(parameters=parameters, algorithm=algorithm)).suggest_many(20)
    with_r = [(p, q, r) for p, q in [(6, 1), (7, 0), (7, 1)] for r in (3, 4)]
    assert sorted(tuple(trial.parameters.values()) for trial in trials) == [(6, 0), *with_r]


@on_sqlite
def test_seven_weights_that_add_up_to_1_at_most_get_their_trials(client):
    parameters = {f"w{index}": {"type": "float", "min": 0, "max": 1} for index in range(7)}
    rule = " + ".join(parameters) + " <= 1"
    study = client.create_study(spec(parameters=parameters, require=rule, budget={"max_trials": 12}))
    study.optimize(lambda trial: trial["w0"])
    assert [sum(trial.parameters.values()) <= 1 for trial in study.list_trials()] == [True] * 12
