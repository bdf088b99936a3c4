"""Finds what a job left running when its supervisor was killed. A process id alone proves nothing by then."""

import contextlib
import os

import psutil

from tunery_workers.local.supervisor import MARK_VARIABLE

START_TOLERANCE = 2.0
"""Seconds. Linux gives the time of its boot, and so of a process's start, to the second."""


def find_orphans(mark: str, pid: int, started: float) -> set[psutil.Process]:
    """The program and whatever carries the job's mark, with all that share a session with them or are below them."""
    found: list[psutil.Process] = []
    sessions: dict[psutil.Process, int] = {}
    parents: dict[psutil.Process, int] = {}
    for candidate in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            process = psutil.Process(candidate)
            parents[process], session = process.ppid(), os.getsid(candidate)
            if session == os.getsid(0):
                continue
            sessions[process] = session
            is_program = candidate == pid and abs(process.create_time() - started) < START_TOLERANCE
            if is_program or process.environ().get(MARK_VARIABLE) == mark:
                found.append(process)
    others = sessions.keys() - found
    for process in found:
        related = {other for other in others if sessions[other] == sessions[process] or parents[other] == process.pid}
        others -= related
        found.extend(related)
    return set(found)


def kill(processes: set[psutil.Process]) -> set[psutil.Process]:
    """Returns those that were still alive, and so must be looked at again."""
    alive = set()
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.kill()
            # A process looks like a zombie as soon as its first thread has ended.
            if process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                alive.add(process)
    return alive
