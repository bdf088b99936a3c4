"""What happens to a trial whose program fails for want of disk space, on any worker.

It runs again after a pause that grows with each such run in a row, since few workers can tell when there is room. It
keeps its place in `parallel` meanwhile, so a disk that stays full uses up no further trials.
"""

import itertools
import re

from tunery_server.store import runs as stored_runs
from tunery_server.store.engine import database
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import Holder, RunRecord, TrialRecord, TrialState
from tunery_server.studies.transaction import StudyTransaction
from tunery_workers.local import disk
from tunery_workers.local.status import NO_ROOM

PAUSES = (0, 2, 6, 20, 60, 180, 600, 1800, 3600, 3600, 3600)
"""Seconds before each further run. The trial is stopped when they are used up."""
_WAITING = f"{NO_ROOM}; waiting to run again"
_OTHER_SHORTAGES = re.compile(rb"(?i)/dev/shm|</torch_|shared memory|inotify|file watchers")
"""These give the same error, and no wait mends them."""


def is_shown_by(log_end: bytes) -> bool:
    return any(disk.complains(line) and not _OTHER_SHORTAGES.search(line) for line in log_end.splitlines())


def lose_run(transaction: StudyTransaction, trial: TrialRecord) -> None:
    """For a run that is still to be stored as ended. The trial does not fail, however often this happens."""
    trial.holder = Holder.NOBODY
    earlier = len(_streak(transaction.sql, trial, before=trial.run))
    if earlier < len(PAUSES):
        transaction.queue_again(trial, _WAITING)
    else:
        trial.metrics, trial.series = {}, {}  # What a broken run left is no result.
        transaction.end_trial(trial, TrialState.STOPPED, f"{earlier + 1} runs in a row failed for want of disk space")


def is_pausing(tx: Transaction, trial: TrialRecord) -> bool:
    """Whether a queued trial must still keep off the worker of its last run."""
    streak = _streak(tx, trial, before=trial.run + 1) if trial.run else []
    if not streak:
        return False
    pause = PAUSES[min(len(streak), len(PAUSES)) - 1]
    return pause > 0 and database.now(tx) < (streak[0].end_time or 0) + pause


def _streak(tx: Transaction, trial: TrialRecord, before: int) -> list[RunRecord]:
    """The runs in a row that ended this way, from the latest back."""
    runs = [run for run in stored_runs.of_trial(tx, trial.study_id, trial.number) if run.number < before]
    return list(itertools.takewhile(lambda run: run.message.startswith(_WAITING), reversed(runs)))
