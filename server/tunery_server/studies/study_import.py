"""Takes in a study that was exported, perhaps while it ran, and perhaps while it still runs where it came from."""

import uuid
from pathlib import Path

from google.protobuf.message import DecodeError

from tunery.v1.spec_pb2 import StudySpec
from tunery_server.store import backup, backup_file, installation, schema, tracked_studies
from tunery_server.store import runs as stored_runs
from tunery_server.store.engine.database import Database
from tunery_server.store.records import StudyRecord, StudyState
from tunery_server.studies import run_state_machine
from tunery_server.studies.repository import Repository, default_seed
from tunery_server.studies.run_state_machine import LIVE, EndReason, Outcome, StudyImported, phase_of
from tunery_server.studies.spec.validation import check_name
from tunery_server.studies.transaction import StudyTransaction
from tunery_server.studies.trials import runs


def import_study(database: Database, file: Path, name: str | None = None) -> tuple[StudyRecord, list[int]]:
    """In one transaction. Returns the study, and the trials that lost their jobs and will run again.

    Under another name it is a study of its own, with its own uid, so that it shares no job or folder with the first.
    """
    if name is not None:
        check_name(name, "--name", "give the study a name")
    with backup_file.open_upgraded(file, is_study=True) as source:
        exported = backup.exported_study(source, file)
        is_copy = name not in (None, exported["name"])
        if is_copy:
            study = exported | {"name": name, "uid": uuid.uuid4().hex, "shared_trials": None, "timeline": ""}
        else:
            # The first study may go on to give out the same numbers, and its folders are on the same workers.
            study = exported | {"shared_trials": exported["total"], "timeline": installation.new_timeline()}
        study["original_scope"] = ""

        def respec(data: bytes) -> bytes:
            try:
                spec = StudySpec.FromString(data)
            except DecodeError:
                raise backup_file.damaged(file, "a spec cannot be read") from None
            spec.name = name or spec.name
            if not spec.algorithm.HasField("seed"):
                spec.algorithm.seed = default_seed(exported["uid"])
            return spec.SerializeToString(deterministic=True) if is_copy else data

        schema.prepare(database)
        with Repository(database).transaction(
            lambda tx: backup.insert_study(tx, source, file, study, respec), catch_up=False
        ) as transaction:
            interrupted = _leave_jobs_behind(transaction)
            _hold(transaction)
            if is_copy:
                tracked_studies.start_over(transaction.sql, transaction.study.id)
    return transaction.study, interrupted


def _leave_jobs_behind(transaction: StudyTransaction) -> list[int]:
    """They belong to the other database, whose jobs no manager of this one can see."""
    interrupted = []
    for run in map(transaction.track_run, stored_runs.open_in_study(transaction.sql, transaction.study.id)):
        if phase_of(run) in LIVE:
            run_state_machine.apply(run, StudyImported())
            runs.end(transaction, run, Outcome(EndReason.CANCELLED, ended=transaction.study.update_time))
            if not transaction.trial(run.trial).ended:
                interrupted.append(run.trial)
        runs.close(transaction, run)
    return sorted(interrupted)


def _hold(transaction: StudyTransaction) -> None:
    """A manager would otherwise start at once the very trials that the first study may be running."""
    transaction.settle()
    if transaction.study.state == StudyState.ACTIVE and transaction.study.needs_driver:
        transaction.study.state, transaction.study.message = StudyState.PAUSED, "imported; resume it to carry on here"
