"""Keeps a search as a study, for the dashboard and the command line. No other module here reaches a manager."""

import itertools
import math
import uuid
from statistics import fmean

from tunery.client import Client, connect
from tunery.errors import AlreadyExistsError
from tunery.integrations.sklearn.results import SINGLE_METRIC, Candidate, metric_names
from tunery.integrations.sklearn.search import Search
from tunery.loader import StudyFile
from tunery.study import Study
from tunery.v1.spec_pb2 import GOAL_MAXIMIZE, Budget, Objective, StudySpec


class StoredStudy:
    def __init__(self, name: str, address: str | None, search: Search, estimator_name: str) -> None:
        """Checks now that the study could be stored, so that no search is wasted on a wrong name or address."""
        self._address, self._search = address, search
        # A study with the same name and spec would be taken for this one, so each fit has a description of its own.
        description = f"A TunerySearchCV of {estimator_name}, fit {uuid.uuid4().hex[:12]}."
        self._spec = StudySpec(name=name, description=description, parameters=search.space.stored_parameters())
        with connect(address) as client:
            client.preview_study(self._file(name, [SINGLE_METRIC], trials=1))

    def store(self, metric: str | None, n_splits: int) -> str | None:
        """Returns the study's name; None if nothing was fitted."""
        if not (candidates := [each for each in self._search.candidates if each.fits]):
            return None
        metrics = metric_names(candidates) or [SINGLE_METRIC]
        with connect(self._address) as client:
            study = self._create(client, [metric] if metric in metrics else metrics, len(candidates))
            for candidate in candidates:
                self._add_trial(study, candidate, metrics, n_splits)
        return study.name

    def _file(self, name: str, objectives: list[str], trials: int) -> StudyFile:
        spec = StudySpec(
            objectives=[Objective(metric=metric, goal=GOAL_MAXIMIZE) for metric in objectives],
            budget=Budget(max_trials=trials),
        )
        spec.MergeFrom(self._spec)
        spec.name = name
        return StudyFile(spec, "")

    def _create(self, client: Client, objectives: list[str], trials: int) -> Study:
        """Clones share a name, and each has other data, so each gets the first name that is free."""
        for number in itertools.count(1):
            name = self._spec.name if number == 1 else f"{self._spec.name}-{number}"
            try:
                return client.create_study(self._file(name, objectives, trials))
            except AlreadyExistsError:
                continue
        raise AssertionError

    def _add_trial(self, study: Study, candidate: Candidate, metrics: list[str], n_splits: int) -> None:
        point, objectives = self._search.space.stored_point(candidate.point), study.last_status.objectives
        scores = {metric: candidate.scores(metric) for metric in metrics}
        means = {metric: fmean(values) for metric, values in scores.items() if all(map(math.isfinite, values))}
        errors = [fit["fit_error"] for fit in candidate.fits.values() if fit["fit_error"]]
        if errors or any(objective not in means for objective in objectives):
            study.add_trial(point, state="failed", message=_last_line(errors[0]) if errors else "a score is not finite")
            return
        means["fit_time"] = fmean(fit["fit_time"] for fit in candidate.fits.values())
        if len(candidate.fits) == n_splits:
            study.add_trial(point, means, message=f"had all {n_splits} folds")
        elif candidate.dropped_at is None:
            study.add_trial(point, state="stopped", message="the search was interrupted")
        else:
            means |= dict.fromkeys(objectives, candidate.dropped_at)
            message = f"dropped after {len(candidate.fits)} of {n_splits} folds; its score is an estimate"
            study.add_trial(point, means, state="stopped", message=message)


def _last_line(traceback: str) -> str:
    return traceback.strip().splitlines()[-1]
