"""Pauses, resumes, stops and deletes studies."""

from tunery_server.store import runs
from tunery_server.store.engine.reserve import use_reserve
from tunery_server.store.records import UNFINISHED, Cancel, Holder, StudyRecord, StudyState, TrialRecord, TrialState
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
    """Whether `stop` has cut it short, so that `resume` runs it again."""
    is_cut_short = f"{trial.message};".startswith(f"{cut_short(study.stop_reason or '')};")
    return is_cut_short and study.stop_reason is not None and trial.state == TrialState.STOPPED and not trial.abandoned


def resume(transaction: StudyTransaction, *, keep_stopped: bool = False) -> None:
    """Undoes a pause or a stop, and with a stop what that did to the trials."""
    study = transaction.study
    was_stopped = study.stop_reason is not None and study.state != StudyState.PAUSED
    stopped = transaction.in_states(TrialState.STOPPED) if was_stopped and not keep_stopped else []
    cut = [trial for trial in stopped if may_run_again(study, trial) and transaction.in_space(trial)]
    if transaction.definition.spec.algorithm.service:
        # It may have more points by now.
        study.exhausted = False
    if study.state != StudyState.PAUSED:
        study.ending = {}
    if study.state in (StudyState.PAUSED, StudyState.STOPPED):
        study.state, study.message = StudyState.ACTIVE, ""
    # Under a limit that lets none of them start, they would only lose their values so far.
    if cut and not ((limit := transaction.limit) and limit.holds_queue):
        for trial in cut:
            _undo_stop(transaction, trial)


def _undo_stop(transaction: StudyTransaction, trial: TrialRecord) -> None:
    # With no lease to renew and no report to answer, nothing has told its client of the stop, as in an experiment
    # by hand. So that has gone on.
    has_gone_on = trial.run > 0 and not trial.worker and trial.lease is None and trial.step is None
    if has_gone_on and trial.loss is not None:
        transaction.end_trial(trial, TrialState.SUCCEEDED, "")
    elif has_gone_on and trial.holder == Holder.CLIENT:
        transaction.give_back(trial)
    else:
        # Its job may still be ending, and how that ends must not count against the trial.
        transaction.cancel_job(trial, Cancel.STOP)
        transaction.start_over(trial, INTERRUPTED, may_resume=True)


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
