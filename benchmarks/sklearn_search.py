"""Compares `TunerySearchCV` with `RandomizedSearchCV` at the same number of fits, on real data sets.

Run it from the checkout as `python -m benchmarks.sklearn_search`. It needs scikit-learn and pandas, and no network.
"""

import argparse
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import plotly.data
from scipy.stats import expon, loguniform, randint, uniform
from sklearn import datasets
from sklearn.base import is_classifier
from sklearn.decomposition import PCA
from sklearn.linear_model import ElasticNet, SGDClassifier
from sklearn.model_selection import RandomizedSearchCV, train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor

from tunery.integrations.sklearn import TunerySearchCV

FOLDS = 5
MOST_TRAINING_ROWS = 400


class Problem(NamedTuple):
    load: Callable[..., tuple[Any, Any]]
    estimator: Any
    parameters: Any


class Result(NamedTuple):
    """An error is 1 less the estimator's own score: accuracy, or R² for a regression."""

    cv_error: float
    held_out_error: float
    points: int
    cpu_seconds: float


def load_gapminder(return_X_y: bool) -> tuple[Any, Any]:
    """Life expectancy, by country and year."""
    table = plotly.data.gapminder(centroids=True)
    columns = [table.year, np.log(table["pop"]), np.log(table.gdpPercap), table.centroid_lon, table.centroid_lat]
    return np.nan_to_num(np.column_stack(columns)), table.lifeExp.to_numpy()


PROBLEMS = {
    "digits, SVC of two kernels": Problem(
        datasets.load_digits,
        SVC(),
        [
            {"kernel": ["rbf"], "C": loguniform(1e-2, 1e3), "gamma": loguniform(1e-6, 1e-1)},
            {"kernel": ["poly"], "C": loguniform(1e-2, 1e3), "degree": randint(1, 6)},
        ],
    ),
    "digits, PCA and neighbours": Problem(
        datasets.load_digits,
        make_pipeline(PCA(svd_solver="covariance_eigh"), KNeighborsClassifier(algorithm="brute")),
        {
            "pca__n_components": randint(2, 60),
            "pca__whiten": [False, True],
            "kneighborsclassifier__n_neighbors": randint(1, 40),
            "kneighborsclassifier__weights": ["uniform", "distance"],
        },
    ),
    "breast cancer, SVC": Problem(
        datasets.load_breast_cancer,
        make_pipeline(StandardScaler(), SVC()),
        {"svc__C": expon(scale=100), "svc__gamma": expon(scale=0.1), "svc__class_weight": [None, "balanced"]},
    ),
    "wine, SGD": Problem(
        datasets.load_wine,
        make_pipeline(StandardScaler(), SGDClassifier(penalty="elasticnet", random_state=0)),
        {
            "sgdclassifier__alpha": loguniform(1e-6, 1),
            "sgdclassifier__l1_ratio": uniform(0, 1),
            "sgdclassifier__average": [False, True],
        },
    ),
    "diabetes, elastic net": Problem(
        datasets.load_diabetes,
        make_pipeline(PolynomialFeatures(), StandardScaler(), ElasticNet(max_iter=200)),
        {
            "polynomialfeatures__degree": [1, 2],
            "elasticnet__alpha": loguniform(1e-3, 1e2),
            "elasticnet__l1_ratio": uniform(0, 1),
        },
    ),
    "Gapminder, SVR": Problem(
        load_gapminder,
        make_pipeline(StandardScaler(), SVR()),
        {"svr__C": loguniform(1e-1, 1e2), "svr__gamma": loguniform(1e-3, 1e1), "svr__epsilon": loguniform(1e-1, 1e1)},
    ),
    "Gapminder, tree": Problem(
        load_gapminder,
        DecisionTreeRegressor(random_state=0),
        {
            "max_depth": [3, 5, 10, None],
            "min_samples_leaf": randint(1, 30),
            "max_features": uniform(0.2, 0.8),
            "splitter": ["best", "random"],
        },
    ),
}


def run(kind: type, problem: Problem, n_iter: int, seed: int) -> Result:
    """One seed gives both searches the same rows and the same folds."""
    X, y = problem.load(return_X_y=True)
    rows, classes = min(MOST_TRAINING_ROWS, len(y) * 2 // 3), y if is_classifier(problem.estimator) else None
    X, X_held_out, y, y_held_out = train_test_split(X, y, train_size=rows, stratify=classes, random_state=seed)
    start = time.process_time()
    search = kind(problem.estimator, problem.parameters, n_iter=n_iter, cv=FOLDS, random_state=seed).fit(X, y)
    seconds = time.process_time() - start
    folds = search.cv_results_.get("n_folds", [FOLDS] * n_iter)
    assert sum(folds) <= n_iter * FOLDS
    return Result(1 - search.best_score_, 1 - search.score(X_held_out, y_held_out), len(folds), seconds)


def ratio(ours: np.ndarray, theirs: np.ndarray) -> str:
    """Of the mean errors, for arrays of problems by seeds: the geometric mean over problems, and its standard error.

    The error is by jackknife. Whole seeds are left out, since problems on one data set share a seed's rows.
    """

    def over(seeds: np.ndarray) -> float:
        return float(np.exp(np.log(ours[:, seeds].mean(1) / theirs[:, seeds].mean(1)).mean()))

    seeds = np.arange(ours.shape[1])
    error = np.std([over(np.delete(seeds, each)) for each in seeds]) * np.sqrt(len(seeds) - 1)
    return f"{over(seeds):.3f} ± {error:.3f}"


def report(name: str, ours: Sequence[Sequence[Result]], theirs: Sequence[Sequence[Result]]) -> None:
    cells = [name]
    # Each is now a field by problem by seed.
    mine, peer = (np.moveaxis(np.array(each), 2, 0) for each in (ours, theirs))
    for field in 0, 1:
        lead = np.round(peer[field] - mine[field], 9)
        cells += [ratio(mine[field], peer[field]), f"{(lead > 0).sum()} : {(lead < 0).sum()}"]
    cells += [f"{mine[2].mean():.0f}", f"{mine[3].mean():.1f} : {peer[3].mean():.1f}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def compare(problems: dict[str, Problem], n_iter: int, seeds: range) -> None:
    print(f"\n| n_iter={n_iter} | CV error | won : lost | held-out error | won : lost | points | CPU seconds |")
    print("|---|---|---|---|---|---|---|")
    ours, theirs = [], []
    for name, problem in problems.items():
        ours.append([run(TunerySearchCV, problem, n_iter, seed) for seed in seeds])
        theirs.append([run(RandomizedSearchCV, problem, n_iter, seed) for seed in seeds])
        report(name, ours[-1:], theirs[-1:])
    report("all", ours, theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n-iter", type=int, default=10)
    parser.add_argument("--seeds", type=int, default=20)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # Many of the points do not converge.
    compare(PROBLEMS, arguments.n_iter, range(arguments.seeds))
