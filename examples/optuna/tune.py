"""An Optuna script with one line changed. Run it with `python tune.py`; it needs scikit-learn."""

import optuna
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from tunery.integrations.optuna import TunerySampler

features, labels = load_wine(return_X_y=True)


def objective(trial):
    if trial.suggest_categorical("model", ["svm", "tree"]) == "svm":
        model = SVC(C=trial.suggest_float("C", 1e-3, 1e3, log=True))
    else:
        model = DecisionTreeClassifier(max_depth=trial.suggest_int("max_depth", 1, 16), random_state=0)
    return cross_val_score(make_pipeline(StandardScaler(), model), features, labels, cv=3).mean()


study = optuna.create_study(direction="maximize", sampler=TunerySampler(seed=0))
study.optimize(objective, n_trials=15)
print(f"accuracy {study.best_value:.3f} with {study.best_params}")
