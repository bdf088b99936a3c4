import pytest
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.decomposition import PCA

from tests.client.integrations.sklearn.estimators import ROWS, X_RANGE, Parabola, two_metrics
from tests.rig import on_sqlite
from tunery import InvalidArgumentError
from tunery.integrations.sklearn import TunerySearchCV

pytestmark = [
    on_sqlite,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.FitFailedWarning", "ignore:One or more"),
]


@pytest.fixture
def search(manager):
    return TunerySearchCV(Parabola(), X_RANGE, n_iter=2, random_state=0, study="kept", address=str(manager.address))


def test_each_point_is_a_trial_with_the_values_that_the_estimator_got(search, client):
    parameters = [{"x": loguniform(0.01, 10), "kind": [PCA(2), None]}, {"x": [20]}]
    search.set_params(parameters=parameters, n_iter=6, estimator__fails_above=15).fit(ROWS)
    study, results = client.get_study(search.study_name_), search.cv_results_
    trials = study.list_trials()
    assert [trial.parameters.get("x.1", 20) for trial in trials] == results["param_x"].tolist()
    assert {trial.parameters.get("kind") for trial in trials} == {"PCA(n_components=2)", None}
    assert study.spec["parameters"]["x.1"]["scale"] == "log"
    assert {trial.state for trial in trials} == {"succeeded", "stopped", "failed"}
    assert {trial.message for trial in trials if trial.state == "failed"} == {"ArithmeticError: it diverged"}
    assert (study.state, study.best_trial().number) == ("succeeded", search.best_index_ + 1)
    assert study.best_trial().metrics["score"] == pytest.approx(search.best_score_)


def test_each_fit_has_a_study_of_its_own(search, client):
    assert [clone(search).fit(ROWS).study_name_ for _ in range(2)] == ["kept", "kept-2"]
    assert [len(study.list_trials()) for study in client.list_studies()] == [2, 2]


@pytest.mark.parametrize(("refit", "objectives"), [("size", ["size"]), (False, ["fit", "size"])])
def test_the_objectives_are_the_metrics_that_led_the_search(search, client, refit, objectives):
    search.set_params(scoring=two_metrics, refit=refit).fit(ROWS)
    assert client.get_study("kept").status().objectives == objectives


def test_a_wrong_name_is_refused_before_any_fit(search):
    with pytest.raises(InvalidArgumentError, match="name"):
        search.set_params(study="two\nlines", estimator__fails_above=-1, error_score="raise").fit(ROWS)


def test_an_interrupted_search_keeps_what_it_has(search, client):
    calls = iter(range(7))

    def interrupting(estimator, X):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return estimator.score(X)

    with pytest.raises(KeyboardInterrupt):
        search.set_params(scoring=interrupting, early_stopping=False).fit(ROWS)
    assert [trial.state for trial in client.get_study("kept").list_trials()] == ["succeeded"]


def test_the_results_survive_a_manager_that_refuses_the_study(search, monkeypatch):
    def losing_the_token(estimator, X):
        monkeypatch.setenv("TUNERY_TOKEN", "revoked")
        return estimator.score(X)

    with pytest.warns(UserWarning, match="could not be kept as the study `kept`"):
        search.set_params(scoring=losing_the_token).fit(ROWS)
    assert (search.study_name_, search.best_estimator_.rows_) == (None, len(ROWS))
