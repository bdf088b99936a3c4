"""What the manager asks of a search algorithm."""

import random
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from tunery.errors import FailedPreconditionError, InvalidArgumentError
from tunery.v1.spec_pb2 import StudySpec
from tunery_server.search.history import History, Observation
from tunery_server.search.settings import Settings
from tunery_server.search.space.points import Point, point_key
from tunery_server.search.space.shuffle import permuted_index
from tunery_server.search.space.space import Space


class AlgorithmError(FailedPreconditionError):
    """No point can be chosen just now. The study's message says why, and the algorithm is asked again later."""


@dataclass(frozen=True)
class Task:
    """What there is to search."""

    space: Space
    objectives: int
    seed: int
    spec: StudySpec = field(default_factory=StudySpec)
    """The whole study. Not to be changed."""
    repeats: int = 1
    """How many trials each new point gets, so that stored trials' numbers run this many times as fast as points."""


@dataclass(frozen=True)
class Spent:
    """How much of its budget a study has used."""

    trials: int = 0
    cost: float = 0
    seconds: float = 0
    gainless: int = 0
    """How many results in a row have brought no gain."""
    unfinished: int = 0


@dataclass(frozen=True)
class Suggestion:
    """A point, with more to store beside it."""

    point: Point
    origin: str = ""
    """For a person. Default: the algorithm's name."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """JSON values, which come back in the trial's `Observation`."""
    parent: int | None = None
    """The trial from a copy of whose outputs this one starts."""
    repeat_of: int | None = None
    """The first trial of the point, which is to run again on another seed. Only the manager sets it."""

    @cached_property
    def key(self) -> bytes:
        return point_key(self.point)


class Algorithm(ABC):
    """Chooses the points of one study.

    An instance is a cache: it is cheap to make, and may be dropped and rebuilt from the stored trials at any time.
    A proposal depends only on the seed, the arguments of `propose`, `spent`, and the present state of the trials
    observed; never on earlier proposals, or on the order in which trials were observed.

    The caller turns down a point that the study has, that breaks a rule, or that is likely to crash, and asks again
    with the next `attempt`. After 30 attempts, or when it is given None, it falls back on the first untried point of
    `sweep_point`. When there is none, the space is exhausted.

    The constructor raises `InvalidArgumentError` for a setting or a task that does not suit. One call runs at a time
    and may be slow, but for `sweep_point` and `explain`, which are quick and thread-safe.
    """

    name: str
    reason = ""
    """Why `auto` chose it."""
    setting_names: ClassVar[tuple[str, ...] | None] = ()
    """None takes any."""
    memory: tuple[int, int] = (100, 900)
    """How many of the best and of the latest trials `history` holds."""
    instant: ClassVar[bool] = False
    """Whether `propose` too is quick and thread-safe, and needs no history, so that a transaction can call it.
    Only for the built-in algorithms."""
    follows_sweep: ClassVar[bool] = False
    """Whether its points are those of `sweep_point`, in order, so that `propose` is never asked."""
    has_parents: ClassVar[bool] = False
    """Whether a `Suggestion` of its may have a `parent`."""

    def __init__(self, task: Task, settings: Settings) -> None:
        self.task = task
        self.space = task.space
        self.seed = task.seed
        self.earlier: Sequence[Sequence[Observation]] = ()
        """For each study in `warm_start`, its results, moved into this space. Replaced when one is corrected."""
        self.spent = Spent()
        """Replaced before each batch of proposals."""
        self.finished = False
        """Set by `propose`, along with returning None, to end the study."""

    @cached_property
    def history(self) -> History:
        return History(self.space, *self.memory)

    def observe(self, changed: Iterable[Observation]) -> None:
        """Takes the trials that changed since the last call. A number may come again, in any state."""
        self.history.add(changed)

    def begin(self, count: int) -> None:  # noqa: B027
        """Says how many points are about to be asked for."""

    @abstractmethod
    def propose(self, number: int, attempt: int, chosen: Sequence[Observation] = ()) -> Point | Suggestion | None:
        """A point of the space for trial `number`. `chosen` are pending trials that are not yet stored."""

    def avoids_failures(self, chosen: Sequence[Observation]) -> bool:
        """Whether its proposals now keep away from crashes, so that the caller need not see to that."""
        return False

    def explain(self, trials: int) -> tuple[str, str]:
        """The method that chooses the next point of a study with this many trials, and why."""
        return self.name, self.reason

    def sweep_point(self, position: int) -> Point:
        """A bijection from `range(space.size)`, scattered by the seed.

        An infinite space is swept too, for when proposals keep falling in a finite branch that is used up.
        """
        return self.space.point_at(permuted_index(position, self.space.lattice_size, self.seed))

    def stream(self, number: int, attempt: int) -> random.Random:
        """The only source of chance for a proposal, so that a restart neither replays nor changes any."""
        return random.Random(f"{self.seed}:{number}:{attempt}")

    def own(self, chosen: Sequence[Observation]) -> list[tuple[Observation, Mapping[str, Any]]]:
        """The trials that have notes of this algorithm's, in order, with those notes."""
        trials = self.history.including(chosen)
        return [(trial, trial.notes[self.name]) for trial in trials if self.name in trial.notes]

    def need_one_objective(self) -> None:
        if self.task.objectives > 1:
            raise InvalidArgumentError(
                f"`{self.name}` takes one objective; for several, choose auto, gp, tpe or nsga2", "algorithm.name"
            )


@dataclass(frozen=True)
class AlgorithmInfo:
    """What is true of a study's algorithm whatever its trials are. Any thread may use it."""

    name: str
    instant: bool
    has_parents: bool
    explain: Callable[[int], tuple[str, str]]
    sweep_point: Callable[[int], Point]

    @classmethod
    def of(cls, unused: Algorithm) -> "AlgorithmInfo":
        """From an instance that will never observe a trial."""
        return cls(unused.name, unused.instant, unused.has_parents, unused.explain, unused.sweep_point)
