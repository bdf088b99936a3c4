"""Tells whether a disk is full, and whether a job is to blame. `ssh/host.sh` applies the same rules.

Like the supervisor, in which it runs, this imports only what is built in.
"""

import errno
import os

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
COMPLAINTS = (b"no space left on device", b"quota exceeded")
"""How a program words those errors, in lower case."""
RAN_OUT = ".tunery-ran-out-of-room"
"""In an output folder, between a run that failed for want of room and the next."""
FULL, AMPLE = (64 << 20, 20), (1 << 30, 4)
"""Free bytes, or one part in so many of a disk for which that is less.

No job starts with less than the first. One whose last run ran out of room waits for the second, since it may have
removed its half-written file, and would fail in the same way.
"""


def free_and_size(folder: str) -> tuple[int, int]:
    """In bytes. Both are 0 where the system does not say."""
    try:
        status = os.statvfs(folder)
    except OSError:
        return 0, 0
    free = status.f_bavail if os.geteuid() else status.f_bfree
    return free * status.f_frsize, status.f_blocks * status.f_frsize


def shortfall(folder: str, level: tuple[int, int] = FULL) -> int:
    """How many more bytes its disk must have free."""
    (free, size), (most, parts) = free_and_size(folder), level
    return max(0, min(most, size // parts) - free)


def is_filled_by(outputs: str, *others: str) -> bool:
    """Whether the disk of `outputs` is full, and these folders take half of it."""
    if not shortfall(outputs):
        return False
    used = 0
    for folder in (outputs, *others):
        for top, _, names in os.walk(folder):
            for name in names:
                try:
                    used += os.lstat(f"{top}/{name}").st_blocks * 512
                except OSError:  # The program has just removed it.
                    continue
    return 2 * used >= free_and_size(outputs)[1]
