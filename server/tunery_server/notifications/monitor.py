"""Checks one notifier's studies for progress, and puts an event in the outbox when one is stuck."""

from collections.abc import Container
from dataclasses import replace

from tunery.clock import AWAKE
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.notifications import events, stuck
from tunery_server.notifications.stuck import Activity
from tunery_server.store import outbox, runs, studies, subscriptions, trials
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import UNFINISHED, StudyRecord
from tunery_server.studies.repository import Repository

CHECKS_IN_A_LIMIT = 10
SHORTEST_INTERVAL, LONGEST_INTERVAL = 0.1, 60.0
MOST_DELAY = 2.0
"""Of a check that comes later than this, the rest of the delay is taken for the manager's absence."""


class StuckMonitor:
    """Any number of managers may check one study: they share its idle time, and change that under its lock."""

    def __init__(
        self, notifier: str, limit: float | None, repository: Repository, pool: WorkerPool, only: Container[int] | None
    ) -> None:
        """With no `limit`, each study has its default. With no `only`, all studies are checked."""
        self._notifier = notifier
        self._limit = limit
        self._repository = repository
        self._pool = pool
        self._only = only
        share = (limit or stuck.SHORTEST_DEFAULT) / CHECKS_IN_A_LIMIT
        self._interval = min(max(share, SHORTEST_INTERVAL), LONGEST_INTERVAL)
        self._last_checks: dict[int, float] = {}

    def step(self) -> float:
        with self._repository.database.read() as tx:
            found = subscriptions.to_check(tx, self._notifier)
        now, last_checks = AWAKE.now(), self._last_checks
        self._last_checks = {each: now for each in found if self._only is None or each in self._only}
        for study_id in self._last_checks:
            self._check(study_id, min(now - last_checks.get(study_id, now), self._interval + MOST_DELAY))
        return self._interval

    def _check(self, study_id: int, watched: float) -> None:
        with self._repository.database.read() as tx:
            found = studies.find(tx, study_id)
            stored = subscriptions.idleness(tx, study_id, self._notifier)
            # A study that is run by hand stays active for weeks, and should cost no write.
            if not (found and stored and (stored.progress or self._activity(tx, found[0]).has_work)):
                return
        with self._repository.database.write() as tx:
            found = studies.find(tx, study_id, lock=True)
            if not (found and (before := subscriptions.idleness(tx, study_id, self._notifier))):
                return
            study, now = found
            activity = self._activity(tx, study)
            after = stuck.advance(before, activity.progress, now, watched)
            if before.is_stuck and not after.is_stuck:
                outbox.withdraw(tx, self._notifier, study.uid, kind=events.STUCK)
            elif not after.is_stuck and self._is_too_long(tx, activity, after.idle_seconds):
                after = after._replace(is_stuck=True)
                event = events.describe(tx, study, self._repository.definition(tx, study), now)
                event = replace(
                    event, kind=events.STUCK, reason=stuck.reason(activity), idle_seconds=after.idle_seconds
                )
                outbox.add(tx, self._notifier, study.uid, event.kind, event.dump())
            subscriptions.set_idleness(tx, study_id, self._notifier, after)

    def _activity(self, tx: Transaction, study: StudyRecord) -> Activity:
        members = self._pool.members
        return Activity(
            study=study,
            unfinished=trials.page(tx, study.id, UNFINISHED),
            log_size=runs.open_log_size(tx, study.id),
            worker_failures={name: why for name, member in members.items() if (why := member.health.failure)},
        )

    def _is_too_long(self, tx: Transaction, activity: Activity, idle_seconds: float) -> bool:
        if idle_seconds < (self._limit or stuck.SHORTEST_DEFAULT):
            return False
        return bool(self._limit) or idle_seconds >= stuck.default_limit(
            activity, trials.longest_success(tx, activity.study.id)
        )
