"""The estimator: scikit-learn's conventions around one `Search`.

`BaseSearchCV` gives the methods of a fitted search, the tags and the metadata routing. Its `fit` gives every point
every fold, so that is replaced. All that this package uses of scikit-learn's private names is in this module.
"""

import numbers
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import check_cv
from sklearn.model_selection._search import BaseSearchCV
from sklearn.model_selection._validation import _fit_and_score, _warn_or_raise_about_fit_failures
from sklearn.utils import check_random_state, indexable
from sklearn.utils._param_validation import Interval
from sklearn.utils.parallel import Parallel, delayed

from tunery.errors import InvalidArgumentError, TuneryError
from tunery.integrations.sklearn.results import SINGLE_METRIC, Fit, cv_results, metric_names
from tunery.integrations.sklearn.search import Search, Task
from tunery.integrations.sklearn.space import SearchSpace
from tunery.integrations.sklearn.stored_study import StoredStudy

Parameters = Mapping[str, Any] | Sequence[Mapping[str, Any]]


class TunerySearchCV(BaseSearchCV):  # type: ignore[misc]
    """Searches an estimator's parameters by cross-validation. It takes all that `RandomizedSearchCV` does.

    It chooses each point by the results so far, and drops a poor one after its first folds.

    Parameters
    ----------
    parameters : dict or list of dicts
        By name: a list, a distribution with `rvs`, or a mapping as in a study file, such as
        `{"type": "float", "min": 1e-3, "max": 1e3, "scale": "log"}`. `param_distributions` is another name for it.

    n_iter : int, default=10
        The budget: at most `n_iter` times the number of folds in fits, and the refit. The fits that dropping saves
        go to further points, so `cv_results_` usually has more than `n_iter` rows.

    early_stopping : bool, default=True
        With False, `n_iter` points each get every fold. So they do if `refit` is a function, or if there are several
        metrics and `refit` names none.

    fits_per_round : int, default=None
        About how many fits run between two decisions, and so how many can run at once. The default is a tenth of the
        budget, and at least 5 or the number of folds.

    study : str, default=None
        Keeps each fit as a tunery study of this name, with a number after it if the name is taken.

    address : str, default=None
        The manager that keeps the study, as for `tunery.connect`.

    Attributes
    ----------
    cv_results_ : dict
        Also has `n_folds`, the number of folds that each point had. The scores of its other folds are NaN. A dropped
        point ranks below every complete one, and its mean on the metric that decides is an estimate.

    study_name_ : str or None
        With `study`, the one that holds this fit; None if it could not be stored.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **BaseSearchCV._parameter_constraints,
        "parameters": [Mapping, list, tuple, None],
        "param_distributions": [Mapping, list, tuple, None],
        "n_iter": [Interval(numbers.Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
        "early_stopping": ["boolean"],
        "fits_per_round": [Interval(numbers.Integral, 1, None, closed="left"), None],
        "study": [str, None],
        "address": [str, None],
    }

    def __init__(
        self,
        estimator: Any,
        parameters: Parameters | None = None,
        *,
        param_distributions: Parameters | None = None,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: int | np.random.RandomState | None = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        early_stopping: bool = True,
        fits_per_round: int | None = None,
        study: str | None = None,
        address: str | None = None,
    ) -> None:
        super().__init__(
            estimator=estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )
        self.parameters = parameters
        self.param_distributions = param_distributions
        self.n_iter = n_iter
        self.random_state = random_state
        self.early_stopping = early_stopping
        self.fits_per_round = fits_per_round
        self.study = study
        self.address = address

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """`params` go to the estimator's `fit`, the scorer and the splitter, as in scikit-learn's own searches."""
        self._validate_params()
        if getattr(self, "_skl_callbacks", None):
            warnings.warn("TunerySearchCV calls no callbacks; use `verbose` to follow a search", stacklevel=2)
        scorers, _ = self._get_scorers()
        X, y = indexable(X, y)
        routed = self._get_routed_params_for_fit(params)
        # Listed once, since a splitter that shuffles would give each round other folds.
        splits = list(
            check_cv(self.cv, y, classifier=is_classifier(self.estimator)).split(X, y, **routed.splitter.split)
        )
        if not splits:
            raise InvalidArgumentError(
                "No fits were performed, as there are no splits; is it a used-up generator?", "cv"
            )
        search = self._new_search(len(splits))
        if self.verbose:
            print(f"Fitting up to {len(splits)} folds for each candidate, totalling at most {search.most_fits} fits")

        def fit_all(tasks: list[Task]) -> list[Fit]:
            fits: list[Fit] = parallel(
                delayed(_fit_and_score)(
                    clone(self.estimator),
                    X,
                    y,
                    parameters=task.params,
                    train=splits[task.split][0],
                    test=splits[task.split][1],
                    split_progress=(task.split, len(splits)),
                    scorer=scorers,
                    fit_params=routed.estimator.fit,
                    score_params=routed.scorer.score,
                    return_train_score=self.return_train_score,
                    return_times=True,
                    error_score=self.error_score,
                    verbose=self.verbose,
                )
                for task in tasks
            )
            # A scorer that is a function shows only now that it has several metrics.
            for scores in (fit["test_scores"] for fit in fits if isinstance(fit["test_scores"], dict)):
                self._check_refit_for_multimetric(scores)
            return fits

        with self._kept(search, len(splits)), Parallel(n_jobs=self.n_jobs, pre_dispatch=self.pre_dispatch) as parallel:
            search.run(fit_all, self._named_metric)
        self._set_results(search, len(splits), scorers)
        if self.refit:
            self._refit(X, y, routed.estimator.fit)
        return self

    @property
    def _named_metric(self) -> str | None:
        return self.refit if isinstance(self.refit, str) else None

    def _new_search(self, n_splits: int) -> Search:
        given = [each for each in (self.parameters, self.param_distributions) if each is not None]
        if len(given) != 1:
            raise InvalidArgumentError("give either `parameters` or `param_distributions`, which mean the same")
        random_state = check_random_state(self.random_state)
        return Search(
            SearchSpace(given[0], random_state),
            random_state,
            n_iter=int(self.n_iter),
            n_splits=n_splits,
            fits_per_round=self.fits_per_round,
            # The user's own rule may well prefer a point that is behind, and needs its true scores.
            drops=self.early_stopping and not callable(self.refit),
        )

    @contextmanager
    def _kept(self, search: Search, n_splits: int) -> Iterator[None]:
        """Stores the search as a study when it ends, in whatever way, if the user has asked for that."""
        if self.study is None:
            yield
            return
        stored = StoredStudy(self.study, self.address, search, type(self.estimator).__name__)
        try:
            yield
        finally:
            try:
                self.study_name_ = stored.store(self._named_metric, n_splits)
            except TuneryError as error:
                self.study_name_ = None
                # The fits may have taken hours, and their results are here whatever the manager does.
                warnings.warn(f"the search could not be kept as the study `{self.study}`: {error}", stacklevel=4)

    def _set_results(self, search: Search, n_splits: int, scorers: Any) -> None:
        fits = [fit for candidate in search.candidates for fit in candidate.fits.values()]
        _warn_or_raise_about_fit_failures(fits, self.error_score)
        self.n_splits_ = n_splits
        self.multimetric_ = metric_names(search.candidates) is not None
        self.scorer_ = getattr(scorers, "_scorers", scorers)
        metric = (self.multimetric_ and self._named_metric) or SINGLE_METRIC
        self.cv_results_ = results = cv_results(search.candidates, n_splits, metric, self.return_train_score)
        if self.refit or not self.multimetric_:
            self.best_index_ = self._select_best_index(self.refit, metric, results)
            self.best_params_ = results["params"][self.best_index_]
            if not callable(self.refit):
                self.best_score_ = results[f"mean_test_{metric}"][self.best_index_]
        if self.verbose:
            complete = (results["n_folds"] == n_splits).sum()
            print(f"Tried {len(search.candidates)} candidates in {len(fits)} fits; {complete} had every fold")

    def _refit(self, X: Any, y: Any, fit_params: Mapping[str, Any]) -> None:
        # A parameter's value may be an estimator, which must stay unfitted in the user's list.
        self.best_estimator_ = clone(self.estimator).set_params(**clone(self.best_params_, safe=False))
        data = (X,) if y is None else (X, y)
        start = time.perf_counter()
        self.best_estimator_.fit(*data, **fit_params)
        self.refit_time_ = time.perf_counter() - start
        if hasattr(self.best_estimator_, "feature_names_in_"):
            self.feature_names_in_ = self.best_estimator_.feature_names_in_
