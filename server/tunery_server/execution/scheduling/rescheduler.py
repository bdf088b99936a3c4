"""Decides when a trial leaves a worker that fails or only queues it, for another of its study's. Pure."""

import enum
from dataclasses import dataclass
from typing import NamedTuple

from tunery.studyfile.durations import format_duration
from tunery_server.execution.scheduling import placement
from tunery_server.execution.scheduling.placement import Claims, PlacementRequest
from tunery_server.store.records import Stage
from tunery_server.studies.run_state_machine import UNSUBMITTED, Phase, RunStatus

ROUNDS = 2
"""How often a trial may go round its workers."""


class Move(enum.Enum):
    STAY = enum.auto()
    WITHDRAW = enum.auto()
    """No platform has heard of the run, so it ends at once."""
    CANCEL = enum.auto()
    """Its job is cancelled, and the trial is queued again once the worker confirms that."""


@dataclass(frozen=True, kw_only=True)
class UnstartedRun:
    status: RunStatus
    number: int = 1
    is_study_active: bool = True
    is_machine_away: bool = False
    may_resume: bool = False
    """Its trial's last run got further, and the checkpoint of that is worth the wait."""
    elsewhere: PlacementRequest
    """It excludes the run's worker, and those that have queues: the back of another queue is no gain."""


class MoveDecision(NamedTuple):
    move: Move
    gpu_queues: frozenset[str] = frozenset()


def why_move(run: RunStatus, *, away: str, trouble: str, waited: float, queue_timeout: float) -> str:
    """Empty where a run that has not started is well placed. `away` is about its machine, and `trouble` its worker."""
    if run.phase is Phase.PLACED and away:
        return away
    if run.stage == Stage.EVALUATION_JOB:
        return ""  # Elsewhere it would have to train again.
    if run.phase in UNSUBMITTED and trouble:
        return trouble
    return f"a job did not start in {format_duration(queue_timeout)}" if waited > queue_timeout else ""


def workers_to_count(run: UnstartedRun) -> set[str]:
    return placement.workers_to_count([run.elsewhere]) if _may_cancel(run) else set()


def decide(run: UnstartedRun, claims: Claims) -> MoveDecision:
    """For a run that has a reason to move. A job is cancelled only where another worker has room now."""
    has_choice = placement.is_hybrid(run.elsewhere.names) or run.is_machine_away
    if run.status.phase is Phase.PLACED and (has_choice or run.status.cancel):
        return MoveDecision(Move.WITHDRAW)
    if not _may_cancel(run):
        return MoveDecision(Move.STAY)
    result = placement.place(run.elsewhere, claims)
    return MoveDecision(Move.CANCEL if result.placement else Move.STAY, result.gpu_queues)


def _may_cancel(run: UnstartedRun) -> bool:
    workers = run.elsewhere.names
    has_job_to_cancel = run.status.phase is not Phase.PLACED and not run.status.cancel
    has_rounds_left = run.number <= ROUNDS * len(workers)
    is_free = run.is_study_active and not run.may_resume
    return has_job_to_cancel and is_free and placement.is_hybrid(workers) and has_rounds_left
