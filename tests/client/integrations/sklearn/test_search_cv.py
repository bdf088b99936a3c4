import os
import pickle
import re
import runpy

import joblib
import numpy as np
import pandas as pd
import psutil
import pytest
import sklearn
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import make_scorer, mean_squared_error
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    RandomizedSearchCV,
    TimeSeriesSplit,
    cross_validate,
)
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator, estimator_checks_generator

from tests.client.integrations.sklearn.estimators import ROWS, X_RANGE, Parabola, two_metrics
from tests.rig import ROOT, python
from tunery.integrations.sklearn import TunerySearchCV

X, Y = (each[np.random.RandomState(0).permutation(150)[:60]] for each in load_iris(return_X_y=True))
ALPHAS = {"alpha": loguniform(1e-2, 1e3)}
GROUPS, WEIGHTS = np.arange(60) % 6, np.linspace(0.1, 2, 60)


def parabola(**options):
    options = {"n_iter": 6, "random_state": 0, **options}
    return TunerySearchCV(options.pop("estimator", Parabola()), X_RANGE, **options).fit(ROWS)


def assert_scores_are_those_of_a_grid_search(search, *data, cv=None, **params):
    """For every fit that the search has made."""
    results = search.cv_results_
    grid = [{name: [value] for name, value in each.items()} for each in results["params"]]
    options = {name: getattr(search, name) for name in ("scoring", "refit", "return_train_score")}
    theirs = GridSearchCV(search.estimator, grid, cv=cv or search.cv, **options).fit(*data, **params)
    assert list(results) == [*theirs.cv_results_, "n_folds"]
    is_complete = results["n_folds"] == search.n_splits_
    for key, expected in theirs.cv_results_.items():
        if re.match(r"split\d|(mean|std)_(test|train)", key):
            known = ~np.isnan(results[key]) if key.startswith("split") else is_complete
            assert known[is_complete].all()
            np.testing.assert_allclose(results[key][known], expected[known])
        elif key.startswith("param_"):
            assert (results[key].dtype, results[key].tolist()) == (expected.dtype, expected.tolist())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("estimator", "name"), [(Ridge(), "alpha"), (Pipeline([("model", RidgeClassifier())]), "model__alpha")]
)
def test_it_passes_the_estimator_checks_as_the_searches_of_scikit_learn_do(estimator, name):
    options = {"param_distributions": {name: [0.1, 1.0]}, "cv": 2, "error_score": "raise", "random_state": 0}
    checks = check_estimator(TunerySearchCV(estimator, **options), on_fail=None)
    assert sum(each["status"] == "passed" for each in checks) > 40
    failed = {each["check_name"] for each in checks if each["status"] == "failed"}
    peer_checks = {
        check.func.__name__: (peer, check)
        for peer, check in estimator_checks_generator(RandomizedSearchCV(estimator, **options))
    }
    for peer, check in (peer_checks[name] for name in failed):
        with pytest.raises((AssertionError, AttributeError, TypeError, ValueError)):
            check(peer)


def test_the_example(capsys):
    runpy.run_path(str(ROOT / "examples/sklearn/search.py"))
    assert float(re.search(r"([\d.]+) held out", capsys.readouterr().out)[1]) > 0.93


def test_the_fits_that_dropping_saves_go_to_more_points(capsys):
    search = parabola(verbose=2)
    fits = capsys.readouterr().out.count("[CV] END")
    assert 25 < fits == search.cv_results_["n_folds"].sum() <= 30
    assert len(search.cv_results_["params"]) > 6
    assert search.best_params_["x"] == pytest.approx(0.3, abs=0.03)
    assert search.best_estimator_.rows_ == len(ROWS)


@pytest.mark.parametrize("seed", range(4))
def test_a_dropped_point_neither_wins_nor_outranks_a_complete_one_whichever_fold_it_had(seed):
    search = parabola(random_state=seed, n_iter=5)
    results = pd.DataFrame(search.cv_results_)
    complete, dropped = results[results.n_folds == 5], results[results.n_folds < 5]
    assert complete.rank_test_score.max() < dropped.rank_test_score.min()
    assert results.mean_test_score.argmax() == search.best_index_
    np.testing.assert_allclose(results.mean_test_score, -((results.param_x - 0.3) ** 2), atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {"early_stopping": False},
        {"refit": lambda results: int(np.argmax(results["param_x"]))},
        {"scoring": two_metrics, "refit": False},
    ],
)
def test_every_point_has_every_fold_if_asked_or_if_the_best_score_need_not_win(options):
    assert parabola(**options).cv_results_["n_folds"].tolist() == [5] * 6


def test_a_metric_that_no_point_has_does_not_hold_up_the_search_for_the_others():
    scoring = {"broken": lambda *_: np.nan, "fit": lambda estimator, X, y=None: estimator.score(X)}
    with pytest.warns(UserWarning, match="non-finite"):
        search = TunerySearchCV(Parabola(), X_RANGE, scoring=scoring, refit=False, random_state=0).fit(ROWS)
    assert search.cv_results_["n_folds"].tolist() == [5] * 10
    assert search.cv_results_["mean_test_fit"].max() > -1e-5


def test_a_function_as_refit_chooses_the_winner():
    search = parabola(n_iter=3, refit=lambda results: int(np.argmax(results["param_x"])))
    assert search.best_estimator_.x == max(search.cv_results_["param_x"])


def test_the_metric_that_refit_names_leads_the_search():
    search = parabola(scoring=two_metrics, refit="size")
    assert search.best_score_ == search.best_params_["x"] > 0.95


def test_several_metrics_with_no_choice_among_them_are_refused_before_the_search(capsys):
    with pytest.raises(ValueError, match="refit must be set to a scorer key"):
        parabola(scoring=two_metrics, refit="sise", verbose=2)
    assert capsys.readouterr().out.count("[CV] END") == 5


def test_a_space_that_the_budget_covers_gives_the_result_of_a_grid_search():
    model = Pipeline([("reduce", "passthrough"), ("model", Ridge())])
    grid = [{"reduce": [None, pca := PCA(1)], "model__alpha": [0.1, 100]}, {"model": [SVC()]}]
    ours, theirs = TunerySearchCV(model, param_distributions=grid).fit(X, Y), GridSearchCV(model, grid).fit(X, Y)
    assert ours.cv_results_["n_folds"].tolist() == [5] * 5
    assert (ours.best_params_, ours.best_score_) == (theirs.best_params_, theirs.best_score_)
    assert not hasattr(pca, "components_")


def test_the_defaults_of_a_study_file_are_the_first_point():
    kind = {"type": "categorical", "values": [(1,), (2, 2)], "default": (2, 2)}
    search = TunerySearchCV(Parabola(), {"x": X_RANGE["x"] | {"default": 0.9}, "kind": kind}, n_iter=2).fit(ROWS)
    assert search.cv_results_["params"][0] == {"kind": (2, 2), "x": 0.9}


def test_several_metrics_train_scores_and_weights_are_as_in_a_grid_search():
    scoring = {"r2": "r2", "error": "neg_mean_absolute_error"}
    search = TunerySearchCV(
        Ridge(), ALPHAS, n_iter=5, cv=3, scoring=scoring, refit="error", return_train_score=True, random_state=0
    ).fit(X, Y, sample_weight=WEIGHTS)
    assert_scores_are_those_of_a_grid_search(search, X, Y, sample_weight=WEIGHTS)
    assert search.score(X, Y) == pytest.approx(-np.abs(search.predict(X) - Y).mean())


@pytest.mark.parametrize(
    ("cv", "params"),
    [(GroupKFold(3), {"groups": GROUPS}), (TimeSeriesSplit(3), {}), ([(np.arange(40), np.arange(40, 60))], {})],
)
def test_a_splitter_gives_the_folds(cv, params):
    search = TunerySearchCV(Ridge(), ALPHAS, n_iter=4, cv=cv, random_state=0).fit(X, Y, **params)
    assert_scores_are_those_of_a_grid_search(search, X, Y, **params)


def test_a_generator_of_splits_serves_every_round():
    search = TunerySearchCV(Ridge(), ALPHAS, n_iter=4, cv=KFold(3).split(X), random_state=0).fit(X, Y)
    assert_scores_are_those_of_a_grid_search(search, X, Y, cv=3)
    with pytest.raises(ValueError, match="used-up generator"):
        search.fit(X, Y)


def test_a_splitter_that_shuffles_gives_all_points_the_same_folds():
    search = parabola(n_iter=4, cv=KFold(5, shuffle=True), scoring=lambda _, X: X.sum(), early_stopping=False)
    assert len(set(search.cv_results_["split0_test_score"])) == 1


def test_among_many_folds_no_point_is_judged_on_a_few():
    search = parabola(n_iter=4, cv=LeaveOneOut())
    assert min(search.cv_results_["n_folds"]) == 2


def test_metadata_is_routed_to_the_estimator_the_scorer_and_the_splitter():
    with sklearn.config_context(enable_metadata_routing=True):
        model = Ridge().set_fit_request(sample_weight="training")
        scoring = make_scorer(mean_squared_error, greater_is_better=False).set_score_request(sample_weight="testing")
        params = {"training": WEIGHTS, "testing": WEIGHTS[::-1], "groups": GROUPS}
        search = TunerySearchCV(model, ALPHAS, n_iter=3, cv=GroupKFold(3), scoring=scoring).fit(X, Y, **params)
        assert_scores_are_those_of_a_grid_search(search, X, Y, **params)


def test_a_precomputed_kernel_is_cut_both_ways():
    search = TunerySearchCV(SVC(kernel="precomputed"), {"C": [0.01, 1]}, cv=2).fit(X @ X.T, Y)
    assert_scores_are_those_of_a_grid_search(search, X @ X.T, Y)


@pytest.mark.filterwarnings("ignore:One or more of the test scores")
@pytest.mark.parametrize("error_score", [np.nan, -np.inf])
@pytest.mark.parametrize("options", [{}, {"scoring": two_metrics, "refit": "fit"}])
def test_a_point_that_fails_costs_one_fit_and_ranks_last(error_score, options):
    with pytest.warns(FitFailedWarning, match="it diverged"):
        search = parabola(estimator=Parabola(fails_above=0.45), n_iter=5, error_score=error_score, **options)
    results = pd.DataFrame(search.cv_results_)
    ranks, has_failed = results[f"rank_test_{options.get('refit', 'score')}"], results.param_x > 0.45
    assert set(results.n_folds[has_failed]) == {1}
    assert ranks[has_failed].min() > ranks[~has_failed].max()


def test_a_finite_error_score_counts_as_a_score():
    with pytest.warns(FitFailedWarning):
        search = parabola(estimator=Parabola(fails_above=0.45), n_iter=5, error_score=-1000)
    results = pd.DataFrame(search.cv_results_)
    assert results.mean_test_score[results.param_x > 0.45].max() < -900
    assert search.best_params_["x"] <= 0.45


def test_failures_are_raised_if_asked_or_if_nothing_else_is_left():
    with pytest.raises(ArithmeticError):
        parabola(estimator=Parabola(fails_above=0.45), error_score="raise")
    with pytest.raises(ValueError, match=r"All the \d+ fits failed"):
        parabola(estimator=Parabola(fails_above=-1), n_iter=2)
    with pytest.raises(ValueError, match="Invalid parameter 'x'"):
        parabola(estimator=Ridge())


@pytest.mark.parametrize("options", [{}, {"parameters": ALPHAS, "param_distributions": ALPHAS}])
def test_the_parameters_are_given_under_one_of_their_names(options):
    with pytest.raises(ValueError, match="either `parameters` or `param_distributions`"):
        TunerySearchCV(Ridge(), **options).fit(X, Y)


def test_a_seed_gives_one_result_after_cloning_or_pickling_and_with_any_n_jobs():
    first = parabola()
    with joblib.parallel_config("threading"):
        again = clone(pickle.loads(pickle.dumps(first))).set_params(n_jobs=3).fit(ROWS)
    assert again.cv_results_["params"] == first.cv_results_["params"] != parabola(random_state=1).cv_results_["params"]


def test_it_nests_in_a_cross_validation_and_leaves_no_file_or_process(home):
    children = psutil.Process().children()
    search = TunerySearchCV(RidgeClassifier(), ALPHAS, n_iter=4, cv=3, random_state=0)
    outer = cross_validate(Pipeline([("search", search)]), X, Y, cv=2, error_score="raise")
    assert outer["test_score"].min() > 0.6
    assert not [*home.iterdir(), *os.listdir(), *set(psutil.Process().children()) - set(children)]


def test_a_plain_fit_loads_no_manager_and_leaves_blas_its_threads():
    script = """
import sys
from threadpoolctl import threadpool_info, threadpool_limits
from tunery.integrations.sklearn import TunerySearchCV
from tests.client.integrations.sklearn.estimators import *
threadpool_limits(2, "blas")
TunerySearchCV(Parabola(), X_RANGE, n_iter=6).fit(ROWS)
print({each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"})
print([name for name in ("sqlalchemy", "tunery_server.search.surrogate.fit") if name in sys.modules])
"""
    output = python(f"import sys; sys.path.append({str(ROOT)!r})\n{script}", forked=False).stdout
    assert output.splitlines() == ["{2}", "['tunery_server.search.surrogate.fit']"]
