"""The events that notifiers have yet to be told. Each is stored in the transaction that causes it.

A manager that sends one is its `holder`, and its lease is the row's `due_time`.
"""

from typing import Any, NamedTuple

import sqlalchemy as sa

from tunery_server.store.engine.database import Now, Transaction
from tunery_server.store.tables import outbox

_COLUMNS = outbox.c
_EARLIER = outbox.alias("earlier")
_IS_FIRST_OF_STUDY = ~sa.exists().where(
    _EARLIER.c.notifier == _COLUMNS.notifier, _EARLIER.c.study_uid == _COLUMNS.study_uid, _EARLIER.c.id < _COLUMNS.id
)


class Entry(NamedTuple):
    id: int
    event: dict[str, Any]
    failures: int
    age: float
    wait: float
    """Until it is due."""


def add(tx: Transaction, notifier: str, study_uid: str, kind: str, event: dict[str, Any]) -> None:
    # A study's events go out in order, so this one would wait for the pause of an earlier one.
    retry_now(tx, notifier, study_uid=study_uid)
    row = {"notifier": notifier, "study_uid": study_uid, "kind": kind, "event": event, "holder": "", "problem": ""}
    tx.execute(sa.insert(outbox).values(**row, failures=0, create_time=Now(), due_time=Now()))


def withdraw(tx: Transaction, notifier: str, study_uid: str, **only: str) -> None:
    tx.execute(sa.delete(outbox).filter_by(notifier=notifier, study_uid=study_uid, **only))


def retry_now(tx: Transaction, notifier: str, **only: str) -> None:
    tx.execute(sa.update(outbox).filter_by(notifier=notifier, holder="", **only).values(due_time=Now()))


def next_entry(tx: Transaction, notifier: str) -> Entry | None:
    """The one that is due first."""
    times = Now() - _COLUMNS.create_time, _COLUMNS.due_time - Now()
    statement = sa.select(_COLUMNS.id, _COLUMNS.event, _COLUMNS.failures, *times).filter_by(notifier=notifier)
    row = tx.execute(statement.where(_IS_FIRST_OF_STUDY).order_by(_COLUMNS.due_time, _COLUMNS.id).limit(1)).first()
    return Entry(*row) if row else None


def latest_problem(tx: Transaction, notifier: str) -> str:
    """Why the newest of the events that have failed did so."""
    failed = sa.select(_COLUMNS.problem).filter_by(notifier=notifier).where(_COLUMNS.problem != "")
    return tx.scalar(failed.order_by(_COLUMNS.id.desc()).limit(1)) or ""


def claim(tx: Transaction, entry: Entry, holder: str, lease: float) -> bool:
    """False if another manager was first."""
    is_due = (_COLUMNS.id == entry.id, _COLUMNS.failures == entry.failures, _COLUMNS.due_time <= Now())
    return bool(tx.execute(sa.update(outbox).where(*is_due).values(holder=holder, due_time=Now() + lease)).rowcount)


def renew(tx: Transaction, entry: Entry, holder: str, lease: float) -> bool:
    """False if the entry has been withdrawn, or taken over."""
    own = sa.update(outbox).filter_by(id=entry.id, holder=holder)
    return bool(tx.execute(own.values(due_time=Now() + lease)).rowcount)


def release(tx: Transaction, entry: Entry, holder: str, problem: str = "", pause: float = 0) -> None:
    """A `problem` counts as a failure."""
    failure = {"failures": entry.failures + 1, "problem": problem} if problem else {}
    own = sa.update(outbox).filter_by(id=entry.id, holder=holder)
    tx.execute(own.values(holder="", due_time=Now() + pause, **failure))


def remove(tx: Transaction, entry: Entry) -> None:
    tx.execute(sa.delete(outbox).filter_by(id=entry.id))
