"""Chooses the next trials, and sees that no two have the same point."""

import random
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar, TypeVar

from tunery_server.search import Algorithm, Observation, Point, point_key
from tunery_server.store import trials
from tunery_server.store.database import Database
from tunery_server.store.records import Holder, StudyRecord, StudyState, TrialRecord
from tunery_server.studies import leases, results
from tunery_server.studies.change import Change
from tunery_server.studies.definition import Definition

T = TypeVar("T")

ATTEMPTS = 30
LAST_DRAWS = 2000
PAGE = 500


@dataclass(frozen=True)
class Proposals:
    """Points that a model chose outside the transaction. None leaves the choice to the sweep."""

    revision: int = 0
    points: tuple[Point | None, ...] = ()


class _NeedsProposals(Exception):
    def __init__(self, study: StudyRecord, definition: Definition, first: int, count: int) -> None:
        self.study, self.definition, self.first, self.count = study, definition, first, count


def with_proposals(database: Database, transaction: Callable[[Proposals], T]) -> T:
    """Runs a transaction that calls `take`. One that needs a model is rolled back, and run again after the fit."""
    try:
        return transaction(Proposals())
    except _NeedsProposals as first_need:
        need = first_need
    salt = 0
    while True:
        with ExitStack() as turn:
            # The turn lasts until the commit, so that the next caller's model sees these trials as pending.
            model = _Model.of(need.definition.algorithm)
            turn.enter_context(model.lock)
            proposals = model.propose(database, need, salt)
            try:
                return transaction(proposals)
            except _NeedsProposals as next_need:
                need = next_need
        # Another manager drew the same points from the same seed, and would again.
        salt = random.getrandbits(30)


def suggest(change: Change, proposals: Proposals, count: int, lease: float | None, client_id: str) -> list[TrialRecord]:
    """Starts up to `count` trials for a client: its own unfinished ones, those in the queue, then new ones."""
    own: list[TrialRecord] = []
    if client_id and change.study.running:
        held = change.track(trials.held_by(change.tx, change.study.id, client_id, count))
        own = [trial for trial in held if trial.holder == Holder.CLIENT and not trial.ended]
    for trial in own:
        trial.lease, trial.lease_expiry = lease, None
        change.renew_lease(trial)
    taken = take(change, proposals, count - len(own))
    for trial in taken:
        leases.grant(change, trial, lease, client_id)
    return own + taken


def take(change: Change, proposals: Proposals, count: int) -> list[TrialRecord]:
    """Up to `count` pending trials that nobody holds: from the queue, then new ones."""
    study, limit = change.study, change.limit
    if not count or study.state != StudyState.ACTIVE or (limit and limit.holds_queue):
        return []
    taken = change.waiting(steered=False, limit=count) if study.queued else []
    count -= len(taken)
    if max_trials := change.definition.spec.budget.max_trials:
        count = min(count, max_trials - study.total)
    if count > 0 and not limit:
        taken += _new_trials(change, proposals, count)
    return taken


def note_exhaustion(change: Change) -> None:
    """After new trials, or a new space: lets the study end with its last trial, not at the next request."""
    size = change.definition.space.size
    if size is not None and change.study.total >= size:
        change.study.exhausted = next(_sweep(change), None) is None


def _new_trials(change: Change, proposals: Proposals, count: int) -> list[TrialRecord]:
    study, algorithm = change.study, change.definition.algorithm
    need = _NeedsProposals(study, change.definition, study.total + 1, count)
    if algorithm.learns and (proposals.revision != study.revision or len(proposals.points) < count):
        raise need
    made: list[TrialRecord] = []
    sweep = _sweep(change)
    for index in range(count):
        if not algorithm.learns:
            point = _propose(algorithm, study.total + 1, [], lambda point: _is_free(change, point))
        elif (point := proposals.points[index]) is not None and not _is_free(change, point):
            raise need
        if point is None and (point := next(sweep, None)) is None:
            study.exhausted = True
            return made
        made.append(change.add_trial(point))
    note_exhaustion(change)
    return made


def _propose(algorithm: Algorithm, number: int, chosen: list[Point], is_free: Callable[[Point], bool]) -> Point | None:
    for attempt in range(ATTEMPTS):
        point = algorithm.propose(number, attempt, chosen)
        if point is None or is_free(point):
            return point
    return None


def _is_free(change: Change, point: Point) -> bool:
    key = point_key(point)
    return key not in change.new_points and not trials.taken_points(change.tx, change.study.id, [key])


def _sweep(change: Change) -> Iterator[Point]:
    """The points that no trial has. In a finite space it keeps its place in the study, so none is looked at twice."""
    study, definition = change.study, change.definition
    size = definition.space.size
    if size is None:
        # Nearly all of an infinite space's weight can lie on a few points, under `when`.
        rng = random.Random(f"{definition.seed}/{study.total}")
        draws = (definition.space.sample(rng) for _ in range(LAST_DRAWS))
        yield from (point for point in draws if _is_free(change, point))
        return
    width = 1
    while study.sweep < size:
        points = [definition.algorithm.sweep_point(at) for at in islice(range(study.sweep, size), width)]
        keys = [point_key(point) for point in points]
        taken = trials.taken_points(change.tx, study.id, keys)
        for point, key in zip(points, keys, strict=True):
            if key not in taken and key not in change.new_points:
                yield point
            study.sweep += 1
        width = min(2 * width, PAGE)


class _Model:
    """Keeps a learning algorithm up with the stored trials, by reading only what changed."""

    _all: ClassVar["weakref.WeakKeyDictionary[Algorithm, _Model]"] = weakref.WeakKeyDictionary()
    _all_lock = threading.Lock()

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._seen: tuple[int, int] | None = None

    @classmethod
    def of(cls, algorithm: Algorithm) -> "_Model":
        with cls._all_lock:
            return cls._all.setdefault(algorithm, _Model())

    def propose(self, database: Database, need: _NeedsProposals, salt: int) -> Proposals:
        study, algorithm = need.study, need.definition.algorithm
        newest = self._catch_up(database, need)
        chosen: dict[bytes, Point] = {}

        def is_free(point: Point) -> bool:
            key = point_key(point)
            with database.read() as tx:
                return key not in chosen and not trials.taken_points(tx, study.id, [key])

        points = []
        first = max(need.first, newest + 1) + salt
        for number in range(first, first + need.count):
            points.append(point := _propose(algorithm, number, list(chosen.values()), is_free))
            if point is not None:
                chosen[point_key(point)] = point
        return Proposals(study.revision, tuple(points))

    def _catch_up(self, database: Database, need: _NeedsProposals) -> int:
        """Returns the highest trial number that was read."""
        study, algorithm = need.study, need.definition.algorithm
        with database.read() as tx:
            changed: dict[int, TrialRecord] = {}
            seen = self._seen
            if seen is None:
                best, latest = algorithm.history
                start = trials.best(tx, study.id, best) + trials.page(tx, study.id, after=need.first - 1 - latest)
                changed = {trial.number: trial for trial in start}
                seen = (study.version + 1, 0)
            while page := trials.changed(tx, study.id, seen, PAGE):
                changed |= {trial.number: trial for trial in page}
                seen = (page[-1].version, page[-1].number)
        algorithm.observe([_observation(changed[number], need.definition) for number in sorted(changed)])
        self._seen = seen
        return max(changed, default=0)


def _observation(trial: TrialRecord, definition: Definition) -> Observation:
    entry = results.entry_of(trial, definition.objectives)
    return Observation(trial.number, trial.parameters, tuple(entry.losses) if entry else None, not trial.ended)
