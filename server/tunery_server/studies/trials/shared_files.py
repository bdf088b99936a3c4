"""What an ended run's trial says of files that it shares with others, or should."""

import re

from tunery_server.collectors import ReaderState
from tunery_server.store import runs
from tunery_server.store.records import Fault, RunRecord, TrialRecord, TrialState
from tunery_server.studies import lifecycle
from tunery_server.studies.transaction import StudyTransaction, one_line

RUNS_COMPARED = 20
_RESULTS = re.compile(r"check_?point|ckpt|model|weights|output|result|logs?$|runs?$|wandb|^out$", re.IGNORECASE)


def conclude(transaction: StudyTransaction, run: RunRecord, trial: TrialRecord) -> None:
    """After the trial has taken in how its job ended."""
    state, remarks = ReaderState.load(run.reader_state), [trial.message]
    if state.changed:
        remarks.append(_about_change(state))
    if state.is_rewritten and trial.loss is not None and not lifecycle.may_run_again(transaction.study, trial):
        transaction.end_trial(trial, TrialState.FAILED, remarks[-1], Fault.PLATFORM)
        return
    remarks += _about_large_folders(transaction, run)
    if len(remarks) > 1:
        trial.message = one_line("; ".join(filter(None, remarks)))


def _about_change(state: ReaderState) -> str:
    if state.is_rewritten:
        return (
            f"{state.changed}, which all trials share, was rewritten in the study's folder while it ran, so its result "
            "may not be its own; if it is an output, move it or its folder away, and each trial writes its own; "
            "if it is the same for any parameters, name it in `run.shared`"
        )
    return (
        f"{state.changed} changed while it ran, in data that all trials share; if that depends on the parameters, "
        "results are mixed up; if it is a cache, name it in `run.shared`"
    )


def _about_large_folders(transaction: StudyTransaction, run: RunRecord) -> list[str]:
    """Said once, by the second trial to make the folder."""
    if not (names := [name for name in run.large_folders if not _RESULTS.search(name)]):
        return []
    earlier = runs.latest_large_folders(transaction.sql, run.study_id, run.trial, RUNS_COMPARED)
    return [
        f"trials each make their own large folder {name}; if it is a download or a cache, name it in `run.shared`"
        for name in names
        if sum(name in folders for folders in earlier) == 1
    ]
