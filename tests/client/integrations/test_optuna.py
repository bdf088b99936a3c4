import json
import math

import optuna
import pytest
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

import tunery
from tests.rig import spec
from tunery.integrations.optuna.constraints import constraints_of

pytestmark = pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")

UNIT = {"x": FloatDistribution(0, 1)}


@pytest.fixture
def database(home):
    return f"sqlite:///{home}/tunery.db"


def new(name="o", **options):
    return optuna.create_study(study_name=name, sampler=optuna.samplers.RandomSampler(1), **options)


def add(source, x, value=None, **options):
    source.add_trial(create_trial(params={"x": x}, distributions=UNIT, value=value, **options))


def summary(study):
    # As JSON, so that types count and NaN equals itself.
    return [json.dumps([trial.parameters, trial.metrics, trial.state]) for trial in study.list_trials()]


def test_a_trial_that_ended_elsewhere_is_added_with_its_state_message_and_reports(client):
    study = client.create_study(spec())
    trial = study.add_trial({"x": 0.5}, state="stopped", message="too slow", reports={1: 3, 2: {"loss": 2}})
    assert (trial.state, trial.message, trial.metrics) == ("stopped", "too slow", {"loss": 2})
    assert [(point.step, point.value) for point in trial.metric_log()] == [(1, 3), (2, 2)]
    for wrong in {"state": "running"}, {"message": "why"}, {"state": "failed", "reports": [1, 2]}:
        with pytest.raises(tunery.InvalidArgumentError):
            study.add_trial({"x": 0.5}, **wrong)


def test_a_define_by_run_space_is_inferred_and_can_be_continued(client, caplog):
    def objective(trial):
        trial.suggest_float("learning rate", 1e-4, 1, log=True)
        trial.suggest_float("dropout", 0, 0.5, step=0.1)
        trial.suggest_categorical("mixed", [None, True, "1", 2.5, math.nan])
        if trial.suggest_categorical("optimizer", ["sgd", "adam"]) == "sgd":
            trial.suggest_float("momentum", 0, 1)
        for layer in range(trial.suggest_int("layers", 1, 3)):
            trial.suggest_int(f"units{layer}", 8, 64, step=8)
        if trial.suggest_float("x", 0, 1) > 0.5:
            trial.suggest_int("odd", 1, 9)
        return trial.params["x"]

    source = new(direction="maximize")
    source.optimize(objective, n_trials=20)
    study = client.import_optuna(source)
    space = study.spec["parameters"]
    assert {name: each["when"] for name, each in space.items() if "when" in each} == {
        "momentum": {"optimizer": ["sgd"]},
        "units1": {"layers": [2, 3]},
        "units2": {"layers": [3]},
    }
    assert (space["learning_rate"]["scale"], space["dropout"]["step"], space["units0"]["step"]) == ("log", 0.1, 8)
    assert json.dumps(space["mixed"]["values"]) == '[null, true, "1", 2.5, "nan"]'
    assert (len(study.list_trials()), study.best_trial().number) == (20, source.best_trial.number + 1)
    for words in "'learning rate' is named", "`odd` is missing", "filled in", "not JSON":
        assert words in caplog.text
    assert study.suggest(algorithm="random").number == 21
    client.import_optuna(source)
    assert (study.status().counts["total"], study.revision) == (21, 1)
    assert client.create_study(spec(warm_start=["o"])).list_trials()


@pytest.mark.parametrize(
    ("first", "second", "union"),
    [
        (IntDistribution(0, 8, step=4), IntDistribution(2, 14, step=6), (0, 14, 2)),
        (FloatDistribution(0.2, 1, step=0.2), FloatDistribution(0.5, 2, step=0.5), (0.2, 2, 0.1)),
        (FloatDistribution(0, 1, step=0.5), FloatDistribution(3, 4), (0, 4, None)),
    ],
)
def test_ranges_that_changed_are_united_also_by_a_later_import(client, first, second, union):
    source = new()
    for distribution in first, second:
        source.tell(source.ask({"x": distribution}), 1)
        study = client.import_optuna(source)
    assert tuple(map(study.spec["parameters"]["x"].get, ("min", "max", "step"))) == union
    assert len(study.list_trials()) == 2


def test_every_state_comes_over_once_and_goes_back(client, caplog):
    source = new()
    add(source, 0.1, 1, user_attrs={"seconds": 3, "note": "text"})
    add(source, 0.1, 1)
    add(source, 0.2, 4, state=TrialState.PRUNED, intermediate_values={0: 5, 1: 4})
    add(source, 0.3, state=TrialState.PRUNED, intermediate_values={0: math.nan})
    add(source, 0.4, math.inf)
    add(source, 0.5, state=TrialState.FAIL)
    running = source.ask(UNIT)
    source.enqueue_trial({"x": 0.7})
    study = client.import_optuna(source)
    states = ["succeeded", "succeeded", "stopped", "infeasible", "infeasible", "failed", "pending"]
    assert [trial.state for trial in study.list_trials()] == states
    assert study.get_trial(1).metrics == {"seconds": 3, "value": 1}
    assert "trial 6: left out, as still running" in caplog.text
    assert "`note`" in caplog.text

    def outline(other):
        kept = [trial for trial in other.trials if trial.state != TrialState.RUNNING]
        return repr([(t.state, t.params, t.values and float(t.value), [*t.intermediate_values]) for t in kept])

    assert outline(study.to_optuna()) == outline(source)
    study.update(run={"command": "echo value=1"})
    client.import_optuna(source)
    assert len(study.list_trials()) == 7

    source.tell(running, 0.5)
    source.optimize(lambda trial: trial.report(2, 0) or trial.suggest_float("x", 0, 1), n_trials=1)
    for _ in range(2):
        client.import_optuna(source)
        assert [trial.metrics for trial in study.list_trials()[6:]] == [{"value": 0.7}, {"value": 0.5}]


def test_an_interrupted_import_carries_on_and_no_other_study_is_added_to(client, monkeypatch):
    source, other = new(), new()
    for value in range(4):
        add(source, 0.5, value)
    add(other, 0.5, 9)
    real = tunery.Study.add_trial

    def add_two(study, *arguments, **options):
        if real(study, *arguments, **options).number == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(tunery.Study, "add_trial", add_two)
        with pytest.raises(KeyboardInterrupt):
            client.import_optuna(source)
    assert [trial.metrics["value"] for trial in client.import_optuna(source).list_trials()] == [0, 1, 2, 3]
    with pytest.raises(tunery.AlreadyExistsError, match="another Optuna study"):
        client.import_optuna(other)
    with pytest.raises(tunery.AlreadyExistsError, match="was not imported"):
        client.import_optuna(source, client.create_study(spec()).name)
    with pytest.raises(tunery.InvalidArgumentError, match="no search space"):
        client.import_optuna(new("empty"))


def test_objectives_and_constraints_give_the_same_front_on_both_sides(client):
    source = new(directions=["minimize", "maximize"])
    source.set_metric_names(["cost", "gain"])
    for x, values, excess in (0.1, [0, 9], 1), (0.2, [1, 2], 0), (0.3, [2, 3], -1), (0.4, [3, 1], -1):
        add(source, x, values=values, system_attrs={"constraints": [excess]})
    study = client.import_optuna(source)
    assert study.spec["constraints"] == [{"metric": "constraint_0", "max": 0}]
    assert [trial.number for trial in study.best_trials()] == [2, 3]
    assert len(client.import_optuna(source).list_trials()) == 4
    back = study.to_optuna()
    assert (back.metric_names, back.directions) == (source.metric_names, source.directions)
    assert [(trial.number, constraints_of(trial)) for trial in back.best_trials] == [(1, {"0": 0}), (2, {"0": -1})]


def test_what_optuna_cannot_express_survives_a_round_trip(client, tmp_path, caplog):
    space = {
        "shape": {"type": "categorical", "values": [[1, 2], {"a": 1}, "plain"]},
        "flag": {"type": "categorical", "values": [1, True, 1.0]},
        "batch": {"type": "discrete", "values": [16, 32]},
        "width": {"type": "int", "min": 8, "max": 64, "step": 8, "scale": "log"},
        "x": {"type": "float", "min": 0, "max": 1, "step": 0.3, "when": {"flag": [True, 1.0]}},
    }
    bounds = [{"metric": "size", "min": 1, "max": 5}]
    study = client.create_study(spec(parameters=space, constraints=bounds, algorithm={"name": "random", "seed": 1}))
    trials = study.suggest_many(7, lease=None)
    for trial, size in zip(trials, (9, 2, 3), strict=False):
        trial.report({"loss": 7}, 0.5)
        trial.complete({"loss": trial.number, "size": size})
    trials[3].complete(0)
    trials[4].fail("broke")
    trials[5].infeasible("too big")
    trials[6].release()

    exported = study.to_optuna(path := tmp_path / "new.log")
    assert exported.best_trial.number + 1 == study.best_trial().number == 2
    assert json.loads(exported.best_params["shape"]) == trials[1]["shape"]
    for words in "JSON text", "no step", "counted from 0", "infeasible, so failed":
        assert words in caplog.text
    before = path.read_bytes()
    with pytest.raises(tunery.AlreadyExistsError):
        study.to_optuna(path)
    assert path.read_bytes() == before

    back = client.import_optuna(exported, "back")
    assert summary(back) == summary(study)
    assert (back.spec["parameters"], back.spec["constraints"]) == (study.spec["parameters"], bounds)

    distributions = {name: each for trial in exported.trials for name, each in trial.distributions.items()}
    exported.optimize(lambda trial: len([trial._suggest(*pair) for pair in distributions.items()]), n_trials=3)
    assert client.import_optuna(exported, "back").status().counts["succeeded"] == 7


def test_a_parameter_that_is_asked_for_under_either_of_two_choices_gets_alternatives(client):
    def objective(trial):
        method = trial.suggest_categorical("method", ["full", "lora", "prefix"])
        if trial.suggest_categorical("quantize", [False, True]) or method == "lora":
            trial.suggest_int("rank", 1, 64)
        return 0

    (source := new()).optimize(objective, n_trials=30)
    when = client.import_optuna(source).spec["parameters"]["rank"]["when"]
    assert when == [{"method": ["lora"]}, {"quantize": [True]}]


def test_alternatives_survive_a_round_trip_and_a_default_is_named_as_lost(client, caplog):
    flag = {"type": "categorical", "values": [False, True]}
    rank = {"type": "discrete", "values": [8, 16], "default": 16, "when": [{"a": [True]}, {"b": [True]}]}
    study = client.create_study(spec(parameters={"a": flag, "b": flag, "rank": rank}, algorithm="grid"))
    study.optimize(lambda _: 1)
    back = client.import_optuna(study.to_optuna(), "back")
    assert (back.spec["parameters"]["rank"]["when"], summary(back)) == (rank["when"], summary(study))
    assert "no place for `algorithm`, `default`, `when`" in caplog.text


def test_importing_more_trials_keeps_a_default_that_the_study_was_given(client):
    add(source := new(), 0.5, 1)
    client.import_optuna(source).update(parameters={"x": {"type": "float", "min": 0, "max": 1, "default": 0.5}})
    add(source, 0.25, 2)
    assert client.import_optuna(source).spec["parameters"]["x"]["default"] == 0.5


def test_each_repeat_is_exported_as_a_trial_with_its_seed(client, caplog):
    study = client.create_study(spec(repeats=2, algorithm="random", budget={"max_trials": 4}))
    study.optimize(lambda trial: trial.number)
    exported = [(each.params, each.system_attrs["tunery"]["seed"]) for each in study.to_optuna().trials]
    assert exported == [(trial.parameters, trial.seed) for trial in study.list_trials()]
    assert len({point["x"] for point, _ in exported}) == 2
    assert "the luckiest run" in caplog.text


def test_normal_and_quantised_parameters_are_exported_with_what_is_lost_named(client, caplog):
    space = {
        "bell": {"type": "float", "mean": 0, "std": 1},
        "tenths": {"type": "float", "mean": 0, "std": 1, "scale": "log", "quantum": 0.1},
        "clipped": {"type": "int", "min": 2, "max": 10, "quantum": 5},
        "fine": {"type": "float", "min": 0.001, "max": 100, "quantum": 1, "when": {"clipped": [2]}},
    }
    study = client.create_study(spec(parameters=space, require="bell < 10 * clipped", algorithm="random"))
    point = {"bell": -40.0, "tenths": 0.0, "clipped": 2, "fine": 0.001}
    study.add_trial(point, 1)
    study.update(parameters=space | {"bell": {"type": "float", "mean": 5, "std": 0.1, "max": 5}})
    assert 4.4 < study.suggest()["bell"] <= 5
    exported = study.to_optuna()
    assert exported.best_params == point
    found = exported.best_trial.distributions
    assert (found["bell"].low, found["bell"].high) == (-40, 5)
    assert (found["tenths"].step, found["clipped"].choices, found["fine"].step) == (0.1, (2, 5, 10), None)
    assert "no normal distribution" in caplog.text
    assert "`fine` is not rounded" in caplog.text


def test_trials_outside_a_narrowed_space_are_exported(client):
    study = client.create_study(spec())
    study.add_trial({"x": 0.9}, 1)
    study.update(parameters={"x": {"type": "float", "min": 0, "max": 0.5}})
    assert study.to_optuna().best_params == {"x": 0.9}
