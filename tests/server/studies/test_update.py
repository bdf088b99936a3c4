from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.rig import managed, on_sqlite, spec, write_study
from tunery import AbortedError, AlreadyExistsError, FailedPreconditionError, InvalidArgumentError, NotFoundError


def test_creating_again_returns_the_study_or_says_what_differs(client):
    two = {"x": {"type": "float", "min": 0, "max": 1}, "y": {"type": "int", "min": 0, "max": 1}}
    client.create_study(spec(parameters=two)).suggest()
    respelt = spec(parameters=dict(reversed(two.items())), algorithm={"name": "Random"}, early_stopping="none")
    assert len(client.create_study(respelt).list_trials()) == 1
    with pytest.raises(AlreadyExistsError, match=r"budget\.max_trials: none -> 3"):
        client.create_study(spec(parameters=two, budget={"max_trials": 3}))


def test_callers_that_create_at_once_get_one_study(start_manager, connect):
    clients = [connect(start_manager()) for _ in range(2)]
    with ThreadPoolExecutor(8) as pool:
        numbers = pool.map(lambda client: client.create_study(spec()).suggest().number, clients * 4)
        assert sorted(numbers) == list(range(1, 9))


def test_lifting_a_limit_reopens_the_study_and_trials_record_their_revision(client):
    study = client.create_study(spec(budget={"max_trials": 1, "patience": 9}))
    study.suggest().complete(1)
    assert study.state == "succeeded"
    assert study.update(budget={"max_trials": 2}) == ["budget.max_trials: 1 -> 2"]
    assert (study.state, study.spec["budget"]["patience"]) == ("active", 9)
    study.suggest()
    assert [trial.revision for trial in study.list_trials()] == [1, 2]
    with pytest.raises(AbortedError, match="revision 2, not 1"):
        study.update(budget={"max_trials": 5}, revision=1)


def test_a_wider_grid_adds_only_its_new_points(client):
    study = client.create_study(spec(parameters={"x": {"type": "int", "min": 2, "max": 3}}, algorithm="grid"))
    study.optimize(lambda trial: 1)
    study.update(parameters={"x": {"type": "int", "min": 1, "max": 4}})
    study.optimize(lambda trial: 1)
    assert [trial["x"] for trial in study.list_trials()] == [2, 3, 1, 4]


@pytest.mark.parametrize(
    "change",
    [
        {"objective": {"metric": "loss", "goal": "maximize"}},
        {"objective": {"metric": "other", "goal": "minimize"}},
        {"parameters": {"y": {"type": "float", "min": 0, "max": 1}}},
        {"parameters": {"x": {"type": "int", "min": 0, "max": 1}}},
        {"parameters": {"x": {"type": "float", "min": 2, "max": 1}}},
        {"name": "other"},
    ],
)
@on_sqlite
def test_what_would_spoil_the_history_is_refused(client, change):
    study = client.create_study(spec())
    study.suggest().complete(1)
    with pytest.raises(InvalidArgumentError):
        study.update(change)
    assert study.revision == 1


def test_mending_the_command_runs_the_failed_trials_again(client):
    study = client.create_study(managed(["no-such-program"], trials=6)).wait()
    assert (study.state, study.status().counts["failed"]) == ("failed", 5)
    assert "command not found: no-such-program" in study.message
    assert "failed trials queued again: 5" in study.update(run={"command": "echo loss=1"})
    assert [trial.state for trial in study.wait().list_trials()] == ["succeeded"] * 6


def test_a_file_changes_only_what_changed_in_it(client, tmp_path, caplog):
    study = client.apply_study(write_study(tmp_path, managed("echo loss=1"))).study.wait()
    study.update(budget={"max_trials": 7})
    applied = client.apply_study(write_study(tmp_path, managed("echo loss=2")))
    assert applied.changes == ['run.command: "echo loss=1" -> "echo loss=2"']
    assert study.spec["budget"]["max_trials"] == 7
    assert "may no longer compare" in caplog.text


def test_a_file_from_another_folder_needs_leave(client, tmp_path):
    client.apply_study(write_study(tmp_path / "one", spec()))
    other = write_study(tmp_path / "two", spec(budget={"max_trials": 2}))
    with pytest.raises(FailedPreconditionError, match="--update"):
        client.apply_study(other)
    assert client.apply_study(other, take_over=True).changes == ["budget.max_trials: none -> 2"]


def test_a_stopped_study_can_resume_and_a_deleted_one_frees_its_name(client):
    study = client.create_study(spec())
    trial = study.suggest()
    study.stop()
    assert (study.state, study.suggest(), trial.should_stop()) == ("stopped", None, True)
    study.resume()
    assert [trial.number for trial in study.suggest_many(2)] == [1, 2]
    assert study.delete()
    with pytest.raises(NotFoundError):
        study.status()
    assert client.create_study(spec()).list_trials() == []


def test_a_trial_of_a_deleted_study_cannot_touch_its_namesake(client):
    old = client.create_study(spec()).suggest()
    client.get_study("s").delete()
    new = client.create_study(spec()).suggest()
    calls = (partial(old.report, 1), partial(old.complete, 1), partial(old.run, "true"), old.stop, old.refresh)
    for call in (*calls, partial(old.register, "j", worker="local"), old.release):
        with pytest.raises(NotFoundError, match="has been deleted"):
            call()
    assert (new.refresh().state, new.metrics) == ("running", {})


def test_trials_outside_a_narrowed_space_neither_run_nor_count_as_failures(client):
    study = client.create_study(spec(budget={"max_failed": 2}))
    for x in (0.9, 0.8, 0.7, 0.6, 0.55, 0.1):
        study.add_trial({"x": x})
    first, second, late, released = study.suggest_many(4)
    first.fail()
    second.fail()
    study.update(parameters={"x": {"type": "float", "min": 0, "max": 0.5}})
    late.fail()
    released.release()
    assert study.retry(failed=True) == []
    with pytest.raises(FailedPreconditionError, match="outside the search space"):
        study.retry(1)
    assert [trial.number for trial in study.list_trials("stopped")] == [4, 5]
    assert [trial.number for trial in study.suggest_many(2)] == [6, 7]
    study.update(parameters=spec()["parameters"])
    assert study.suggest() is None
    assert study.retry(failed=True) == [1, 2, 3]


def test_mending_the_objectives_name_runs_the_failed_trials_again(client):
    study = client.create_study(managed("echo loss=1", 2, objective={"metric": "los", "goal": "minimize"})).wait()
    assert "failed trials queued again: 2" in study.update(objective=spec()["objective"])
    assert [trial.state for trial in study.wait().list_trials()] == ["succeeded"] * 2


def test_a_new_objective_counts_the_points_reported_so_far(client):
    study = client.create_study(spec())
    stopped, running, failed = study.suggest_many(3)
    with pytest.raises(InvalidArgumentError, match="only `target` and `use` can change"):
        study.update(objective={"metric": "acc", "goal": "maximize"})
    failed.fail("it has no `loss`")
    for value in (1, 3, 2):
        stopped.report({"acc": value})
        running.report({"acc": 2 * value})
    stopped.stop()
    study.update(objective={"metric": "acc", "goal": "maximize", "use": "best"})
    assert study.best_trial().metrics == {"acc": 3}
    running.complete()
    assert study.best_trial().metrics == {"acc": 6}
