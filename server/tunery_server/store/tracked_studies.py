"""The studies that have a tracker, how much of each it has been sent, and which manager is sending."""

from typing import NamedTuple

import sqlalchemy as sa

from tunery_server.store.engine.database import Now, Transaction
from tunery_server.store.studies import IS_OWN
from tunery_server.store.tables import studies, tracked_studies

_COLUMNS = tracked_studies.c


class Progress(NamedTuple):
    version: int = 0
    """The study's, when the tracker last had all of it."""
    trial_version: int = 0
    trial_number: int = 0
    """With `trial_version`, the last trial that was sent, in the order of `trials.changed`."""


def set_tracker(tx: Transaction, study_id: int, tracker: str) -> None:
    """Another tracker starts with nothing. An empty name is none."""
    if tracker != tx.scalar(sa.select(_COLUMNS.tracker).filter_by(study_id=study_id)):
        tx.execute(sa.delete(tracked_studies).filter_by(study_id=study_id))
        if tracker:
            row = {"study_id": study_id, "tracker": tracker, "holder": "", "expire_time": 0, **Progress()._asdict()}
            tx.execute(sa.insert(tracked_studies).values(row))


def start_over(tx: Transaction, study_id: int) -> None:
    """For a study with a new uid, of which its tracker has nothing."""
    tx.execute(sa.update(tracked_studies).filter_by(study_id=study_id).values(**Progress()._asdict()))


def behind(tx: Transaction, tracker: str) -> list[int]:
    """The studies that have changed since this tracker had all of them."""
    joined = sa.select(studies.c.id).join(tracked_studies, _COLUMNS.study_id == studies.c.id)
    has_changed = _COLUMNS.version != studies.c.version
    return list(tx.scalars(joined.where(_COLUMNS.tracker == tracker, has_changed, studies.c.name.is_not(None), IS_OWN)))


def claim(tx: Transaction, study_id: int, tracker: str, holder: str, lease: float) -> tuple[Progress, str] | None:
    """With the holder before. None while another's lease lasts."""
    is_free = (_COLUMNS.holder == holder) | (_COLUMNS.expire_time < Now())
    wanted = sa.select(tracked_studies).filter_by(study_id=study_id, tracker=tracker).where(is_free)
    if (row := tx.execute(wanted.with_for_update()).first()) is None:
        return None
    tx.execute(sa.update(tracked_studies).filter_by(study_id=study_id).values(holder=holder, expire_time=Now() + lease))
    return Progress(row.version, row.trial_version, row.trial_number), row.holder


def renew(tx: Transaction, study_id: int, holder: str, lease: float, progress: Progress) -> bool:
    """False if the holder has lost the study. A `lease` of 0 frees it."""
    own = sa.update(tracked_studies).filter_by(study_id=study_id, holder=holder)
    return bool(tx.execute(own.values(expire_time=Now() + lease, **progress._asdict())).rowcount)
