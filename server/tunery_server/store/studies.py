"""Studies, and the revisions of their specs."""

from typing import Any

import sqlalchemy as sa

from tunery_server.store import tables
from tunery_server.store.engine.database import Now, Transaction, Upsert
from tunery_server.store.engine.prepared import Prepared
from tunery_server.store.records import StudyRecord, StudyState
from tunery_server.store.rows import Rows
from tunery_server.store.tables import applied_specs, earlier_results, specs, studies

_ROWS = Rows(studies, StudyRecord)
_WITH_TIME = sa.select(studies, Now())
_FIND = {
    (kind, locked): Prepared(
        (_WITH_TIME.with_for_update() if locked else _WITH_TIME).where(column == sa.bindparam("key"))
    )
    for kind, column in ((str, studies.c.name), (int, studies.c.id))
    for locked in (False, True)
}
IS_OWN = studies.c.original_scope == ""
"""False for a study that is read-only in a copy of a database. Its open runs are the original's."""
_IN_NEED = (
    sa.select(studies)
    .where(studies.c.needs_driver == sa.true(), sa.or_(IS_OWN, studies.c.name.is_(None)))
    .order_by(studies.c.jobs, studies.c.update_time, studies.c.id)
)
_SET_APPLIED = Upsert(applied_specs, "spec")
_ADD_FETCH_FOLDER = Upsert(tables.fetch_folders)
_SET_EARLIER = Upsert(earlier_results, "results")


def find(tx: Transaction, key: str | int, *, lock: bool = False) -> tuple[StudyRecord, float] | None:
    """The study of this name or id, and the time. Whoever writes to a study or its trials locks it first."""
    rows = _FIND[type(key), lock](tx, {"key": key})
    return (_ROWS.load(rows[0]), rows[0][-1]) if rows else None


def insert(tx: Transaction, *, uid: str, name: str, source: str, now: float, owner: str) -> StudyRecord:
    given = {"uid": uid, "name": name, "owner": owner, "source": source, "create_time": now, "update_time": now}
    given |= {"state": StudyState.ACTIVE, "noise": {}, "ending": {}}
    blank = {
        column.name: column.type.python_type()
        for column in studies.columns
        if not (column.nullable or column.primary_key or column.name in given)
    }
    tx.execute(sa.insert(studies).values(blank | given))
    return _ROWS.load(tx.execute(sa.select(studies).filter_by(name=name)).one())


def save(tx: Transaction, study: StudyRecord) -> None:
    _ROWS.save(tx, [study])


def page(tx: Transaction, after: int, limit: int) -> list[StudyRecord]:
    named = sa.select(studies).where(studies.c.name.is_not(None), studies.c.id > after)
    return _ROWS.load_all(tx.execute(named.order_by(studies.c.id).limit(limit)))


def names(tx: Transaction, limit: int) -> list[str]:
    named = sa.select(studies.c.name).where(studies.c.name.is_not(None))
    return list(tx.scalars(named.order_by(studies.c.id.desc()).limit(limit)))


def needing_driver(tx: Transaction) -> list[StudyRecord]:
    """In their order for the next free slot: those with the fewest jobs, and of these the longest unchanged."""
    return _ROWS.load_all(tx.execute(_IN_NEED))


def driven_by(tx: Transaction, manager: str) -> list[int]:
    return list(tx.scalars(sa.select(studies.c.id).where(studies.c.driver == manager)))


def due(tx: Transaction, now: float) -> list[int]:
    return list(tx.scalars(sa.select(studies.c.id).where(studies.c.due_time <= now, IS_OWN)))


def spec(tx: Transaction, study_id: int, revision: int) -> bytes | None:
    statement = sa.select(specs.c.spec).where(specs.c.study_id == study_id, specs.c.revision == revision)
    data: bytes | None = tx.scalar(statement)
    return data


def all_specs(tx: Transaction, study_id: int) -> list[bytes]:
    return list(tx.scalars(sa.select(specs.c.spec).where(specs.c.study_id == study_id)))


def add_spec(tx: Transaction, study_id: int, revision: int, data: bytes, now: float) -> None:
    tx.execute(sa.insert(specs).values(study_id=study_id, revision=revision, spec=data, create_time=now))


def applied_spec(tx: Transaction, study_id: int) -> bytes:
    """What the study's file said when it was last applied."""
    data: bytes = tx.execute(sa.select(applied_specs.c.spec).where(applied_specs.c.study_id == study_id)).scalar_one()
    return data


def set_applied_spec(tx: Transaction, study_id: int, data: bytes) -> None:
    _SET_APPLIED(tx, [{"study_id": study_id, "spec": data}])


def fetch_folders(tx: Transaction, study_id: int) -> list[str]:
    """The folders inside the study's own that were made to hold its trials' outputs."""
    return list(tx.scalars(sa.select(tables.fetch_folders.c.path).filter_by(study_id=study_id)))


def add_fetch_folder(tx: Transaction, study_id: int, path: str) -> None:
    _ADD_FETCH_FOLDER(tx, [{"study_id": study_id, "path": path}])


def earlier(tx: Transaction, study_id: int) -> dict[str, Any]:
    """By the name of each study that this one was ever warm-started from, the results copied from it."""
    statement = sa.select(earlier_results.c.source, earlier_results.c.results)
    return {row.source: row.results for row in tx.execute(statement.where(earlier_results.c.study_id == study_id))}


def set_earlier(tx: Transaction, study_id: int, source: StudyRecord, results: Any) -> None:
    _SET_EARLIER(tx, [{"study_id": study_id, "source": source.name, "source_uid": source.uid, "results": results}])


def started_from(tx: Transaction, source: StudyRecord) -> list[StudyRecord]:
    """The studies that hold a copy of this one's results."""
    holders = sa.select(earlier_results.c.study_id).where(earlier_results.c.source_uid == source.uid)
    return _ROWS.load_all(tx.execute(sa.select(studies).where(studies.c.id.in_(holders), studies.c.name.is_not(None))))
