"""Which of a study's trials an analysis rests on."""

import random
from dataclasses import dataclass
from functools import cache, cached_property

from tunery_server.search import Observation
from tunery_server.search.analysis.results import PointResult, point_results
from tunery_server.search.estimates import LEADERS, NoiseModel
from tunery_server.store import trials
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import StudyRecord, TrialRecord, TrialState
from tunery_server.studies import observations
from tunery_server.studies.repository import Repository
from tunery_server.studies.results.pooling import Estimator
from tunery_server.studies.spec import diff
from tunery_server.studies.spec.definition import Definition

FIRST_TRIALS = 300
LATER_TRIALS = 700
MOST_FAILED = 5000
FAILED = (TrialState.FAILED, TrialState.INFEASIBLE)
LEAST_RESULTS = 8
"""How many points a model needs."""


@dataclass(frozen=True)
class Sample:
    study: StudyRecord
    definition: Definition
    ended: list[TrialRecord]
    """In order. None is abandoned."""
    comparable: list[TrialRecord]
    """Those of them that ran the same code and command as the best trial."""
    failed: list[TrialRecord]
    """Also infeasible ones, and those that the sample lacks."""
    best: TrialRecord | None
    is_whole: bool

    @cached_property
    def basis(self) -> int:
        """Most versions of a running study bring only a report, and leave this as it was."""
        versions = ((trial.number, trial.version) for trial in (*self.ended, *self.failed))
        return hash((self.study.revision, self.study.best_trial, self.study.exhausted, *versions))

    @cached_property
    def estimator(self) -> Estimator:
        return Estimator.load(self.study.noise, self.definition.objectives)

    def noise(self, objective: int) -> NoiseModel:
        return self.estimator.models[objective]

    def observations(self, repository: Repository) -> list[Observation]:
        """Curves are read only if some trial was stopped, and so needs a forecast."""
        if not any(trial.state == TrialState.STOPPED for trial in self.comparable):
            return [observations.without_curves(trial, self.definition) for trial in self.comparable]
        with repository.database.read() as tx:
            return observations.read(tx, self.comparable, self.definition)

    def results(self, seen: list[Observation], objective: int) -> list[PointResult]:
        return point_results(self.definition.space, seen, objective, self.noise(objective))


def read_sample(repository: Repository, tx: Transaction, study: StudyRecord) -> Sample:
    """All trials of a small study. Of a large one the first, which explore the most, the best, and some at random."""
    definition, later = repository.definition(tx, study), range(FIRST_TRIALS + 1, study.total + 1)
    drawn = sorted(random.Random(0).sample(later, min(len(later), LATER_TRIALS)))
    found = trials.page(tx, study.id, limit=FIRST_TRIALS) + trials.numbered(tx, study.id, drawn)
    best = trials.find(tx, study.id, study.best_trial)
    is_whole = len(later) <= LATER_TRIALS
    if best and not is_whole:
        found += trials.best(tx, study.id, LEADERS) + trials.of_point(tx, study.id, best.first_trial)
        found += trials.of_point(tx, study.id, 1)  # The defaults.
    by_number = {trial.number: trial for trial in found if trial.ended and not trial.abandoned}
    ended = [by_number[number] for number in sorted(by_number)]

    @cache
    def is_comparable(revision: int) -> bool:
        assert best
        one, other = (repository.definition(tx, study, each).spec for each in (revision, best.revision))
        return not diff.affects_results(one, other)

    comparable = [trial for trial in ended if not (best and trial.worker) or is_comparable(trial.revision)]
    failed = trials.page(tx, study.id, FAILED, limit=MOST_FAILED)
    return Sample(study, definition, ended, comparable, failed, best, is_whole)
