"""Decides which of a study's trials starts next, and where. Pure.

It starts at most one at a time, so that studies take turns at the free slots. Client-launched trials go first, and do
not count toward `parallel`. Then come the study's own: those in its queue, and after them a new one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tunery_server.execution.jobs import lineage
from tunery_server.execution.scheduling import placement
from tunery_server.execution.scheduling.placement import Claims, Placement, PlacementRequest
from tunery_server.studies.budget import Limit
from tunery_server.studies.transaction import one_line

NEW_TRIAL = 0
"""Stands for a trial that is still to be made. Trials are numbered from 1."""


@dataclass(frozen=True, kw_only=True)
class StudyCapacity:
    """What decides whether a study may start a trial of its own."""

    parallel: int
    """0 for a study that is not active, or has no `run` section."""
    limit: Limit | None = None
    queued: int = 0
    confirming: int = 0
    """Its unfinished trials that no limit holds back."""
    live: int = 0
    """The runs of its own trials that have not ended."""
    stopping: int = 0
    """Those of them whose trials have been stopped."""
    stranded: int = 0
    """Those of the stopping ones whose workers are failing. They would hold the study up for as long."""
    requested: tuple[int, ...] | None = None
    """If set, only these queued trials may start, and no new one."""
    message: str | None = ""
    """The study's. None where it says something that matters more than a wait."""

    @property
    def running(self) -> int:
        return self.live - self.stranded

    @property
    def wants_trials(self) -> bool:
        is_held = self.limit is not None and (not self.queued or (self.limit.holds_queue and not self.confirming))
        return self.parallel > 0 and not is_held and self.requested != ()

    @property
    def room(self) -> int:
        """How many more may run."""
        return max(0, self.parallel - self.running) if self.wants_trials else 0


class QueuedTrial(NamedTuple):
    number: int
    has_parent: bool = False
    is_pausing: bool = False


class Candidate(NamedTuple):
    trial: int
    request: PlacementRequest
    is_client_launched: bool = False
    message: str = ""


@dataclass(frozen=True, kw_only=True)
class ScheduleDecision:
    placement: Placement | None = None
    """None where nothing starts."""
    trial: int = NEW_TRIAL
    """The one that starts there."""
    is_waiting: bool
    """Whether a trial other than that one waits for a slot, so that the study must be asked again."""
    study_message: str | None = None
    """None leaves it as it is."""
    trial_messages: Mapping[int, str] = field(default_factory=dict)
    """Only those that change."""
    gpu_queues: frozenset[str] = frozenset()

    @property
    def needs_write(self) -> bool:
        return self.placement is not None or self.study_message is not None or bool(self.trial_messages)


def shortlist(capacity: StudyCapacity, queue: Sequence[QueuedTrial]) -> list[int]:
    """The study's own trials that are worth trying, in order. `queue` is the requested ones, or the first `room`."""
    if not capacity.room:
        return []
    numbers = []
    for trial in queue:
        numbers.append(trial.number)
        # Where any other finds no room, neither does a trial behind it.
        if not (trial.has_parent or trial.is_pausing):
            return numbers
    # Children that wait for their parents' places, and trials that wait for disk space, count toward `parallel`.
    may_add = capacity.requested is None and capacity.limit is None and len(queue) < capacity.room
    return [*numbers, NEW_TRIAL] if may_add else numbers


def decide(capacity: StudyCapacity, candidates: Sequence[Candidate], claims: Claims) -> ScheduleDecision:
    """Starts the first candidate that fits. They are the client-launched trials, followed by the `shortlist`."""
    place, tried, gpu_queues = None, list[Candidate](), frozenset[str]()
    for candidate in candidates:
        tried.append(candidate)
        result = placement.place(candidate.request, claims)
        gpu_queues |= result.gpu_queues
        if place := result.placement:
            break
    unplaced = tried[:-1] if place else tried
    # A worker that begins to fail makes room, with no change to the study that would have it asked again.
    waits_for_a_stop = capacity.wants_trials and not capacity.room and capacity.stopping > 0
    return ScheduleDecision(
        placement=place,
        trial=tried[-1].trial if place else NEW_TRIAL,
        is_waiting=bool(unplaced) or waits_for_a_stop,
        study_message=_study_message(capacity, tried[-1], is_placed=place is not None) if tried else None,
        trial_messages={each.trial: message for each in unplaced if (message := _trial_message(each))},
        gpu_queues=gpu_queues,
    )


def _study_message(capacity: StudyCapacity, last_tried: Candidate, *, is_placed: bool) -> str | None:
    """A study says that it waits only while none of its own trials runs."""
    if capacity.message is None or last_tried.is_client_launched:
        return None
    message = "" if is_placed or capacity.running else one_line(placement.describe_wait(last_tried.request))
    return None if message == capacity.message else message


def _trial_message(unplaced: Candidate) -> str | None:
    parent = unplaced.request.parent
    message = lineage.describe_wait(parent) if parent and parent.worker else None
    return None if message == unplaced.message else message
