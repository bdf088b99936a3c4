"""The fits of one search, and `cv_results_`, in which some points have had only some of the folds."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Fit = Mapping[str, Any]
"""As scikit-learn reports one: `test_scores`, `train_scores` if asked for, `fit_time`, `score_time` and `fit_error`."""

SINGLE_METRIC = "score"


@dataclass
class Candidate:
    """A point, and how it did."""

    point: Mapping[str, Any]
    params: dict[str, Any]
    fits: dict[int, Fit] = field(default_factory=dict)
    """By the number of the split, in the order in which they were taken."""
    dropped_at: float | None = None
    """If it was dropped, the mean over all folds that was expected of it, on the metric that decides."""

    def scores(self, metric: str, key: str = "test_scores") -> list[float]:
        # Where a scorer that is a function has several metrics, a fit that fails still has a single number.
        found = (fit[key] for fit in self.fits.values())
        return [float(each[metric] if isinstance(each, dict) else each) for each in found]


def metric_names(candidates: Iterable[Candidate]) -> list[str] | None:
    """None for a single metric, which has no name."""
    scores = (fit["test_scores"] for candidate in candidates for fit in candidate.fits.values())
    return next((list(each) for each in scores if isinstance(each, dict)), None)


def cv_results(candidates: Sequence[Candidate], n_splits: int, deciding: str, has_train_scores: bool) -> dict[str, Any]:
    """With the keys of scikit-learn's own, in their order, and then `n_folds`."""
    results: dict[str, Any] = {}
    for time in "fit_time", "score_time":
        results |= _statistics(time, [[fit[time] for fit in each.fits.values()] for each in candidates])
    results |= _param_columns([each.params for each in candidates])
    results["params"] = [each.params for each in candidates]
    n_folds = np.array([len(each.fits) for each in candidates])
    for metric in metric_names(candidates) or [SINGLE_METRIC]:
        results |= _score_columns(candidates, n_splits, "test", metric)
        means = results[f"mean_test_{metric}"]
        if metric == deciding:
            _expect_of_dropped(means, candidates, metric)
        results[f"rank_test_{metric}"] = _ranks(means, n_folds == n_splits)
        if has_train_scores:
            results |= _score_columns(candidates, n_splits, "train", metric)
    return results | {"n_folds": n_folds}


def _statistics(name: str, rows: Sequence[Sequence[float]]) -> dict[str, NDArray[Any]]:
    with np.errstate(invalid="ignore"):
        means, stds = np.array([(np.mean(row), np.std(row)) for row in rows]).T.copy()
    return {f"mean_{name}": means, f"std_{name}": stds}


def _score_columns(candidates: Sequence[Candidate], n_splits: int, part: str, metric: str) -> dict[str, NDArray[Any]]:
    table = np.full((n_splits, len(candidates)), np.nan)
    for index, candidate in enumerate(candidates):
        table[list(candidate.fits), index] = candidate.scores(metric, f"{part}_scores")
    rows = [table[sorted(candidate.fits), index].tolist() for index, candidate in enumerate(candidates)]
    statistics = _statistics(f"{part}_{metric}", rows)
    if not np.isfinite(means := statistics[f"mean_{part}_{metric}"]).all():
        warnings.warn(f"One or more of the {part} scores are non-finite: {means}", UserWarning, stacklevel=1)
    return {f"split{split}_{part}_{metric}": table[split] for split in range(n_splits)} | statistics


def _expect_of_dropped(means: NDArray[Any], candidates: Sequence[Candidate], metric: str) -> None:
    """The plain mean of a point that had only an easy fold could top the column, and users sort by that."""
    # An estimate alone might give an accuracy below 0.
    lowest = min((score for each in candidates for score in each.scores(metric) if np.isfinite(score)), default=0.0)
    for index, candidate in enumerate(candidates):
        if candidate.dropped_at is not None:
            means[index] = max(candidate.dropped_at, lowest)


def _ranks(means: NDArray[Any], is_complete: NDArray[Any]) -> NDArray[np.int32]:
    """Complete points come first, then the others, then those with no score. Equal ones share the best rank."""
    keys = [
        (2, 0.0) if np.isnan(mean) else (0 if complete and mean > -np.inf else 1, -mean)
        for mean, complete in zip(means, is_complete, strict=True)
    ]
    ranks: dict[tuple[int, float], int] = {}
    for rank, key in enumerate(sorted(keys), start=1):
        ranks.setdefault(key, rank)
    return np.array([ranks[key] for key in keys], dtype=np.int32)


def _param_columns(all_params: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Each is masked where a point lacks the parameter."""
    columns = {}
    for name in dict.fromkeys(name for params in all_params for name in params):
        values = {index: params[name] for index, params in enumerate(all_params) if name in params}
        is_numeric = all(isinstance(value, int | float | np.number | np.bool_) for value in values.values())
        dtype = np.array(list(values.values())).dtype if is_numeric else np.dtype(object)
        column = np.ma.MaskedArray(np.empty(len(all_params), dtype), mask=True)
        for index, value in values.items():
            column[index] = value
        columns[f"param_{name}"] = column
    return columns
