import pytest

from tests.rig import managed, on_sqlite, spec, write_study
from tunery.loader import load
from tunery.values import decode
from tunery_server.studies.spec import default_repeats
from tunery_server.studies.spec.definition import Definition

RUN = {"run": {"command": "true"}, "algorithm": "auto"}


def repeats_of(given):
    return decode(given.repeats) if given.HasField("repeats") else None


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ({**RUN, "budget": {"max_trials": 20}}, "auto"),
        ({**RUN, "budget": {"max_cost": "1h"}}, "auto"),
        ({**RUN, "budget": {"max_duration": "1h"}}, "auto"),
        ({**RUN, "budget": {"max_trials": 19, "max_cost": "1h"}}, None),
        ({**RUN, "budget": {"max_trials": 20, "parallel": 20}}, None),
        ({**RUN, "budget": {"max_trials": 20}, "algorithm": "tpe"}, None),
        ({**RUN, "budget": {"max_trials": 20}, "repeats": 1}, 1),
        ({"algorithm": "auto", "budget": {"max_trials": 20}}, None),
        (RUN, None),
    ],
)
def test_a_new_managed_study_under_auto_races_if_it_has_the_budget(sections, expected):
    assert repeats_of(default_repeats.for_new_study(Definition(load(spec(**sections)).spec).spec)) == expected


@on_sqlite
def test_the_default_outlasts_the_same_file_and_ends_with_the_algorithm_auto(client, tmp_path):
    sections = managed("true", 20, algorithm="auto", run={"in_place": True})
    file = write_study(tmp_path, sections)
    study = client.apply_study(file).study
    client.apply_study(file)
    client.create_study(file)
    assert (study.status().revision, repeats_of(study.status().spec)) == (1, "auto")
    client.apply_study(write_study(tmp_path, sections | {"algorithm": "tpe"}))
    assert repeats_of(study.status().spec) is None


@on_sqlite
def test_a_study_that_was_made_without_it_does_not_get_it_later(client):
    study = client.create_study(managed("true", 5, algorithm="auto"))
    study.update(budget={"max_trials": 50})
    assert repeats_of(study.status().spec) is None
    assert study.update(repeats="auto") == ['repeats: none -> "auto"']
