"""Tunes a pipeline on handwritten digits. With `RandomizedSearchCV`, only the class's name would differ."""

from scipy.stats import loguniform
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from tunery.integrations.sklearn import TunerySearchCV

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), train_size=300, random_state=0)
parameters = {
    "pca__n_components": range(5, 40),
    "svc__C": loguniform(0.01, 1000),
    "svc__gamma": loguniform(1e-6, 0.1),
}
search = TunerySearchCV(make_pipeline(PCA(), SVC()), parameters, n_iter=10, random_state=0).fit(X, y)

folds = search.cv_results_["n_folds"]
print(f"{len(folds)} points in {folds.sum()} fits; the best: {search.best_params_}")
print(f"accuracy: {search.best_score_:.3f} by cross-validation, {search.score(X_test, y_test):.3f} held out")
