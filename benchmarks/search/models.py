"""Real scikit-learn models on its own data, which the seed splits. The value is the validation loss."""

import warnings
from collections.abc import Callable
from typing import Any

from sklearn import datasets
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import scale
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier

Function = Callable[[dict[str, Any]], float]

warnings.filterwarnings("ignore", category=ConvergenceWarning)


def _log(low: float, high: float, kind: str = "float", **more: Any) -> dict[str, Any]:
    return {"type": kind, "min": low, "max": high, "scale": "log", **more}


SVR_SPACE = {"C": _log(1e-3, 1e3), "gamma": _log(1e-5, 10), "epsilon": _log(1e-3, 2)}


def svr(seed: int) -> Function:
    x, y = datasets.load_diabetes(return_X_y=True)
    x, x_test, y, y_test = train_test_split(scale(x), scale(y), train_size=250, random_state=seed)
    return lambda p: 1 - SVR(max_iter=20_000, **p).fit(x, y).score(x_test, y_test)


MLP_SPACE = {
    "learning_rate_init": _log(1e-4, 1),
    "alpha": _log(1e-6, 10),
    "hidden_layer_sizes": _log(4, 96, "int"),
    "batch_size": {"type": "discrete", "values": [50, 100, 200, 400]},
    "activation": {"type": "categorical", "values": ["relu", "tanh", "logistic"]},
    "solver": {"type": "categorical", "values": ["adam", "sgd"]},
    "momentum": {"type": "float", "min": 0, "max": 0.99, "when": {"solver": ["sgd"]}},
}


def mlp(seed: int) -> Function:
    x, y = datasets.load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(x / 16, y, train_size=400, test_size=600, random_state=seed)
    return lambda p: log_loss(y_test, MLPClassifier(max_iter=10, random_state=0, **p).fit(x, y).predict_proba(x_test))


BOOSTING_SPACE = {
    "learning_rate": _log(1e-3, 2),
    "n_estimators": _log(3, 40, "int"),
    "max_depth": {"type": "int", "min": 1, "max": 6},
    "min_samples_leaf": _log(1, 100, "int"),
    "subsample": {"type": "float", "min": 0.2, "max": 1},
    "max_features": _log(0.04, 0.5),
}


def boosting(seed: int) -> Function:
    x, y = datasets.load_breast_cancer(return_X_y=True)
    x, x_test, y, y_test = train_test_split(x, y, train_size=250, random_state=seed)
    return lambda p: log_loss(y_test, GradientBoostingClassifier(random_state=0, **p).fit(x, y).predict_proba(x_test))


CHOICE_SPACE = {
    "model": {"type": "categorical", "values": ["svm", "neighbours", "tree"]},
    "C": _log(1e-3, 1e3, when={"model": ["svm"]}),
    "gamma": _log(1e-5, 10, when={"model": ["svm"]}),
    "n_neighbors": _log(1, 60, "int", when={"model": ["neighbours"]}),
    "weights": {"type": "categorical", "values": ["uniform", "distance"], "when": {"model": ["neighbours"]}},
    "max_depth": {"type": "int", "min": 1, "max": 20, "when": {"model": ["tree"]}},
    "min_samples_leaf": _log(1, 50, "int", when={"model": ["tree"]}),
}


def choice(seed: int) -> Function:
    x, y = datasets.load_digits(return_X_y=True)
    x, x_test, y, y_test = train_test_split(x / 16, y, train_size=250, test_size=600, random_state=seed)
    kinds = {
        "svm": SVC,
        "neighbours": KNeighborsClassifier,
        "tree": lambda **p: DecisionTreeClassifier(random_state=0, **p),
    }

    def error(p: dict[str, Any]) -> float:
        settings = {name: value for name, value in p.items() if name != "model"}
        return 1 - kinds[p["model"]](**settings).fit(x, y).score(x_test, y_test)

    return error
