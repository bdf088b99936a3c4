"""Which client holds a trial, and what happens when it falls silent."""

from tunery.clock import AWAKE
from tunery.errors import FailedPreconditionError
from tunery_server.store import trials
from tunery_server.store.records import Holder, StudyState, TrialRecord, TrialState
from tunery_server.studies import cost
from tunery_server.studies.lost_runs import lose_run, regain_run
from tunery_server.studies.transaction import StudyTransaction


def grant(transaction: StudyTransaction, trial: TrialRecord, lease: float | None = None, client_id: str = "") -> None:
    """Starts a client's run of a trial that waits."""
    transaction.begin_run(trial, Holder.CLIENT)
    trial.state, trial.start_time = TrialState.RUNNING, transaction.now
    trial.lease, trial.client_id = lease, client_id
    transaction.start_meter(trial, transaction.now)
    transaction.renew_lease(trial)


def lapse(transaction: StudyTransaction) -> None:
    """Queues the trials whose leases have run out."""
    expiries = []
    for trial in transaction.track(trials.leased(transaction.sql, transaction.study.id)):
        assert trial.lease_expiry is not None
        lease = trial.lease
        # No client could renew its lease with a manager that was frozen or asleep.
        expiry = trial.lease_expiry + AWAKE.paused_in_last(transaction.now - trial.lease_expiry + (lease or 0))
        if expiry > transaction.now:
            expiries.append(expiry)
            continue
        cost.stop(trial, expiry)
        lose_run(transaction, trial, "its client's lease lapsed", expiry - (lease or 0) - (trial.start_time or expiry))
        # Kept, to mark a run that its client may still take up again.
        trial.lease = lease
    transaction.study.next_lapse = min(expiries, default=None)


def may_return(transaction: StudyTransaction) -> list[int]:
    """The numbers of the leased trials, if the study would hand them out again."""
    study, limit = transaction.study, transaction.limit
    if study.next_lapse is None or study.state != StudyState.ACTIVE:
        return []
    transaction.save()
    is_held = limit and limit.holds_queue
    return sorted(trial.number for trial in trials.leased(transaction.sql, study.id) if trial.confirms or not is_held)


def hold(transaction: StudyTransaction, number: int, run: int) -> TrialRecord:
    """The trial, if this run (0 for the latest) may write to it. Counts as a sign of life."""
    trial = transaction.trial(number)
    name = f"trial {number} of study `{transaction.study.name}`"
    waits = trial.state == TrialState.PENDING and trial.holder == Holder.NOBODY
    if waits and trial.run_spec is not None:
        raise FailedPreconditionError(f"{name} waits for a worker, which will run and complete it")
    if waits and trial.lease is not None and run in (0, trial.run):
        # Nobody has taken the trial since its lease lapsed, so the work done so far need not be lost.
        trial.state, trial.holder, trial.message = TrialState.RUNNING, Holder.CLIENT, ""
        regain_run(trial)
        transaction.start_meter(trial, trial.cost_time)
    elif waits and not run:
        if transaction.study.ended:
            raise FailedPreconditionError(
                f"{name} cannot start, because the study has ended: {transaction.study.message}"
            )
        grant(transaction, trial)
    elif run and (waits or run != trial.run):
        raise FailedPreconditionError(f"run {run} of {name} is over: the trial has been passed on to another run")
    elif trial.abandoned and not trial.holder:
        raise FailedPreconditionError(f"{name} was abandoned; to give it a result after all, update it")
    elif trial.ended and not trial.holder:
        raise FailedPreconditionError(f"{name} has already ended as {trial.state}")
    transaction.renew_lease(trial)
    return trial


def renew(transaction: StudyTransaction, number: int, run: int, *, release: bool) -> TrialRecord:
    trial = transaction.trial(number)
    if trial.ended and run in (0, trial.run):
        return trial
    if release and trial.state == TrialState.PENDING and trial.lease is None and run == trial.run:
        return trial
    hold(transaction, number, run)
    if release and trial.holder == Holder.CLIENT:
        transaction.queue_again(trial, "given back by its client; waiting to run again")
    return trial
