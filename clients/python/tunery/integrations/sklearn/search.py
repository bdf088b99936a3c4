"""One search, round by round: the race says what to fit, and the proposer gives the new points."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tunery.integrations.sklearn.proposer import Outcome, Proposer
from tunery.integrations.sklearn.racing import Race
from tunery.integrations.sklearn.results import SINGLE_METRIC, Candidate, Fit, metric_names
from tunery.integrations.sklearn.space import SearchSpace

_FULL_ROUNDS = 10
_LEAST_FIRST_POINTS = 5
"""As many as the search needs before it fits a model."""


class Task(NamedTuple):
    """One fit to make."""

    params: dict[str, Any]
    split: int


class Search:
    def __init__(
        self,
        space: SearchSpace,
        random_state: np.random.RandomState,
        *,
        n_iter: int,
        n_splits: int,
        fits_per_round: int | None,
        drops: bool,
    ) -> None:
        self.space = space
        self._proposer = Proposer(space.searched_parameters(), int(random_state.randint(2**31 - 1)), n_iter)
        # Neighbouring folds are often alike, as those of a time series or of sorted rows are.
        self._split_order: list[int] = random_state.permutation(n_splits).tolist()
        covers_space = self._proposer.size is not None and self._proposer.size <= n_iter
        self.most_fits = n_splits * min(n_iter, self._proposer.size or n_iter)
        # The rounds do not depend on `n_jobs`, so a seed gives the same result on every machine.
        usual_size = max(math.ceil(self.most_fits / _FULL_ROUNDS), _LEAST_FIRST_POINTS, n_splits)
        round_size = self.most_fits if covers_space else fits_per_round or usual_size
        self._race = Race(n_splits, self.most_fits, round_size, drops=drops and not covers_space)
        self.candidates: list[Candidate] = []

    def run(self, fit_all: Callable[[list[Task]], Sequence[Fit]], metric: str | None) -> None:
        """Seeks the highest `metric`. With None, it seeks the best trade-offs between all metrics."""
        race = self._race
        while True:
            continuing, new = race.next_round()
            joining = dict.fromkeys(self._add_points(new, metric), race.first_folds)
            folds = (continuing | joining) or race.last_round()
            for candidate, entrant in zip(self.candidates, race.entrants, strict=True):
                candidate.dropped_at = entrant.dropped_at
            if not folds:
                return
            self._fit(folds, fit_all)
            if self._seeks_trade_offs(metric):
                # A point that is behind on one metric may be just what the user wants on another.
                race.stop_dropping()
            leading = self._objectives(metric)[0]
            for index in folds:
                race.entrants[index].scores = self.candidates[index].scores(leading)

    def _seeks_trade_offs(self, metric: str | None) -> bool:
        return metric is None and len(metric_names(self.candidates) or ()) > 1

    def _objectives(self, metric: str | None) -> list[str]:
        """One that no fit has a score for, as when its scorer does not suit the estimator, would fail every point."""
        names = metric_names(self.candidates) or [SINGLE_METRIC]
        if metric in names:
            return [metric]
        scored = [name for name in names if any(np.isfinite(each.scores(name)).any() for each in self.candidates)]
        return scored or names

    def _add_points(self, count: int, metric: str | None) -> range:
        """Returns their indices."""
        first = len(self.candidates)
        if count:
            self._proposer.propose(count, self._outcomes(metric))
        for point in self._proposer.points[first:]:
            self.candidates.append(Candidate(point, self.space.params(point)))
            self._race.join()
        return range(first, len(self.candidates))

    def _outcomes(self, metric: str | None) -> list[Outcome]:
        if self._seeks_trade_offs(metric):
            names = self._objectives(metric)
            means = [tuple(float(np.mean(each.scores(name))) for name in names) for each in self.candidates]
            return [Outcome(each if all(map(math.isfinite, each)) else None) for each in means]
        # An estimate's error is a standard one, and the search takes a bound.
        return [Outcome((each.mean,), 2 * each.error) if each else Outcome(None) for each in self._race.estimates()]

    def _splits_of(self, index: int) -> list[int]:
        start = self._race.entrants[index].start
        return self._split_order[start:] + self._split_order[:start]

    def _fit(self, folds: dict[int, int], fit_all: Callable[[list[Task]], Sequence[Fit]]) -> None:
        """`folds` says how many each of these candidates is to have had."""
        wanted = [
            (self.candidates[index], split)
            for index, count in folds.items()
            for split in self._splits_of(index)[len(self.candidates[index].fits) : count]
        ]
        fits = fit_all([Task(candidate.params, split) for candidate, split in wanted])
        for (candidate, split), fit in zip(wanted, fits, strict=True):
            candidate.fits[split] = fit
