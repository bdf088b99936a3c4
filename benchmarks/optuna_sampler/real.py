"""Choosing a model and its settings by cross-validation, on two of scikit-learn's own data sets.

The folds are the same for every seed, so all runs search one function.
"""

import warnings
from functools import cache
from typing import Any

from optuna import Trial
from sklearn.datasets import load_diabetes, load_digits
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

_FOLDS = KFold(3, shuffle=True, random_state=0)


@cache
def _digits() -> tuple[Any, Any]:
    images, labels = load_digits(return_X_y=True)
    return images[:600] / 16, labels[:600]


@cache
def _diabetes() -> tuple[Any, Any]:
    features, target = load_diabetes(return_X_y=True)
    return StandardScaler().fit_transform(features), (target - target.mean()) / target.std()


def digits(trial: Trial) -> float:
    """The error rate on the first 600 images."""
    steps: list[Any] = []
    if trial.suggest_categorical("pca", [False, True]):
        steps.append(PCA(trial.suggest_int("components", 2, 50), svd_solver="covariance_eigh"))
    model = trial.suggest_categorical("model", ["svm", "neighbours", "tree"])
    if model == "svm":
        kernel = trial.suggest_categorical("kernel", ["rbf", "poly", "sigmoid"])
        degree = trial.suggest_int("degree", 2, 5) if kernel == "poly" else 3
        c, gamma = trial.suggest_float("C", 1e-3, 1e3, log=True), trial.suggest_float("gamma", 1e-4, 10, log=True)
        # With a polynomial kernel on a few components, the solver may never end.
        steps.append(SVC(C=c, kernel=kernel, degree=degree, gamma=gamma, max_iter=10_000))
    elif model == "neighbours":
        weights = trial.suggest_categorical("weights", ["uniform", "distance"])
        steps.append(KNeighborsClassifier(trial.suggest_int("neighbours", 1, 50, log=True), weights=weights))
    else:
        depth, leaf = trial.suggest_int("max_depth", 2, 32, log=True), trial.suggest_int("min_samples_leaf", 1, 20)
        steps.append(DecisionTreeClassifier(max_depth=depth, min_samples_leaf=leaf, random_state=0))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return float(1 - cross_val_score(make_pipeline(*steps), *_digits(), cv=_FOLDS).mean())


def diabetes(trial: Trial) -> float:
    """The mean squared error, as a share of the target's variance."""
    model = trial.suggest_categorical("model", ["svm", "linear", "neighbours", "tree"])
    if model == "svm":
        c, gamma = trial.suggest_float("C", 1e-2, 1e2, log=True), trial.suggest_float("gamma", 1e-4, 10, log=True)
        regressor = SVR(C=c, gamma=gamma, epsilon=trial.suggest_float("epsilon", 0, 1))
    elif model == "linear":
        alpha = trial.suggest_float("alpha", 1e-4, 10, log=True)
        regressor = ElasticNet(alpha, l1_ratio=trial.suggest_float("l1_ratio", 0.01, 1), max_iter=10_000)
    elif model == "neighbours":
        weights = trial.suggest_categorical("weights", ["uniform", "distance"])
        regressor = KNeighborsRegressor(trial.suggest_int("neighbours", 1, 100, log=True), weights=weights)
    else:
        depth, leaf = trial.suggest_int("max_depth", 1, 12), trial.suggest_int("min_samples_leaf", 1, 60)
        regressor = DecisionTreeRegressor(max_depth=depth, min_samples_leaf=leaf, random_state=0)
    return float(-cross_val_score(regressor, *_diabetes(), cv=_FOLDS, scoring="neg_mean_squared_error").mean())
