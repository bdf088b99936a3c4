"""Keeps each study's algorithm up with the stored trials, and has it propose points outside any transaction."""

import random
import threading
import time
import weakref
from collections import OrderedDict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

from tunery.v1 import spec_pb2
from tunery_server.search import Algorithm, AlgorithmError, Suggester, Suggestion
from tunery_server.search.sweep import Taken
from tunery_server.store import studies, trials
from tunery_server.store.engine.database import Database
from tunery_server.store.records import StudyRecord, TrialRecord
from tunery_server.studies import observations, warm_start
from tunery_server.studies.spec.definition import Definition

PAGE = 500
KEPT_ALGORITHMS = 9
"""For each revision: its own algorithm, and the latest few that single calls have named."""

_PROPOSERS: "weakref.WeakKeyDictionary[Definition, OrderedDict[bytes | None, Proposer]]" = weakref.WeakKeyDictionary()
_PROPOSERS_LOCK = threading.Lock()


@dataclass
class Proposals:
    """Points for one caller that are yet to be stored."""

    is_own: bool = True
    """False for a call that names another algorithm than the study's."""
    basis: tuple[str, int, int] | None = None
    """What they were made for; see `_basis`."""
    asked: int = 0
    suggestions: Sequence[Suggestion] = ()
    """Fewer than were asked for where the algorithm has no more."""
    stored_from: int | None = None
    """The number of the first trial, once all have been claimed."""
    has_collided: bool = False

    def claim(self, study: StudyRecord, count: int, taken: Taken) -> Sequence[Suggestion] | None:
        """For `count` new trials of the locked study. None where these are too few or out of date."""
        if self.basis != _basis(study) or self.asked < count:
            return None
        claimed = self.suggestions[:count]
        if claimed and taken([each.key for each in claimed if each.repeat_of is None]):
            self.has_collided = True
            return None
        if len(claimed) == self.asked:
            self.stored_from = study.total + 1
        return claimed


@dataclass
class _SharedBatch:
    """The points that follow from one fit, for all the callers who were waiting when it began."""

    basis: tuple[str, int, int]
    callers: Collection[object]
    suggestions: Iterator[Suggestion]
    next_number: int
    """The trial number that its next point is meant for."""


class Proposer:
    """One algorithm of one revision of a study. It is a cache, and reads only the trials that have changed.

    Callers take turns. Those who wait together share one fit: the first has the algorithm read the trials once, and
    announces all of their points as one batch. Each then takes its own from that batch, in its turn.
    """

    def __init__(self, algorithm: Algorithm, *, is_own: bool, races: bool) -> None:
        self.algorithm = algorithm
        self._is_own = is_own
        self._suggester = Suggester(algorithm, races=races)
        self._turn = threading.Lock()
        self._waiting: dict[object, int] = {}
        """How many points each caller wants."""
        self._batch: _SharedBatch | None = None
        self._salt = 0
        """Added to the trial numbers that seed the next batch, after a collision with another manager."""
        self._failure = (0.0, "")
        self._read_up_to: tuple[int, int] | None = None
        self._corrections = 0
        self._earlier: dict[str, Any] | None = None

    @staticmethod
    def of(definition: Definition, other: spec_pb2.Algorithm | None = None) -> "Proposer":
        """For the study's own algorithm, or another. It lives no longer than the definition."""
        key = None if other is None else other.SerializeToString(deterministic=True)
        with _PROPOSERS_LOCK:
            kept = _PROPOSERS.setdefault(definition, OrderedDict())
            if key in kept:
                kept.move_to_end(key)
                return kept[key]
        # Outside the lock, since a plug-in's constructor may be slow.
        made = Proposer(definition.new_algorithm(other), is_own=other is None, races=other is None and definition.races)
        with _PROPOSERS_LOCK:
            if len(kept) >= KEPT_ALGORITHMS:
                del kept[next(each for each in kept if each is not None)]
            return kept.setdefault(key, made)

    @contextmanager
    def propose(
        self, database: Database, study: StudyRecord, definition: Definition, count: int
    ) -> Iterator[Proposals]:
        """Store them inside the block, which is the caller's turn, so that the next one sees them as pending."""
        caller, asked_at = object(), time.monotonic()
        self._waiting[caller] = count
        with self._turn:
            try:
                batch, suggestions = self._take_turn(database, study, definition, caller, asked_at)
            finally:
                del self._waiting[caller]
            yield (proposals := Proposals(self._is_own, batch.basis, count, suggestions))
            # The rest of a batch counts on these trials being stored, and on no others.
            if proposals.stored_from == batch.next_number:
                batch.next_number += count
                self._batch = batch
            # Another manager drew the same points from the same seed, and would again.
            self._salt = random.getrandbits(30) if proposals.has_collided else 0

    def _take_turn(
        self, database: Database, study: StudyRecord, definition: Definition, caller: object, asked_at: float
    ) -> tuple[_SharedBatch, list[Suggestion]]:
        batch, self._batch = self._batch, None
        failed_at, problem = self._failure
        # Whoever waited while the algorithm failed shares that failure, and waits no more.
        if failed_at > asked_at:
            raise AlgorithmError(problem)
        try:
            if batch is None or caller not in batch.callers or batch.basis != _basis(study):
                batch = self._new_batch(database, study, definition)
            return batch, list(islice(batch.suggestions, self._waiting[caller]))
        except AlgorithmError as error:
            self._failure = time.monotonic(), str(error)
            raise

    def _new_batch(self, database: Database, study: StudyRecord, definition: Definition) -> _SharedBatch:
        def taken(keys: Collection[bytes]) -> set[bytes]:
            with database.read() as tx:
                return trials.taken_points(tx, study_id, list(keys))

        # Before the trials are read, so that each caller's fit has every result that it sent before it asked.
        callers, study_id = self._waiting.copy(), study.id
        self._catch_up(database, study, definition)
        first = max(study.total, self._suggester.newest) + 1
        suggestions = self._suggester.suggest(first + self._salt, sum(callers.values()), taken)
        return _SharedBatch(_basis(study), callers.keys(), suggestions, first)

    def _catch_up(self, database: Database, study: StudyRecord, definition: Definition) -> None:
        with database.read() as tx:
            changed: dict[int, TrialRecord] = {}
            cursor = self._read_up_to
            if (copies := warm_start.copies(tx, study, definition)) != self._earlier:
                self.algorithm.earlier, self._earlier = warm_start.earlier(copies, definition), copies
            # Where one of the best has been corrected, a trial that the history had dropped may take its place.
            if cursor is None or study.corrections != self._corrections:
                self._suggester.restart_sweep()
                best, latest = self._suggester.memory
                start = trials.best(tx, study.id, best) + trials.page(tx, study.id, after=study.total - latest)
                changed = {trial.number: trial for trial in start}
                # The first read has just covered all that changed up to the study's version.
                cursor = cursor or (study.version + 1, 0)
            while page := trials.changed(tx, study.id, cursor, PAGE):
                changed |= {trial.number: trial for trial in page}
                cursor = (page[-1].version, page[-1].number)
            seen = observations.read(tx, changed.values(), definition)
            # The caller may have waited for its turn since it read the study.
            if found := studies.find(tx, study.id):
                self.algorithm.spent = observations.spent(*found)
        self._suggester.observe(seen)
        self._read_up_to, self._corrections = cursor, study.corrections


def _basis(study: StudyRecord) -> tuple[str, int, int]:
    """Proposals are void once any of these has changed."""
    return study.uid, study.revision, study.corrections
