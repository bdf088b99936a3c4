import contextlib
import math

import pytest
import sqlalchemy as sa
from alembic import command

import tunery_migrations
from tests import rig
from tests.rig import finish, on_sqlite, refused, spec
from tunery import FailedPreconditionError, InvalidArgumentError
from tunery.v1 import manager_pb2 as pb
from tunery_server.store import tables
from tunery_server.store.engine.database import Database
from tunery_server.studies.repository import Repository
from tunery_server.studies.suggest.proposer import Proposer

STEPS = {"x": {"type": "int", "min": 60, "max": 120, "step": 5}}


def ask(repository, name="s"):
    """As the manager that has this repository would, but storing nothing. Returns its algorithm and two offers."""
    with repository.database.read() as tx:
        study, _ = repository.find(tx, name)
        definition = repository.definition(tx, study)
    proposer = Proposer.of(definition)
    with proposer.propose(repository.database, study, definition, 2) as proposals:
        return proposer.algorithm, proposals.suggestions


def test_results_in_bulk_are_all_or_nothing_and_safe_to_repeat(client, raw):
    study = client.create_study(spec())
    study.suggest_many(4, lease=None)

    def send(*results, **options):
        return raw.CompleteTrials(study="s", results=[pb.TrialResult(**each) for each in results], **options)

    good = [
        {"trial": 2, "metrics": {"loss": math.nan}},
        {"trial": 1, "metrics": {"loss": 1}},
        {"trial": 3, "note": "n"},
    ]
    for bad, code, words in [
        ({"trial": 4, "metrics": {"los": 1}}, "INVALID_ARGUMENT", "results[3].metrics: the result lacks"),
        ({"trial": 4, "note": "\0"}, "INVALID_ARGUMENT", "results[3].note"),
        ({"trial": 4, "note": "n" * 2001}, "INVALID_ARGUMENT", "2,000 characters"),
        ({"trial": 4, "state": "TRIAL_STATE_RUNNING"}, "INVALID_ARGUMENT", "results[3].state"),
        ({"trial": 4, "parameters": {"x": {"float_value": 0.5}}}, "FAILED_PRECONDITION", "--correct"),
        ({"trial": 1}, "INVALID_ARGUMENT", "named twice"),
        ({"trial": 5}, "NOT_FOUND", "no trial 5"),
    ]:
        with refused(code, words):
            send(*good, bad)
    rehearsed = send(*good, dry_run=True)
    assert (rehearsed.study.best_trial, study.status().counts["running"]) == (1, 4)
    first = send(*good, request_id="once")
    assert first.changes == rehearsed.changes == send(*good, request_id="once").changes
    assert [(t.state, t.note) for t in study.list_trials()[:3]] == [
        ("succeeded", ""),
        ("infeasible", ""),
        ("running", "n"),
    ]
    assert (again := send(*good)).changes == []
    assert again.study.update_time == study.get_trial(1)._proto.end_time
    for other in {"metrics": {"loss": 2}}, {"state": "TRIAL_STATE_FAILED"}, {"abandon": True}:
        with refused("FAILED_PRECONDITION", "trial 1 is recorded differently"):
            send({"trial": 1, **other})
    assert send({"trial": 1, "metrics": {"size": 3}}).changes == ["trial 1: size none -> 3.0"]
    assert send({"trial": 1, "metrics": {"loss": 2}}, correct=True).changes == ["trial 1: loss 1.0 -> 2.0"]


def test_the_front_and_the_constraints_follow_a_correction(client):
    objectives = [{"metric": name, "goal": "minimize"} for name in "ab"]
    definition = spec(objectives=objectives, constraints=[{"metric": "c", "max": 1}])
    del definition["objective"]
    study = client.create_study(definition)
    one, two, three = finish(study, {"a": 1, "b": 1, "c": 0}, {"a": 2, "b": 2, "c": 0}, None)

    def front():
        return [trial.number for trial in study.best_trials()]

    assert front() == [1]
    one.update({"a": 0, "b": 5})
    assert (front(), one.message) == ([1, 2], "corrected: a 1.0 -> 0.0, b 1.0 -> 5.0")
    two.update({"c": 2})
    assert (front(), two.violation) == ([1], "`c` is 2, and must be at most 1")
    with pytest.raises(InvalidArgumentError, match="lacks the objective `b`"):
        three.update({"a": 0})
    three.update({"a": 0, "b": 0, "c": 0, "typo": 1})
    three.update(remove_metrics=["typo"])
    assert (front(), three.state, list(three.metrics)) == ([3], "succeeded", ["a", "b", "c"])
    three.update({"a": math.inf})
    one.update(state="failed")
    assert (front(), study.status().tally) == ([], {"succeeded": 1, "failed": 1, "infeasible": 1})
    with pytest.raises(FailedPreconditionError, match="still running; complete it"):
        study.suggest().update({"a": 0, "b": 0})


@on_sqlite
def test_a_target_that_was_reached_by_a_typo_is_taken_back(client, raw):
    study = client.create_study(spec(objective={"metric": "loss", "goal": "minimize", "target": 0.1}))
    one, two, three = study.suggest_many(3, lease=None)
    one.complete(0.05)
    assert (study.state, two.refresh().state) == ("succeeded", "stopped")
    raw.CompleteTrials(study="s", results=[pb.TrialResult(trial=3, metrics={"loss": 0.3})])
    one.update(0.5)
    assert (study.state, two.refresh().state, study.best_trial().number) == ("active", "running", 3)
    three.update(0.03)
    assert (study.status().limit, two.refresh().state) == ("target", "stopped")


@on_sqlite
def test_patience_is_counted_again(client):
    study = client.create_study(spec(budget={"patience": 2}))
    _, two, three = finish(study, 1, 2, 3)
    assert study.status().limit == "patience"
    two.update(0.5)
    assert study.state == "active"
    two.update(2)
    assert study.state == "succeeded"
    three.abandon()
    assert study.state == "active"
    study.update(parameters={"x": {"type": "float", "min": 0, "max": 2}})
    two.update(4)
    finish(study, 5)
    assert study.state == "active", "the new space had set the count back"


def test_an_abandoned_trial_costs_no_budget(client):
    study = client.create_study(spec(budget={"max_trials": 3, "max_failed": 2}))
    one, two, _ = finish(study, 1, None, None)
    assert study.status().limit == "max_failed"
    two.abandon("a power cut")
    assert (two.state, two.abandoned, two.note, study.state) == ("stopped", True, "a power cut", "active")
    (four,) = study.suggest_many(5, lease=None)
    assert study.abandon(1, 4) == ["trial 1: abandoned; it had loss=1", "trial 4: abandoned"]
    assert study.abandon(4) == []
    status = study.status()
    assert (status.best_trial, status.done, status.tally) == (None, 1, {"failed": 1, "abandoned": 3})
    for call in lambda: four.complete(1), lambda: study.retry(4):
        with pytest.raises(FailedPreconditionError, match="was abandoned"):
            call()
    leased = study.suggest()
    study.abandon(leased.number)
    assert leased.report(0.1)
    leased.complete(0.1)
    assert (leased.abandoned, leased.metrics, study.best_trial()) == (True, {}, None)
    one.update(2)
    assert (one.state, one.abandoned, study.best_trial().number, study.status().abandoned) == ("succeeded", False, 1, 3)


@on_sqlite
@pytest.mark.parametrize(
    "sections", [{}, {"algorithm": "grid"}, {"algorithm": "tpe"}, {"algorithm": "grid", "require": ["x != 65"]}]
)
def test_a_point_that_is_freed_is_offered_again(client, sections):
    study = client.create_study(spec(parameters={"x": STEPS["x"] | {"max": 80}}, **sections))
    trials = {trial["x"]: trial for trial in study.suggest_many(9, lease=None)}
    for trial in trials.values():
        trial.complete(1)
    assert study.status().limit == "exhausted"
    trials[75].update(parameters={"x": 73.4})
    assert study.state == "succeeded"
    trials[60].abandon()
    trials[70].update(parameters={"x": 80})
    assert sorted(trial["x"] for trial in study.suggest_many(9)) == [60, 70]


def test_another_managers_search_follows(manager, client, caplog):
    study, other = (
        client.create_study(spec(parameters=STEPS, algorithm={"name": "tpe", "seed": 1})),
        Repository(manager.database),
    )
    one, two, three, four = finish(study, 1, 2, 3, 4)
    client.create_study(spec(name="t", parameters=STEPS, algorithm="tpe", warm_start=["s"]))
    assert len(ask(other)[0].history.results()) == len(ask(other, "t")[0].earlier[0]) == 4
    first = two.parameters
    one.update(9)
    two.update(parameters={"x": 73.4})
    three.update(parameters={"x": 200})
    four.abandon()
    assert (two.parameters, two.suggested_parameters) == ({"x": 73.4}, first)
    assert "takes it as the nearest, x=75" in caplog.text
    assert "200 is out of range; it is kept" in caplog.text

    def seen():
        return {trial.number: (trial.point["x"], *trial.losses) for trial in ask(other)[0].history.results()}

    assert seen() == {1: (one["x"], 9), 2: (75, 2)}
    assert 4 not in ask(other)[0].history.trials
    assert [(each.number, *each.losses) for each in ask(other, "t")[0].earlier[0]] == [(2, 2), (3, 3), (1, 9)]
    study.update(parameters={"x": STEPS["x"] | {"max": 200}})
    assert seen()[3] == (200, 3)
    frame = study.to_dataframe()
    assert (frame["parameters.x"][2], list(frame.index[frame["abandoned"]])) == (73.4, [4])
    exported = study.to_optuna().trials
    assert (exported[1].params, len(exported)) == ({"x": 73.4}, len(frame) - 1)


@on_sqlite
@pytest.mark.parametrize(
    "algorithm",
    [
        {"name": "gp", "settings": {"startup_trials": 3}},
        {"name": "cmaes", "settings": {"population": 4}},
        {"name": "pbt", "settings": {"population": 4}},
        {"name": "hyperband", "settings": {"resource": "n"}},
    ],
    ids=lambda each: each["name"],
)
def test_a_model_that_saw_the_old_values_chooses_as_a_fresh_one_does(manager, client, algorithm):
    parameters = {"x": {"type": "float", "min": 0, "max": 1}, "n": {"type": "int", "min": 1, "max": 9}}
    study = client.create_study(spec(parameters=parameters, algorithm=algorithm | {"seed": 1}))
    trials = finish(study, 5, 4, 3, 2, 1, 6, 7, 8, 9)
    before = ask(warm := Repository(manager.database))[1]
    trials[0].update(0)
    trials[1].update(parameters={"x": 0.99})
    trials[8].abandon()
    assert ask(warm)[1] == ask(Repository(manager.database))[1] != before


@on_sqlite
def test_corrected_and_abandoned_curves_stop_nobody(client):
    study = client.create_study(
        spec(early_stopping={"name": "median", "settings": {"min_trials": 1, "warmup_steps": 0}})
    )

    def lags():
        trial = study.suggest()
        stopped = any(trial.report(5, step) for step in range(1, 9))
        trial.fail()
        return stopped

    for mend in lambda peer: peer.update(10), lambda peer: peer.abandon():
        peer = study.suggest()
        for step in range(1, 9):
            peer.report(1, step)
        peer.complete()
        assert lags()
        mend(peer)
        assert not lags()
        assert len(peer.metric_log()) == 8


@on_sqlite
def test_parameters_follow_their_conditions(client):
    kind = {"type": "categorical", "values": ["a", "b"]}
    study = client.create_study(spec(parameters={"kind": kind, "x": STEPS["x"] | {"when": {"kind": ["b"]}}}))
    trial = study.add_trial({"kind": "a"}, 1)
    for given, words in [
        ({"kind": "c"}, "not one of the parameter's values"),
        ({"kind": "b"}, "parameters.x: this parameter is missing"),
        ({"x": 60}, "active only when"),
        ({"kin": "a"}, "did you mean `kind`"),
        ({"kind": "b", "x": "hot"}, "not a number"),
    ]:
        with pytest.raises(InvalidArgumentError, match=words):
            trial.update(parameters=given)
    assert trial.update(parameters={"kind": "b", "x": 61.0}) == 'trial 1: kind "a" -> "b", x none -> 61'
    trial.update(parameters={"kind": "a"})
    assert (trial.parameters, trial.suggested_parameters) == ({"kind": "a"}, {})
    with pytest.raises(FailedPreconditionError, match="has not started"):
        study.add_trial({"kind": "b", "x": 60}).update(parameters={"x": 61})


@on_sqlite
def test_abandoning_a_job_ends_it_and_another_takes_its_place(start_manager, connect, tmp_path):
    study = connect(start_manager()).create_study(rig.managed(rig.gated(tmp_path)))
    pid, trial = rig.pid_of(tmp_path, 1), study.get_trial(1)
    with pytest.raises(FailedPreconditionError, match="is with a worker"):
        trial.update(parameters={"x": 0.5})
    trial.abandon()
    rig.until(lambda: rig.is_gone(pid))
    rig.open_gate(tmp_path)
    found = [(each.state, each.metrics) for each in study.wait().list_trials()]
    assert found == [("stopped", {}), ("succeeded", {"loss": 1})]


def test_a_study_from_before_the_upgrade_can_be_corrected(database, home, start_manager, connect):
    """Its rows are those of today, less the columns that came later."""
    with contextlib.closing(Database(database)) as db:
        with start_manager() as manager:
            finish(connect(manager).create_study(spec(budget={"patience": 1})), 1, 2)
        with db.write() as tx:
            rows = {
                table: tx.execute(sa.text(f"SELECT * FROM {table}")).mappings().all()
                for table in tables.metadata.tables
            }
            tables.metadata.drop_all(tx)
            tx.execute(sa.text(f"DROP TABLE {tunery_migrations.VERSION_TABLE}"))
            command.upgrade(tunery_migrations.configure(tx), "0002")
            for name in rows.keys() & sa.inspect(tx).get_table_names():
                columns = [column["name"] for column in sa.inspect(tx).get_columns(name)]
                for row in rows[name]:
                    old = {"steered": 0, "front": "[[false,[1.0],1]]", **row}
                    tx.execute(sa.table(name, *map(sa.column, columns)).insert(), {c: old[c] for c in columns})
    study = connect(start_manager()).get_study("s")
    trial = study.get_trial(2)
    assert (study.status().limit, trial.note, trial.abandoned, trial.suggested_parameters) == (
        "patience",
        "",
        False,
        {},
    )
    trial.update(0.5, note="misread")
    assert (study.state, study.best_trial().note) == ("active", "misread")
