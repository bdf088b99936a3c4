"""One driver at a time: a lease for each manager, and a fencing number for each study."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

import psutil

from tunery import host
from tunery.clock import AWAKE
from tunery.errors import NotFoundError, UnavailableError
from tunery_server.store import installation, managers, studies
from tunery_server.store.engine import database
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import ManagerRecord
from tunery_server.studies import event_log
from tunery_server.studies.repository import DeposedError, Repository
from tunery_server.studies.transaction import ABSENCE, StudyTransaction

GRACE_AFTER_OUTAGE = 3.0
"""No manager could renew its lease while the database was away."""


class Ownership:
    def __init__(self, repository: Repository, lease: float, home: Path, scope: str, *, is_driver: bool) -> None:
        self._repository = repository
        self._lease = lease
        self._host = host.name(home)
        self._pid_space = host.pid_space()
        self._scope = scope
        self._grace_end = self._renew_time = 0.0
        self.is_driver = is_driver
        """False while it has only been asked to read, and so may cancel no job."""
        self.id = f"{self._host}:{os.getpid()}:{secrets.token_hex(4)}"
        self.fences: dict[int, int] = {}
        """The studies that this manager believes it drives. Each write finds out whether it still does."""

    def claim(self, study_id: int) -> bool:
        with self._repository.transaction(study_id) as transaction:
            study = transaction.study
            if study.driver not in (None, self.id):
                return False
            self.check_scope(transaction.sql)
            # In the same transaction, so that a study's driver always has a lease that can run out.
            self._put_lease(transaction.sql, transaction.now)
            study.driver = self.id
            study.fence += 1
        if not self.fences:
            self._renew_time = transaction.now
        self.fences[study_id], self.is_driver = study.fence, True
        return True

    def check_scope(self, tx: Transaction) -> None:
        """Under another scope, the stored runs no longer say which of the workers' jobs are wanted."""
        if installation.scope(tx) not in (None, self._scope):
            raise self._repository.database.note_replaced()

    def release(self, study_id: int) -> None:
        with (
            suppress(NotFoundError, DeposedError),
            self._repository.transaction(study_id, fence=self.fences[study_id]) as transaction,
        ):
            transaction.excuse_absence(self._renew_time)
            _disown(transaction, transaction.now)
        del self.fences[study_id]

    def renew(self) -> None:
        if not self.fences:
            return
        with self._repository.database.write() as tx:
            now = database.now(tx)
            if not (was_absent := now > self._renew_time + ABSENCE):
                self._put_lease(tx, now)
        if was_absent:
            # Before the next renewal, which leaves no sign of it.
            for study_id, fence in list(self.fences.items()):
                with (
                    suppress(NotFoundError, DeposedError),
                    self._repository.transaction(study_id, fence=fence, catch_up=False) as transaction,
                ):
                    transaction.excuse_absence(self._renew_time)
            with self._repository.database.write() as tx:
                self._put_lease(tx, now := database.now(tx))
        self._renew_time = now

    def reap(self) -> None:
        """Frees the studies of managers that have died or fallen silent."""
        try:
            with self._repository.database.read() as tx:
                self.check_scope(tx)
                others = [manager for manager in managers.every(tx) if manager.id != self.id]
                now = database.now(tx) if others and AWAKE.now() >= self._grace_end else 0
                gone = [(m, studies.driven_by(tx, m.id)) for m in others if m.expire_time < now or self._is_dead(m)]
        except UnavailableError:
            self._grace_end = AWAKE.now() + min(GRACE_AFTER_OUTAGE, self._lease)
            raise
        for manager, study_ids in gone:
            for study_id in study_ids:
                with suppress(NotFoundError):
                    self._take_from(manager, study_id)
            with self._repository.database.write() as tx:
                managers.remove(tx, manager)

    def _take_from(self, manager: ManagerRecord, study_id: int) -> None:
        with self._repository.transaction(study_id, catch_up=False) as transaction:
            # Its lease is read again, since it may be this manager that was frozen after the first look.
            if transaction.study.driver != manager.id or manager not in managers.every(transaction.sql):
                return
            _disown(transaction, manager.renew_time)
        event_log.note_takeover(transaction.study, manager.id)

    def _put_lease(self, tx: Transaction, now: float) -> None:
        lease = ManagerRecord(
            id=self.id,
            host=self._host,
            pid=os.getpid(),
            pid_space=self._pid_space,
            renew_time=now,
            expire_time=now + self._lease,
        )
        managers.put(tx, lease)

    def _is_dead(self, manager: ManagerRecord) -> bool:
        """Only where that is certain. A pid that has been reused just leaves it to the lease."""
        if manager.pid_space != self._pid_space:
            return False
        try:
            return psutil.Process(manager.pid).status() == psutil.STATUS_ZOMBIE
        except psutil.Error:
            return not psutil.pid_exists(manager.pid)


def _disown(transaction: StudyTransaction, last_alive: float) -> None:
    if transaction.definition.launch:
        transaction.stop_clock(last_alive)
    transaction.study.driver = None
    transaction.study.fence += 1
