import random

import pytest

import tunery
from tests import rig
from tunery.errors import InvalidArgumentError, NotFoundError


def priced(client, name, results, **sections):
    study = client.create_study(rig.spec(name=name, budget={"cost_metric": "dollars"}, **sections))
    for loss, dollars in results:
        study.suggest().complete({"loss": loss, "dollars": dollars, "size": loss})
    return study


def test_the_best_so_far_goes_by_cost_and_leaves_out_what_breaks_a_constraint(client):
    priced(client, "a", [(5, 1), (6, 2), (3, 4), (4, 8)], description="x: y")
    priced(client, "b", [(1, 10), (4, 10), (2, 5)], constraints=[{"metric": "size", "min": 1.5}])
    found = client.compare("a", "b")
    curves = [[(step["cost"], step["value"]) for step in each["best_so_far"]] for each in found["studies"]]
    assert (found["cost_unit"], curves) == ("dollars", [[(1, 5), (7, 3), (15, 3)], [(20, 4), (25, 2), (25, 2)]])
    assert found["spec_differences"] == {
        "description": ["'x: y'", None],
        "constraints": [None, "[{metric: size, min: 1.5}]"],
    }
    assert found["text"][0].startswith("`b` has the best `loss`: 2, against 3 for `a`. No point of `b` has run twice")
    assert [line.split() for line in str(found).splitlines() if line[:2] in ("15", "25")] == [["15", "3"], ["25", "2"]]


@rig.on_sqlite
def test_studies_with_other_costs_go_by_trials_and_other_objectives_are_not_ranked(client):
    priced(client, "a", [(5, 1), (3, 1)])
    rig.finish(client.create_study(rig.spec(name="b", objective={"metric": "loss", "goal": "maximize"})), 1, 2)
    client.create_study(rig.spec(name="empty"))
    found = client.compare("a", "b", "empty")
    assert found["cost_unit"] == "trials"
    assert found["text"] == [
        "`b` has another objective than `a`, so their results do not compare.",
        "`empty` has no finished result to compare.",
    ]
    priced(client, "c", [(1, 1)])
    assert client.compare("b", "a", "c")["text"][-1].startswith("`c` has the best")
    assert [(trace.name, trace.x) for trace in found.plot().data] == [("a", (1, 2, 2))]


@rig.on_sqlite
def test_a_lead_is_held_against_the_noise(client):
    for name, mean in ("a", 1), ("near", 1.01), ("far", 2):
        rng, study = random.Random(name), client.create_study(rig.spec(name=name, repeats=4, budget={"max_trials": 8}))
        study.optimize(lambda _: rng.gauss(mean, 0.1))  # noqa: B023
    assert client.compare("near", "a")["text"][0].endswith("The difference is within the noise.")
    assert client.compare("far", "a")["text"][0].startswith("`a` has the best")
    assert client.compare("far", "a")["text"][0].endswith("The difference is beyond the noise.")


@rig.on_sqlite
def test_changed_code_is_listed_and_its_lines_are_for_its_owner(client, manager, tmp_path):
    folders = {
        "a": {"train.sh": "set -e\necho loss=2\n", "old.py": "", "same.py": "1", "weights.py": "\0a"},
        "b": {"train.sh": "set -e\necho loss=1\n", "new.py": "", "same.py": "1", "weights.py": "\0b"},
    }
    for name, files in folders.items():
        project = rig.write_files(tmp_path / name, files)
        client.apply_study(rig.write_study(project, rig.managed(["sh", "train.sh"], name=name))).study.wait()

    def differences(caller):
        return {each["path"]: (each["change"], each["diff"]) for each in caller.compare("a", "b")["code_differences"]}

    listed = {"new.py": ("added", ""), "old.py": ("removed", ""), "weights.py": ("changed", "")}
    diff = "@@ -1,2 +1,2 @@\n set -e\n-echo loss=2\n+echo loss=1"
    assert differences(client) == listed | {"train.sh": ("changed", diff)}
    with tunery.connect(str(manager.address), token=client.create_token("colleague")) as colleague:
        assert differences(colleague) == listed | {"train.sh": ("changed", "")}


@rig.on_sqlite
def test_it_takes_two_to_eight_studies_that_exist(client):
    client.create_study(rig.spec())
    for names in ["s"], ["s", "s"], "abcdefghi":
        with pytest.raises(InvalidArgumentError, match="2 to 8 different studies"):
            client.compare(*names)
    with pytest.raises(NotFoundError, match="no study `t`"):
        client.compare("s", "t")
