"""Which notifiers each study names, and for how long each has seen it make no progress."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import StudyState
from tunery_server.store.studies import IS_OWN
from tunery_server.store.tables import studies, subscriptions

_COLUMNS = subscriptions.c


class Idleness(NamedTuple):
    progress: str = ""
    """A digest of how far the study had come at `check_time`. Empty if it had no work to do."""
    idle_seconds: float = 0
    """For how long managers have seen that same progress."""
    check_time: float = 0
    is_stuck: bool = False
    """Whether the notifier has been told so."""


def replace(tx: Transaction, study_id: int, notifiers: Collection[str]) -> set[str]:
    """Returns the notifiers that the study names no longer."""
    before = set(tx.scalars(sa.select(_COLUMNS.notifier).filter_by(study_id=study_id)))
    for notifier in (removed := before - set(notifiers)):
        tx.execute(sa.delete(subscriptions).filter_by(study_id=study_id, notifier=notifier))
    for notifier in set(notifiers) - before:
        tx.execute(sa.insert(subscriptions).values(study_id=study_id, notifier=notifier, **Idleness()._asdict()))
    return removed


def to_check(tx: Transaction, notifier: str) -> list[int]:
    """The active studies, and those that have ceased to be since their last check."""
    joined = sa.select(studies.c.id).join(subscriptions, _COLUMNS.study_id == studies.c.id)
    is_wanted = (studies.c.state == StudyState.ACTIVE) | (_COLUMNS.progress != "")
    return list(tx.scalars(joined.where(_COLUMNS.notifier == notifier, is_wanted, IS_OWN)))


def idleness(tx: Transaction, study_id: int, notifier: str) -> Idleness | None:
    columns = (_COLUMNS[name] for name in Idleness._fields)
    row = tx.execute(sa.select(*columns).filter_by(study_id=study_id, notifier=notifier)).first()
    return Idleness(*row) if row else None


def set_idleness(tx: Transaction, study_id: int, notifier: str, value: Idleness) -> None:
    tx.execute(sa.update(subscriptions).filter_by(study_id=study_id, notifier=notifier).values(value._asdict()))
