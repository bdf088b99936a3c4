"""Pauses, resumes, stops and deletes studies."""

from tunery_server.store import runs
from tunery_server.store.engine.reserve import use_reserve
from tunery_server.store.records import UNFINISHED, Cancel, StudyRecord, StudyState, TrialRecord, TrialState
from tunery_server.studies import run_state_machine
from tunery_server.studies.run_state_machine import CancelAsked
from tunery_server.studies.transaction import StudyTransaction, cut_short, one_line

INTERRUPTED = "interrupted; waiting to run again"


def pause(transaction: StudyTransaction, *, interrupt: bool) -> list[int]:
    """Returns the trials that were interrupted. A study that has ended stays as it is."""
    use_reserve(transaction.sql)
    study = transaction.study
    if study.ended:
        return []
    study.state, study.message = StudyState.PAUSED, "interrupted" if interrupt else "paused by hand"
    interrupted = []
    for run in map(transaction.track_run, runs.open_in_study(transaction.sql, study.id) if interrupt else ()):
        if run.host and run_state_machine.apply(run, CancelAsked(Cancel.INTERRUPT)):
            interrupted.append(run.trial)
            # At once, since whoever interrupts may not wait for the job's end.
            if not (trial := transaction.trial(run.trial)).ended:
                transaction.queue(trial, INTERRUPTED)
    return sorted(interrupted)


def may_run_again(study: StudyRecord, trial: TrialRecord) -> bool:
    """Whether `stop` has cut it short, so that `resume` can run it again."""
    is_cut_short = f"{trial.message};".startswith(f"{cut_short(study.stop_reason or '')};")
    return is_cut_short and study.stop_reason is not None and trial.state == TrialState.STOPPED


def resume(transaction: StudyTransaction, *, rerun: bool) -> None:
    study = transaction.study
    if rerun and study.stop_reason is not None and study.state != StudyState.PAUSED:
        for trial in transaction.in_states(TrialState.STOPPED):
            if may_run_again(study, trial) and transaction.definition.space.contains(trial.parameters):
                transaction.start_over(trial, INTERRUPTED, may_resume=True)
    if transaction.definition.spec.algorithm.service:
        # It may have more points by now.
        study.exhausted = False
    if study.state != StudyState.PAUSED:
        study.ending = {}
    if study.state in (StudyState.PAUSED, StudyState.STOPPED):
        study.state, study.message = StudyState.ACTIVE, ""


def stop(transaction: StudyTransaction, reason: str) -> None:
    use_reserve(transaction.sql)
    study = transaction.study
    if study.ending and study.stop_reason is None:
        # A limit had ended it, and does so again.
        for trial in transaction.in_states(*UNFINISHED):
            if trial.confirms:
                transaction.stop_trial(trial, cut_short(one_line(reason) or "stopped by hand"))
    elif not study.ended:
        transaction.end_study(StudyState.STOPPED, one_line(reason) or "stopped by hand")


def delete(transaction: StudyTransaction, *, shared_outputs: bool) -> None:
    """Frees the name. The study's driver removes its jobs, then its outputs, then its rows."""
    use_reserve(transaction.sql)
    transaction.end_study(StudyState.STOPPED, "deleted")
    for run in map(transaction.track_run, runs.open_in_study(transaction.sql, transaction.study.id)):
        run_state_machine.apply(run, CancelAsked(Cancel.STOP))
    transaction.study.name = None
    if shared_outputs:
        transaction.study.shared_trials = None
