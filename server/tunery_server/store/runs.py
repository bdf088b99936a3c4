"""Runs on workers, and the slots that they hold."""

import dataclasses
from typing import NamedTuple

import sqlalchemy as sa

from tunery_server.store.engine.database import Transaction, lock
from tunery_server.store.engine.prepared import Prepared
from tunery_server.store.records import OpenRun, RunRecord, RunState
from tunery_server.store.rows import Rows
from tunery_server.store.studies import IS_OWN
from tunery_server.store.tables import replica_logs, runs, studies, trials

_ROWS = Rows(runs, RunRecord)
_IS_OPEN = runs.c.open == sa.true()
_OF_TRIAL = (runs.c.study_id == sa.bindparam("study"), runs.c.trial == sa.bindparam("of_trial"))
_ONE = Prepared(sa.select(runs).where(*_OF_TRIAL, runs.c.number == sa.bindparam("run")))
_OPEN = (
    sa.select(
        *(runs.c[field.name] for field in dataclasses.fields(OpenRun) if field.name in runs.c),
        trials.c.state.label("trial_state"),
        trials.c.message.label("trial_message"),
        trials.c.resumed_seconds,
        studies.c.driver,
    )
    .join(trials, sa.and_(trials.c.study_id == runs.c.study_id, trials.c.number == runs.c.trial))
    .join(studies, studies.c.id == runs.c.study_id)
    .where(_IS_OPEN, IS_OWN)
)
_ON_WORKER = _OPEN.where(runs.c.worker == sa.bindparam("name"))
_UNSTARTED = _OPEN.where(runs.c.start_time.is_(None), runs.c.state != RunState.ENDED)
_CLAIMS = (
    sa.select(runs.c.machine, runs.c.gpus)
    .join(studies, studies.c.id == runs.c.study_id)
    .where(_IS_OPEN, IS_OWN, runs.c.has_slot)
    .where(runs.c.worker == sa.bindparam("name"), runs.c.host == sa.bindparam("on"))
)
# The sum keeps the planner on the index of open runs, which are few, and off the study's, which may be many.
_OPEN_IN_STUDY = sa.select(runs).where(_IS_OPEN, runs.c.study_id + 0 == sa.bindparam("study"))
_MANAGED = _OPEN_IN_STUDY.with_only_columns(runs.c.worker, runs.c.cancel).where(
    ~runs.c.client_launched, runs.c.state != RunState.ENDED
)
_WORKERS_IN_USE = _OPEN_IN_STUDY.with_only_columns(runs.c.worker).distinct()

save = _ROWS.save


class Claim(NamedTuple):
    """What one run holds."""

    machine: str
    gpus: list[str]


def find(tx: Transaction, study_id: int, trial: int, number: int) -> RunRecord | None:
    rows = _ONE(tx, {"study": study_id, "of_trial": trial, "run": number})
    return _ROWS.load(rows[0]) if rows else None


def of_trial(tx: Transaction, study_id: int, trial: int) -> list[RunRecord]:
    statement = sa.select(runs).where(*_OF_TRIAL).order_by(runs.c.number)
    return _ROWS.load_all(tx.execute(statement, {"study": study_id, "of_trial": trial}))


def open_in_study(tx: Transaction, study_id: int) -> list[RunRecord]:
    return _ROWS.load_all(tx.execute(_OPEN_IN_STUDY, {"study": study_id}))


def open_log_size(tx: Transaction, study_id: int) -> int:
    """How much the study's open runs have printed, on all their replicas."""
    own = _OPEN_IN_STUDY.with_only_columns(runs.c.log_size)
    of_run = [replica_logs.c.study_id == runs.c.study_id, replica_logs.c.trial == runs.c.trial]
    others = _OPEN_IN_STUDY.with_only_columns(replica_logs.c.log_size).where(
        *of_run, replica_logs.c.run == runs.c.number
    )
    return sum(size for statement in (own, others) for size in tx.scalars(statement, {"study": study_id}))


def open_on_worker(tx: Transaction, worker: str) -> list[OpenRun]:
    return [OpenRun(**row._asdict()) for row in tx.execute(_ON_WORKER, {"name": worker}).all()]


def any_on_host(tx: Transaction, host: str) -> bool:
    return tx.execute(_OPEN.where(runs.c.host == host).limit(1)).first() is not None


def unstarted(tx: Transaction) -> list[OpenRun]:
    return [OpenRun(**row._asdict()) for row in tx.execute(_UNSTARTED).all()]


def managed(tx: Transaction, study_id: int) -> list[tuple[str, str]]:
    """The worker and the `cancel` of each run that counts toward `parallel`."""
    return [(worker, cancel) for worker, cancel in tx.execute(_MANAGED, {"study": study_id})]


def latest_large_folders(tx: Transaction, study_id: int, other_than: int, limit: int) -> list[list[str]]:
    """Of the latest runs that made any, but for those of one trial."""
    statement = sa.select(runs.c.large_folders).where(
        runs.c.study_id == study_id, runs.c.trial != other_than, runs.c.large_folders != []
    )
    return list(tx.scalars(statement.order_by(runs.c.trial.desc()).limit(limit)))


def workers_used(tx: Transaction, study_id: int) -> set[str]:
    return set(tx.scalars(sa.select(runs.c.worker).where(runs.c.study_id == study_id, runs.c.attempted).distinct()))


def workers_in_use(tx: Transaction, study_id: int) -> set[str]:
    return set(tx.scalars(_WORKERS_IN_USE, {"study": study_id}))


def lock_slots(tx: Transaction) -> None:
    """Held from counting the used slots until the run that takes one is committed."""
    lock(tx, "slots")


def claims_by_study(tx: Transaction, worker: str, host: str) -> dict[int, list[Claim]]:
    found: dict[int, list[Claim]] = {}
    for *claim, study_id in tx.execute(_CLAIMS.add_columns(runs.c.study_id), {"name": worker, "on": host}):
        found.setdefault(study_id, []).append(Claim(*claim))
    return found


def claims(tx: Transaction, worker: str, host: str) -> list[Claim]:
    return [Claim(*row) for row in tx.execute(_CLAIMS, {"name": worker, "on": host})]
