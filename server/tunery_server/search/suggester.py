"""Turns an algorithm's proposals into suggestions: points that are new, keep the rules, and are unlikely to crash.

This is the one place that asks an algorithm again, and that falls back on another point when it offers none. Under
`repeats: auto`, the race may put a repeat in the place of a new point.
"""

import logging
import random
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import islice
from typing import NoReturn

from tunery.errors import InvalidArgumentError
from tunery.values import decode_map, encode_map
from tunery_server.search.algorithm import Algorithm, AlgorithmError, Suggestion
from tunery_server.search.estimates import LEADERS
from tunery_server.search.failure_filter import FailureFilter
from tunery_server.search.history import Observation
from tunery_server.search.racing import Race
from tunery_server.search.space.points import Point, point_key
from tunery_server.search.sweep import MOST_BARRED, Sweep, Taken

log = logging.getLogger(__name__)

ATTEMPTS = 30
LOOKAHEAD = 100
MOST_REPEATS = 2000
"""Under `when`, an infinite space may nearly always give the same few points. It counts as exhausted once this many
random draws have all been taken."""


class Suggester:
    """Like its algorithm, it holds nothing that cannot be rebuilt from the stored trials. Not thread-safe."""

    def __init__(self, algorithm: Algorithm, sweep_start: int = 0, *, races: bool = False) -> None:
        self.algorithm = algorithm
        self.sweep = Sweep(algorithm.space, algorithm.sweep_point, sweep_start)
        self._race = Race(algorithm.task) if races else None
        self.memory = (max(algorithm.memory[0], LEADERS * races), max(algorithm.memory[1], FailureFilter.memory))
        """How many of the best and of the latest trials a fresh instance needs in order to carry on exactly."""
        self._failure_filter = FailureFilter(algorithm.space)

    @property
    def newest(self) -> int:
        """The highest trial number that it has observed."""
        return self._failure_filter.history.newest

    def observe(self, changed: Sequence[Observation]) -> None:
        self._failure_filter.history.add(changed)
        if self._race:
            self._race.history.add(changed)
        try:
            self.algorithm.observe(changed)
        except Exception as error:
            self._blame_algorithm(error)

    def restart_sweep(self) -> None:
        """For when points that were taken may be free again."""
        self.sweep = Sweep(self.algorithm.space, self.algorithm.sweep_point)

    def suggest(self, first: int, count: int, taken: Taken) -> Iterator[Suggestion]:
        """For the trials from number `first` on, each made when it is asked for; fewer where there are no more.

        Raises `AlgorithmError`.
        """
        algorithm, batch = self.algorithm, _Batch(taken)
        algorithm.finished = False
        try:
            algorithm.begin(count)
        except Exception as error:
            self._blame_algorithm(error)
        for number in range(first, first + count):
            suggestion = self._repeat(batch) or self._new_point(number, batch) or self._repeat(batch, has_new=False)
            if suggestion is None:
                return
            batch.add(number, suggestion)
            yield suggestion

    def _repeat(self, batch: "_Batch", *, has_new: bool = True) -> Suggestion | None:
        if self._race is None:
            return None
        return self._race.repeat(self.algorithm.spent, [*batch.pending, *batch.repeats], has_new=has_new)

    def _new_point(self, number: int, batch: "_Batch") -> Suggestion | None:
        algorithm, untried = self.algorithm, self._untried(number, batch)
        offers = self._next_in_sweep(number, untried) if algorithm.follows_sweep else self._proposals(number, batch)
        new = (offer for offer in offers if algorithm.space.allows(offer.point) and batch.is_new(offer.key))
        return self._safest(new, batch) or self._fallback(untried)

    def _proposals(self, number: int, batch: "_Batch") -> Iterator[Suggestion]:
        algorithm = self.algorithm
        for attempt in range(ATTEMPTS):
            try:
                if (proposal := algorithm.propose(number, attempt, batch.pending)) is None:
                    return
                offer = proposal if isinstance(proposal, Suggestion) else Suggestion(proposal, algorithm.name)
                checked = offer if algorithm.instant else self._checked(offer)
            except Exception as error:
                self._blame_algorithm(error)
            yield checked

    def _next_in_sweep(self, number: int, untried: Iterator[Point]) -> Iterator[Suggestion]:
        """The next points in order and then some from anywhere, so that a stretch which crashes is left for last."""
        space, name = self.algorithm.space, self.algorithm.name
        yield from (Suggestion(point, name) for point in islice(untried, LOOKAHEAD))
        rng = random.Random(number)
        yield from (Suggestion(space.point_at(rng.randrange(space.lattice_size)), name) for _ in range(LOOKAHEAD))

    def _checked(self, offer: Suggestion) -> Suggestion:
        name = self.algorithm.name
        try:
            point = self.algorithm.space.admit(offer.point)
        except InvalidArgumentError as error:
            raise AlgorithmError(f"`{name}` offered a point outside the space: {error}") from None
        if offer.parent is not None and not (self.algorithm.has_parents and 0 < offer.parent <= self.newest):
            problem = f"`{name}` named the parent {offer.parent}; that needs `has_parents`, and a stored trial"
            raise AlgorithmError(problem)
        notes = {name: decode_map(encode_map(offer.notes, "notes"))} if offer.notes else {}
        return replace(offer, point=point, origin=str(offer.origin or name), notes=notes, repeat_of=None)

    def _safest(self, offers: Iterable[Suggestion], batch: "_Batch") -> Suggestion | None:
        """The first that is safe enough, or else the least risky."""
        risky = []
        for offer in offers:
            if self.algorithm.avoids_failures(batch.pending):
                return offer
            if (excess := self._failure_filter.excess_risk(offer.point)) <= 0:
                return offer
            risky.append((excess, offer))
        return min(risky, key=lambda pair: pair[0])[1] if risky else None

    def _fallback(self, untried: Iterator[Point]) -> Suggestion | None:
        name = self.algorithm.name
        if self.algorithm.finished or (point := next(untried, None)) is None:
            return None
        return Suggestion(point, name if self.algorithm.instant else f"random, as {name} found no new point")

    def _untried(self, number: int, batch: "_Batch") -> Iterator[Point]:
        """The sweep's points, and then random ones where it cannot cover the space."""
        space = self.algorithm.space
        yield from self.sweep.untried(batch.taken, besides=batch.keys)
        if self.sweep.has_seen_all:
            return
        # These numbers seed the draws, so changing either would change the points of seeded studies.
        stream, draws = (number, MOST_BARRED) if space.rules else (number - 1, MOST_REPEATS)
        rng = random.Random(f"{self.algorithm.seed}/{stream}")
        for _ in range(space.affordable(draws) if space.polytope else draws):
            if space.allows(point := space.sample(rng)) and batch.is_new(point_key(point)):
                yield point

    def _blame_algorithm(self, error: Exception) -> NoReturn:
        if isinstance(error, AlgorithmError):
            raise error
        log.error("the algorithm %s failed", self.algorithm.name, exc_info=error)
        raise AlgorithmError(f"`{self.algorithm.name}` failed: {type(error).__name__}: {error}") from error


class _Batch:
    """The suggestions of one call so far. It looks no point up twice."""

    def __init__(self, taken: Taken) -> None:
        self.pending: list[Observation] = []
        self.repeats: list[Observation] = []
        self._look_up = taken
        self._is_taken: dict[bytes, bool] = {}
        self.keys: set[bytes] = set()

    def taken(self, keys: Collection[bytes]) -> Set[bytes]:
        """Those that stored trials have."""
        if unknown := [key for key in keys if key not in self._is_taken]:
            found = self._look_up(unknown)
            self._is_taken |= {key: key in found for key in unknown}
        return {key for key in keys if self._is_taken[key]}

    def is_new(self, key: bytes) -> bool:
        return key not in self.keys and not self.taken([key])

    def add(self, number: int, suggestion: Suggestion) -> None:
        self.keys.add(suggestion.key)
        trial = Observation(
            number, suggestion.point, None, True, notes=suggestion.notes, repeat_of=suggestion.repeat_of
        )
        (self.repeats if trial.repeat_of else self.pending).append(trial)
