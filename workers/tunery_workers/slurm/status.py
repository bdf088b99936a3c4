"""A job's status, from its files and from what Slurm last said of it. Pure.

Neither is enough. Only Slurm knows why it ended a job, and it forgets that within minutes. The files last, but may show
late, and a job that is killed leaves no result.
"""

from dataclasses import dataclass, replace
from typing import Self

from tunery_workers.interface import JobState, JobStatus
from tunery_workers.shell.status import of_result
from tunery_workers.slurm import queue
from tunery_workers.slurm.queue import QueueEntry

SUBMITTED = JobStatus(state=JobState.WAITING, message="submitted to Slurm")
_ENDINGS = {
    "TIMEOUT": (JobState.LOST, "its job reached the wall time"),
    "DEADLINE": (JobState.LOST, "its job reached its deadline"),
    "PREEMPTED": (JobState.LOST, "its job was preempted"),
    "NODE_FAIL": (JobState.LOST, "its node failed"),
    "BOOT_FAIL": (JobState.LOST, "its node did not boot"),
    "OUT_OF_MEMORY": (JobState.FAILED, "out of memory; raise `resources.memory`"),
    "CANCELLED": (JobState.STOPPED, "its job was cancelled with scancel"),
}
"""The states that outweigh the program's exit code."""


@dataclass(frozen=True, kw_only=True)
class JobFiles:
    """A line of `statuses` in `login.sh`."""

    id: str = ""
    marks: frozenset[str] = frozenset()
    started: int | None = None
    ended: int | None = None
    result: str = ""
    notice: str = ""
    """The state that Slurm's own words in the job's output stand for."""
    replicas: tuple[str, ...] = ()
    culprit: str = ""

    @classmethod
    def parse(cls, listing: str) -> dict[str, Self]:
        lines = (line.split("|") for line in listing.splitlines() if line.count("|") == 8)
        return {
            name: cls(
                id=number,
                marks=frozenset(marks.split()),
                started=int(started) if started.isdecimal() else None,
                ended=int(ended) + 1 if ended.isdecimal() else None,  # It is cut to whole seconds.
                result=result.strip(),
                notice=notice,
                replicas=tuple(replicas.split()),
                culprit=culprit,
            )
            for name, number, marks, started, ended, result, notice, replicas, culprit in lines
        }


def own_entry(files: JobFiles, entries: list[QueueEntry]) -> QueueEntry | None:
    """A request that sbatch refused stays in the list, as a job of the same name that has failed on no node."""
    if files.id:
        return next((each for each in entries if each.id == files.id), None)
    return next((each for each in entries if each.nodes or each.state != "FAILED"), None)


def of_job(files: JobFiles, entry: QueueEntry | None, *, is_gone: bool, may_wait: bool, now: float) -> JobStatus:
    """`is_gone` says that the queue has it no more. While it `may_wait`, the files or the queue may yet catch up."""
    has_ended = is_gone or bool(entry and entry.has_ended)
    # A job that Slurm gave no node has no files to wait for, and those of a cancelled one no longer matter.
    has_all_files = bool(files.result) or "cancel" in files.marks or bool(entry and not entry.nodes)
    if (has_ended and has_all_files) or ((has_ended or files.result) and not may_wait):
        status = _ended(files, entry)
    elif files.started:
        status = _running(files, entry, has_ended=has_ended)
    else:
        status = _waiting(entry, now)
    return replace(status, started=files.started, replicas=files.replicas if files.started else ())


def _waiting(entry: QueueEntry | None, now: float) -> JobStatus:
    if entry is None:
        return SUBMITTED
    if entry.state != "PENDING":
        return JobStatus(state=JobState.WAITING, message=f"starting as Slurm job {entry.id}, on {entry.nodes}")
    why = queue.why_waiting(entry, now)
    if entry.can_never_start:
        return JobStatus(state=JobState.REFUSED, message=f"Slurm would never start its job: {why}")
    if "launch failed" in entry.reason:  # Slurm holds it for ever.
        return JobStatus(state=JobState.LOST, message="Slurm could not launch its job")
    return JobStatus(state=JobState.WAITING, message=f"queued as Slurm job {entry.id}: {why}")


def _running(files: JobFiles, entry: QueueEntry | None, *, has_ended: bool) -> JobStatus:
    if has_ended:
        return JobStatus(state=JobState.RUNNING, message="its job has ended; waiting for its files")
    if files.marks & {"waiting", "closing"}:
        return of_result(files.started, "waiting", "")
    message = f"Slurm has suspended job {entry.id}" if entry and entry.state == "SUSPENDED" else ""
    return JobStatus(state=JobState.RUNNING, message=message)


def _ended(files: JobFiles, entry: QueueEntry | None) -> JobStatus:
    reason, _, detail = files.result.partition(" ")
    replica, _, code = files.culprit.partition(" ")
    # After one replica has failed, srun sends the others SIGTERM.
    is_interrupted = reason in ("", "signalled") or ("terminated" in files.marks and not replica)
    slurm_state = entry.state if entry and entry.state in _ENDINGS else files.notice
    if slurm_state == "TIMEOUT" and not (is_interrupted or files.notice):
        slurm_state = ""  # Slurm says so of any job that ends late, even by itself.
    if reason == "cancelled" or ("cancel" in files.marks and is_interrupted):
        status = JobStatus(state=JobState.CANCELLED)
    elif reason == "timeout" or ("cancel" in files.marks and slurm_state == "CANCELLED"):
        # The program had ended before Slurm acted.
        status = of_result(files.started, reason, detail)
    elif slurm_state:
        state, message = _ENDINGS[slurm_state]
        status = JobStatus(state=state, message=message)
    elif "warned" in files.marks:
        status = JobStatus(state=JobState.LOST, message="it ended after its signal before the wall time")
    elif is_interrupted or (files.result == "exited 0" and entry and entry.state == "FAILED"):
        # In the second case the batch script has left a mark that does not show yet.
        status = JobStatus(state=JobState.LOST, message=_why_lost(files, entry))
    elif reason == "exited" and code:
        culprit = replica if replica in files.replicas[1:] else ""
        status = replace(of_result(files.started, reason, code), culprit=culprit)
    else:
        status = of_result(files.started, reason, detail)
    return replace(status, ended=files.ended or (entry.end if entry and entry.has_ended else None))


def _why_lost(files: JobFiles, entry: QueueEntry | None) -> str:
    if files.started:
        return "its job was ended from outside"
    if entry and entry.nodes:
        return f"its job ended as {entry.state} on {entry.nodes}, and left no files; does that node see `folder`?"
    return "its job left Slurm's queue without starting"
