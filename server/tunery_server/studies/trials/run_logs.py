"""Stores what a run's replicas print, up to a limit for each."""

from collections.abc import Sequence

from tunery.errors import NotFoundError, hint
from tunery_server.store import logs
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import ReplicaLogRecord, RunRecord
from tunery_server.studies.transaction import StudyTransaction

LOG_END_BYTES = 8192

Log = RunRecord | ReplicaLogRecord


def of_replica(tx: Transaction, study_id: int, trial: int, run: int, replica: str) -> ReplicaLogRecord:
    found = logs.of_replicas(tx, study_id, trial, run, replica)
    return found[0] if found else ReplicaLogRecord(study_id=study_id, trial=trial, run=run, replica=replica)


def add(transaction: StudyTransaction, log: Log, data: bytes, limit: int) -> None:
    """Past `limit` bytes only the end is kept, which `finish` appends."""
    if transaction.study.name is None:
        return  # The study has been deleted, perhaps to make room.
    if log.log_stored == log.log_size:
        if kept := data[: max(0, limit - log.log_stored)]:
            _append(transaction, log, log.log_stored, kept)
            log.log_stored += len(kept)
        if len(kept) < len(data):
            notice = f"\n[tunery: the log is cut here, at its limit of {limit:,} bytes; its end will follow]\n"
            _append(transaction, log, log.log_stored, notice.encode())
    log.log_size += len(data)
    log.log_end = (log.log_end + data)[-LOG_END_BYTES:]
    if isinstance(log, ReplicaLogRecord):
        logs.save_replicas(transaction.sql, [log])


def is_cut(transaction: StudyTransaction, log: Log) -> bool:
    """Whether `add` stores no more, but for the end."""
    return transaction.study.name is None or log.log_stored < log.log_size


def finish(transaction: StudyTransaction, run: RunRecord) -> dict[str, bytes]:
    """Returns the end of each replica's log; under "", that of the one whose metrics are read."""
    others = logs.of_replicas(transaction.sql, run.study_id, run.trial, run.number) if run.replicas else []
    every: dict[str, Log] = {"": run, **{other.replica: other for other in others}}
    ends = {name: log.log_end for name, log in every.items()}
    for log in every.values():
        if unstored := log.log_size - log.log_stored:
            _append(transaction, log, log.log_size, log.log_end[-unstored:])
        log.log_rest = log.log_end = b""
    logs.save_replicas(transaction.sql, others)
    return ends


def stored_name(runs: Sequence[RunRecord], replica: str, *, may_wait: bool) -> str | None:
    """The name under which a replica's chunks are stored. None for one that may yet appear."""
    if not replica:
        return ""
    for run in reversed(runs):
        for name in (replica.lower(), f"{replica.lower()}-0"):
            if name in run.replicas:
                return "" if name == run.replicas[0] else name
    if may_wait:
        return None
    known = {name for run in runs for name in run.replicas}
    raise NotFoundError(f"the trial has no replica `{replica}`; {hint(replica, known) if known else 'it has one log'}")


def _append(transaction: StudyTransaction, log: Log, position: int, data: bytes) -> None:
    run, replica = (log.number, "") if isinstance(log, RunRecord) else (log.run, log.replica)
    logs.append(transaction.sql, log.study_id, log.trial, replica, logs.ChunkRecord(run, position, data))
