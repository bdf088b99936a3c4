"""Where the outputs are that a trial with a parent starts from."""

from dataclasses import dataclass

from tunery_server.store import runs, trials
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import Holder, TrialRecord


@dataclass(frozen=True)
class Parent:
    number: int
    worker: str = ""
    """Empty for one that a client ran or launched, which has no output folder."""
    machine: str = ""
    is_writing: bool = False
    """Whether its folder may yet change: it has a job, perhaps one that is ending, or waits for another."""
    timeline: str = ""


def parent_of(tx: Transaction, trial: TrialRecord) -> Parent | None:
    if trial.parent is None:
        return None
    parent = trials.find(tx, trial.study_id, trial.parent)
    run = runs.find(tx, parent.study_id, parent.number, parent.run) if parent and parent.worker else None
    if parent is None or run is None or (run.client_launched and parent.outputs is None):
        return Parent(trial.parent)
    is_writing = parent.holder == Holder.WORKER or not parent.ended
    return Parent(parent.number, run.worker, run.machine, is_writing, parent.timeline)


def describe_wait(parent: Parent) -> str:
    if parent.is_writing:
        return f"waiting for the job of its parent, trial {parent.number}, to end"
    place = f"{parent.worker} ({parent.machine})" if parent.machine else parent.worker
    return f"waiting for a slot on {place}, where the outputs of its parent, trial {parent.number}, are"


def empty_start_notice(parent: Parent) -> bytes:
    return f"[tunery: a client ran its parent, trial {parent.number}, so its output folder starts empty]\n".encode()
