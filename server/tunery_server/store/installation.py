"""What all managers of one database share, and what becomes of it in a copy of that database.

A copy gets a scope of its own, so its workers list none of the original's jobs. The studies that the original's
managers run are read-only in it, until it is promoted.
"""

import secrets
from dataclasses import dataclass, field

import sqlalchemy as sa

from tunery.errors import FailedPreconditionError
from tunery.v1.spec_pb2 import StudySpec
from tunery_server.store import tables
from tunery_server.store.engine.database import Database, Transaction, lock
from tunery_server.store.place import Move, Place, move_between, place_of, updated
from tunery_server.store.studies import IS_OWN
from tunery_server.store.tables import installation, managers, runs, specs, studies

_SCOPE = sa.select(installation.c.scope)
_HAS_RUNS = sa.exists().where(runs.c.study_id == studies.c.id)


@dataclass(frozen=True)
class Installation:
    scope: str
    """Tells its jobs from those of another database on the same worker."""
    signing_key: bytes = field(repr=False)
    """Trials' tokens are derived from it."""
    place: Place
    original_scope: str = ""
    """Set in a copy."""


def find(tx: Transaction) -> Installation | None:
    row = tx.execute(sa.select(installation)).mappings().first()
    return Installation(**row) if row else None


def scope(tx: Transaction) -> str | None:
    return tx.execute(_SCOPE).scalar_one_or_none()


def new_timeline() -> str:
    return secrets.token_hex(2)


def settle(database: Database, tx: Transaction, *, is_backup: bool = False) -> Installation:
    """Takes in where the database is now. A backup is a copy wherever it is put."""
    lock(tx, "schema")
    place = place_of(database, tx)
    if (found := find(tx)) is None:
        tx.execute(sa.insert(installation), vars(found := Installation(_new_scope(), secrets.token_bytes(32), place)))
        return found
    move = Move.COPIED if is_backup else move_between(found.place, place)
    if move is not Move.NONE:
        tx.execute(sa.update(studies).values(timeline=new_timeline()))
    if move is Move.COPIED:
        _become_copy(tx, found)
    tx.execute(sa.update(installation).values(place=place if move is Move.COPIED else updated(found.place, place)))
    return Installation(**tx.execute(sa.select(installation)).mappings().one())


def promote(tx: Transaction) -> int:
    """Makes a copy the successor of its original. Returns the number of studies that were read-only."""
    lock(tx, "schema")
    if (found := find(tx)) is None or not found.original_scope:
        raise FailedPreconditionError("this database is no copy of another, so there is nothing to promote")
    # Its own jobs would be out of sight under the original's scope. The lock keeps a manager from adding one.
    own = tx.execute(sa.select(studies.c.name, studies.c.jobs, studies.c.driver).where(IS_OWN).with_for_update()).all()
    if busy := next((study for study in own if study.jobs or study.driver), None):
        what = f"study `{busy.name}`" if busy.name else "a deleted study"
        raise FailedPreconditionError(f"{what} is running in this copy; let it end or stop it, and promote again")
    is_held = studies.c.original_scope == found.original_scope
    freed = sa.update(studies).where(is_held, studies.c.name.is_not(None))
    count = tx.execute(freed.values(original_scope="", version=studies.c.version + 1)).rowcount
    # The original may have been a copy itself.
    earlier = sa.select(sa.func.max(studies.c.original_scope)).where(studies.c.name.is_not(None))
    tx.execute(sa.update(installation).values(scope=found.original_scope, original_scope=tx.scalar(earlier) or ""))
    return count


def read_only_studies(tx: Transaction) -> int:
    return tx.execute(sa.select(sa.func.count(studies.c.name)).where(~IS_OWN)).scalar_one()


def _become_copy(tx: Transaction, original: Installation) -> None:
    last_renewals = {row.id: row.renew_time for row in tx.execute(sa.select(managers))}
    latest_spec = sa.and_(specs.c.study_id == studies.c.id, specs.c.revision == studies.c.revision)
    own = sa.select(studies, specs.c.spec, _HAS_RUNS.label("has_runs")).join(specs, latest_spec).where(IS_OWN)
    has_managed = False
    for study in tx.execute(own).all():
        values: dict[str, object] = {"driver": None, "fence": study.fence + 1} if study.driver else {}
        if study.has_runs or study.needs_driver or StudySpec.FromString(study.spec).HasField("run"):
            has_managed = True
            alive_for = 0 if study.clock_start is None else last_renewals.get(study.driver, 0) - study.clock_start
            values |= {"original_scope": original.scope, "clock_start": None}
            values["active_time"] = study.active_time + max(0, alive_for)
        else:
            # Clients run its trials, so the copy can carry on with it, and harm nothing.
            values["shared_trials"] = study.total
        tx.execute(sa.update(studies).where(studies.c.id == study.id).values(values))
    tx.execute(sa.delete(managers))
    tx.execute(sa.delete(tables.homes))
    # The original sends these, or has sent them since.
    tx.execute(sa.delete(tables.outbox))
    # A copy that has started nothing is only a step on the way from its own original.
    original_scope = original.scope if has_managed or not original.original_scope else original.original_scope
    tx.execute(sa.update(installation).values(scope=_new_scope(), original_scope=original_scope))


def _new_scope() -> str:
    return secrets.token_hex(6)
