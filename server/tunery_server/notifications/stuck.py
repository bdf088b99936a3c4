"""Whether a study is stuck. Pure.

It is if it has work to do, and for some time no trial has started, ended, reported or printed.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tunery_server.store.records import Holder, StudyRecord, StudyState, TrialRecord, TrialState
from tunery_server.store.subscriptions import Idleness
from tunery_server.studies.transaction import one_line

HOUR = 3600.0
SHORTEST_DEFAULT = HOUR
BEFORE_ANY_SUCCESS = 24 * HOUR
TIMES_THE_LONGEST_TRIAL = 3


@dataclass(frozen=True, kw_only=True)
class Activity:
    study: StudyRecord
    unfinished: Sequence[TrialRecord] = ()
    log_size: int = 0
    """Of all the logs of its open runs."""
    worker_failures: Mapping[str, str]
    """By name, the workers that this manager cannot reach."""

    @property
    def running(self) -> list[TrialRecord]:
        """Without those that are run by hand, which take as long as they like."""
        return [trial for trial in self.unfinished if trial.state == TrialState.RUNNING and not _is_by_hand(trial)]

    @property
    def has_work(self) -> bool:
        study = self.study
        if study.state != StudyState.ACTIVE:
            return False
        has_lost_client = any(trial.queued and trial.lease is not None for trial in self.unfinished)
        waits_only_for_people = study.limit_reached and all(map(_is_by_hand, self.unfinished))
        return bool(self.running) or has_lost_client or (study.needs_driver and not waits_only_for_people)

    @property
    def progress(self) -> str:
        """Changes with each step forward, but not with a renewed lease, a new message or a new driver."""
        if not self.has_work:
            return ""
        study = self.study
        ended = study.total - study.pending - study.running
        reports = [(trial.number, trial.run, trial.series) for trial in self.running]
        return hashlib.sha256(repr((ended, reports, self.log_size)).encode()).hexdigest()[:16]


def _is_by_hand(trial: TrialRecord) -> bool:
    return trial.holder == Holder.CLIENT and trial.lease is None


def advance(before: Idleness, progress: str, now: float, watched: float) -> Idleness:
    """After a check by a manager that has been there for the last `watched` seconds. No other time counts."""
    if not progress:
        return Idleness()
    if progress != before.progress:
        return Idleness(progress, check_time=now)
    seen = max(0, min(watched, now - before.check_time))
    return before._replace(idle_seconds=before.idle_seconds + seen, check_time=now)


def default_limit(activity: Activity, longest_trial: float | None) -> float:
    """A trial may print nothing until it ends, so one that runs is measured by those that have succeeded."""
    if all(trial.worker in activity.worker_failures for trial in activity.running):
        return SHORTEST_DEFAULT
    if longest_trial is None:
        return BEFORE_ANY_SUCCESS
    return max(SHORTEST_DEFAULT, TIMES_THE_LONGEST_TRIAL * longest_trial)


def reason(activity: Activity) -> str:
    study, unfinished = activity.study, activity.unfinished
    if study.needs_driver and not study.driver:
        return "no manager is running it; start one that has its workers, or run it again"
    for trial in unfinished:
        if failure := activity.worker_failures.get(trial.worker):
            return one_line(f"worker {trial.worker} fails: {failure}")
    if running := activity.running:
        others = f" and {len(running) - 1} more have" if running[1:] else " has"
        detail = f": {running[0].message}" if running[0].message else ""
        return one_line(f"trial {running[0].number}{others} neither reported nor printed anything{detail}")
    waiting = next((trial for trial in unfinished if trial.state == TrialState.PENDING and trial.message), None)
    said = [study.message, f"trial {waiting.number}: {waiting.message}" if waiting else ""]
    return one_line("; ".join(filter(None, said))) or "no trial has started"
