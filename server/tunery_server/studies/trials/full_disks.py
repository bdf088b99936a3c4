"""What happens to a trial whose program fails for want of disk space, on any worker.

It runs again after a pause that grows with each such run in a row, since few workers can tell when there is room. It
keeps its place in `parallel` meanwhile, so a disk that stays full uses up no further trials.
"""

import enum
import itertools
import re

from tunery_server.store import runs as stored_runs
from tunery_server.store.engine import database
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import Fault, RunRecord, TrialRecord, TrialState
from tunery_server.studies.results import curves
from tunery_server.studies.run_state_machine import EndReason, Outcome
from tunery_server.studies.transaction import StudyTransaction
from tunery_server.studies.trials import run_names
from tunery_workers.interface import MOUNT_ROOT
from tunery_workers.local import disk
from tunery_workers.local.status import HAD_ROOM, NO_ROOM

PAUSES = (0, 2, 6, 20, 60, 180, 600, 1800, 3600, 3600, 3600)
"""Seconds before each further run. The trial ends when they are used up."""
_ONCE_MORE = "running once more, in case its disk was full for a moment"
_OTHER_SHORTAGES = re.compile(r"(?i)/dev/shm/?(?![\w/])|</torch_|shared memory|inotify|file watchers")
"""These give the same error, and no wait mends them."""
_QUOTED_PATH = re.compile(r"""['"\u2018](/[^'"\u2019]+)""")


class Evidence(enum.Enum):
    """How well it is known that a run failed for want of room for its outputs."""

    NONE = enum.auto()
    DOUBTFUL = enum.auto()
    """Its error says so, but their disk had room when it ended, or the error names a file somewhere else."""
    LOGGED = enum.auto()
    """Its error says so, and nothing more can be seen, as on a platform or under a quota."""
    MEASURED = enum.auto()


def evidence_of(outcome: Outcome, error: str, study_folder: str) -> Evidence:
    """For a job that gave no result. `error` is its log's error line."""
    if outcome.reason == EndReason.LOST and outcome.message == NO_ROOM:
        return Evidence.MEASURED
    has_exited = outcome.reason in (EndReason.FAILED, EndReason.EXITED_WELL)
    if not (has_exited and disk.complains(error.encode())) or _OTHER_SHORTAGES.search(error):
        return Evidence.NONE
    paths = _QUOTED_PATH.findall(error)
    is_elsewhere = bool(paths) and not any(study_folder in path or path.startswith(f"{MOUNT_ROOT}/") for path in paths)
    had_room = outcome.message == HAD_ROOM and "quota" not in error.lower()
    return Evidence.DOUBTFUL if is_elsewhere or had_room else Evidence.LOGGED


def excuse(transaction: StudyTransaction, trial: TrialRecord, outcome: Outcome, error: str) -> bool:
    """Queues or ends the trial, if its run lacked room. False leaves the failure to be the trial's."""
    folder = run_names.folder_name(transaction.definition.spec.name, transaction.study.uid)
    if (evidence := evidence_of(outcome, error, folder)) is Evidence.NONE:
        return False
    earlier = _runs_before(transaction.sql, trial, trial.run)
    if evidence is Evidence.DOUBTFUL:
        if any(run.message.startswith(_ONCE_MORE) for run in earlier):
            return False
        transaction.queue_again(trial, f"{_ONCE_MORE}: {error}")
        return True
    said = f" ({error})" if disk.complains(error.encode()) else ""
    if (count := len(_streak(earlier))) < len(PAUSES):
        transaction.queue_again(trial, f"{NO_ROOM}{said}; waiting to run again")
        return True
    message = f"{count + 1} runs in a row failed for want of disk space{said}"
    if evidence is Evidence.MEASURED:
        curves.forget(trial)  # What a broken run left is no result.
        transaction.end_trial(trial, TrialState.STOPPED, message)
    else:
        transaction.end_trial(trial, TrialState.FAILED, message, Fault.PLATFORM)
    return True


def is_pausing(tx: Transaction, trial: TrialRecord) -> bool:
    """Whether a queued trial must still keep off the worker of its last run."""
    streak = _streak(_runs_before(tx, trial, trial.run + 1)) if trial.run else []
    if not streak:
        return False
    pause = PAUSES[min(len(streak), len(PAUSES)) - 1]
    return pause > 0 and database.now(tx) < (streak[0].end_time or 0) + pause


def _runs_before(tx: Transaction, trial: TrialRecord, number: int) -> list[RunRecord]:
    return [run for run in stored_runs.of_trial(tx, trial.study_id, trial.number) if run.number < number]


def _streak(runs: list[RunRecord]) -> list[RunRecord]:
    """Those in a row that ended for want of room, from the latest back."""
    return list(itertools.takewhile(lambda run: run.message.startswith(NO_ROOM), reversed(runs)))
