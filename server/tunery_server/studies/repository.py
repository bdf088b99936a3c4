"""The one way in to stored studies: an idempotent transaction under the study's lock, or a plain read."""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tunery.errors import FailedPreconditionError, InvalidArgumentError, NotFoundError, PermissionDeniedError, hint
from tunery.v1.spec_pb2 import StudySpec
from tunery_server.store import idempotency, managers, studies, trials
from tunery_server.store.engine.database import Database, Transaction
from tunery_server.store.engine.reserve import Share, use_reserve
from tunery_server.store.records import StudyRecord, StudyState, TrialRecord
from tunery_server.studies import event_log, leases
from tunery_server.studies.spec.definition import Definition
from tunery_server.studies.transaction import StudyTransaction, no_such_trial
from tunery_server.tokens import timeline_uid

CACHED_DEFINITIONS = 1024
READ_ONLY = (
    "read-only, since this database is a copy of the one that runs it; if the copy replaces that, run `tunery promote`"
)


@dataclass(frozen=True)
class Request:
    id: str
    """Empty for one that is carried out as often as it comes."""
    fingerprint: bytes
    owner: str = ""
    """If set, it may change only this owner's study."""


class Repeated(Exception):
    """The request has been carried out before, and this was its reply."""

    def __init__(self, reply: bytes) -> None:
        self.reply = reply


class DeposedError(Exception):
    """The caller is no longer the study's driver."""


def not_yours(study: str, owner: str, caller: str) -> PermissionDeniedError:
    return PermissionDeniedError(f"study `{study}` belongs to `{owner}`, and this token is `{caller}`")


def refuse_read_only(study: StudyRecord) -> None:
    if study.original_scope and study.name is not None:
        raise FailedPreconditionError(f"study `{study.name}` is {READ_ONLY}")


def refuse_undone(study: StudyRecord, trial: TrialRecord, uid: str) -> None:
    """A caller from before a restore may hold a trial of this number, with other parameters."""
    if uid and study.timeline and trial.timeline == study.timeline and uid != timeline_uid(study.uid, study.timeline):
        raise NotFoundError(
            f"study `{study.name}` has been restored to an earlier state, and the number {trial.number} given to a "
            "new trial; get that one, and send its `study_uid`"
        )


def default_seed(uid: str) -> int:
    return int(uid[:15], 16)


class Repository:
    """Thread-safe."""

    def __init__(self, database: Database, lease_grace: float = 0) -> None:
        """No lease lapses in the first `lease_grace` seconds, in which clients find a restarted manager."""
        self.database = database
        self.listeners: list[Callable[[StudyRecord], None]] = []
        self.on_end: list[Callable[[StudyTransaction], None]] = []
        """Each is called last in a transaction that ends a study, and what it writes is committed with that."""
        self._grace_end = time.monotonic() + lease_grace
        self._lock = threading.Lock()
        self._definitions: OrderedDict[tuple[int, str, int, int], Definition] = OrderedDict()
        self._watchers: dict[int, set[threading.Event]] = {}

    def find(self, tx: Transaction, key: str | int, *, lock: bool = False, uid: str = "") -> tuple[StudyRecord, float]:
        """The study of this name or id, and the database's time. A `uid` rules out a later study of the name."""
        if found := studies.find(tx, key, lock=lock):
            if uid and uid.partition("-")[0] != found[0].uid:
                raise NotFoundError(f"study `{key}` has been deleted, and its name given to a new one; get that one")
            return found
        if isinstance(key, int):
            raise NotFoundError("the study has been deleted")
        raise NotFoundError(f"there is no study `{key}`; {hint(key, studies.names(tx, 200))}")

    def find_trial(
        self, tx: Transaction, key: str | int, number: int, uid: str = ""
    ) -> tuple[StudyRecord, TrialRecord]:
        study, _ = self.find(tx, key, uid=uid)
        if (trial := trials.find(tx, study.id, number)) is None:
            raise no_such_trial(study, number)
        refuse_undone(study, trial, uid)
        return study, trial

    def definition(self, tx: Transaction, study: StudyRecord, revision: int = 0) -> Definition:
        key = (study.id, study.uid, revision or study.revision, self.database.epoch)
        with self._lock:
            if key in self._definitions:
                self._definitions.move_to_end(key)
                return self._definitions[key]
        spec = studies.spec(tx, study.id, key[2])
        if spec is None:
            raise NotFoundError("the study has been deleted")
        definition = Definition(StudySpec.FromString(spec), default_seed(study.uid), stored=True)
        with self._lock:
            if len(self._definitions) >= CACHED_DEFINITIONS:
                self._definitions.popitem(last=False)
            return self._definitions.setdefault(key, definition)

    @contextmanager
    def transaction(
        self,
        key: str | int | Callable[[Transaction], int],
        request: Request | None = None,
        *,
        uid: str = "",
        trials_meant: Iterable[int] = (),
        fence: int | None = None,
        catch_up: bool = True,
        deletes: bool = False,
    ) -> Iterator[StudyTransaction]:
        """One transaction on the study of this name or id, or on the one that `key` makes in it.

        `uid` is the `study_uid` of a call on `trials_meant`.
        With `catch_up`, leases and deadlines that have run out take effect first.
        Raises `Repeated` for a request that was carried out before, and `DeposedError` for a stale fence.
        """
        with self.database.write() as tx:
            try:
                study, now = self.find(tx, key(tx) if callable(key) else key, lock=True, uid=uid)
            except NotFoundError:
                self.replay_if_repeated(tx, request)
                raise
            # Only now, under the study's lock, has an earlier try of this request surely ended.
            self.replay_if_repeated(tx, request)
            self.refuse_stranger(study, request)
            if fence is not None and fence != study.fence:
                raise DeposedError
            if not deletes:
                refuse_read_only(study)
            before = study.stored
            if study.state == StudyState.STOPPED:
                use_reserve(tx, Share.ALL if study.name is None else Share.PART)
            transaction = StudyTransaction(tx, study, now, lambda revision: self.definition(tx, study, revision))
            for number in trials_meant if study.timeline else ():
                refuse_undone(study, transaction.trial(number), uid)
            if catch_up and study.due_time is not None and study.due_time <= now:
                if study.driver and (driver := managers.find(tx, study.driver)):
                    transaction.excuse_absence(driver.renew_time)
                # While the database fails, no client can renew its lease.
                may_lapse = time.monotonic() >= self._grace_end and not self.database.outages.present
                if study.next_lapse is not None and may_lapse:
                    leases.lapse(transaction)
                transaction.settle()
            yield transaction
            changed = transaction.commit()
            if study.ended and study.state != before["state"] and study.name is not None:
                for call in self.on_end:
                    call(transaction)
            if request and request.id and transaction.reply is not None:
                idempotency.add(tx, request.id, request.fingerprint, transaction.reply, now)
        if changed:
            event_log.note_study(before, study)
            self.announce(study)

    @staticmethod
    def refuse_stranger(study: StudyRecord, request: Request | None) -> None:
        if request and request.owner and request.owner != study.owner:
            raise not_yours(study.name or "", study.owner, request.owner)

    @staticmethod
    def replay_if_repeated(tx: Transaction, request: Request | None) -> None:
        """Raises `Repeated`, with the stored reply, for a request that has been carried out before."""
        if request and request.id and (earlier := idempotency.find(tx, request.id)):
            if earlier[0] != request.fingerprint:
                raise InvalidArgumentError("was used before, for another request; make a new one", "request_id")
            raise Repeated(earlier[1])

    @contextmanager
    def watch(self, study_id: int) -> Iterator[threading.Event]:
        """An event that is set when this manager changes the study. Another manager's changes must be polled for."""
        event = threading.Event()
        with self._lock:
            self._watchers.setdefault(study_id, set()).add(event)
        try:
            yield event
        finally:
            with self._lock:
                self._watchers[study_id].discard(event)
                if not self._watchers[study_id]:
                    del self._watchers[study_id]

    def announce(self, study: StudyRecord) -> None:
        with self._lock:
            for event in self._watchers.get(study.id, ()):
                event.set()
        for listener in self.listeners:
            listener(study)
