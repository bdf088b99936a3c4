import pytest

from tests.rig import managed, on_sqlite, spec
from tunery import InvalidArgumentError

pytestmark = on_sqlite

KIND = {"kind": {"type": "categorical", "values": ["a", "b"]}}
EPOCHS = {"type": "int", "min": 1, "max": 2, "default": 2}


def test_earlier_trials_take_the_default_where_it_is_active_and_keep_their_points(client):
    study = client.create_study(spec(parameters=KIND, algorithm="grid"))
    study.add_trial({"kind": "b"}, 1)
    study.add_trial({"kind": "a"})
    changes = study.update(parameters={**KIND, "epochs": {**EPOCHS, "when": {"kind": ["a"]}}})
    assert "earlier trials that take the default of `epochs`: 1" in changes
    assert study.get_trial(1).parameters == {"kind": "b"}
    given = [trial.parameters for trial in study.suggest_many(9, lease=None)]
    assert given == [{"epochs": 2, "kind": "a"}, {"epochs": 1, "kind": "a"}]


def test_without_a_default_the_refusal_asks_for_one_and_names_warm_start_before_deletion(client):
    study = client.create_study(spec(parameters=KIND))
    with pytest.raises(InvalidArgumentError, match=r"epochs.*`default`.*warm_start: \[s\].*delete"):
        study.update(parameters={**KIND, "epochs": {"type": "int", "min": 1, "max": 2}})


def test_an_earlier_trial_runs_again_by_hand_without_what_its_program_did_not_know(client):
    command = ["echo", "loss=1", "{{ trial.args }}"]
    study = client.create_study(managed(command, parameters=KIND)).wait()
    study.update(parameters={**KIND, "epochs": EPOCHS}, budget={"max_trials": 2})
    old, new = study.wait().list_trials()
    assert old.parameters["epochs"] == 2
    assert ("--epochs" in old.command(), "--epochs" in new.command()) == (False, True)


def test_the_defaults_make_the_first_trial_and_only_once(client):
    study = client.create_study(spec(parameters={"epochs": EPOCHS}, initial=[{"epochs": 1}, {"epochs": 2}]))
    study.update(parameters={"epochs": {**EPOCHS, "max": 9, "default": 5}})
    assert [(trial.origin, trial.parameters["epochs"]) for trial in study.list_trials()] == [
        ("default", 2),
        ("initial", 1),
    ]


def test_an_update_names_a_changed_default_condition_cost_and_repeats(client):
    def parameters(default, kind):
        return {**KIND, "x": EPOCHS, "epochs": {**EPOCHS, "default": default, "when": [{"kind": [kind]}, {"x": [1]}]}}

    study = client.create_study(spec(parameters=parameters(2, "a")))
    changes = study.update(parameters=parameters(1, "b"), budget={"max_cost": "2h"}, repeats=2)
    assert sorted(line for line in changes if " -> " in line) == [
        'budget.max_cost: none -> "2h"',
        "parameters.epochs.default: 2 -> 1",
        'parameters.epochs.when[0].kind[0]: "a" -> "b"',
        "repeats: none -> 2",
    ]
