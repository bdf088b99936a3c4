"""Tells whether a disk is full, and whether a job is to blame. `shell/disk.sh` applies the same rules.

Like the supervisor, in which it runs, this imports only what is built in.
"""

import errno
import os

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
RAN_OUT = ".tunery-ran-out-of-room"
"""In an output folder, between a run that failed for want of room and the next."""
FULL = (64 << 20, 20)
"""No job starts with less free: so many bytes, or one part in so many of a disk for which that is less."""
REFUSED_WRITE = 2 << 20
"""ext4 refuses a large write in pieces of up to this size, so a disk may be left with that much more free."""
AMPLE = (1 << 30, 4)
"""What a job waits for whose last run ran out of room, since that may have removed its half-written file.

A job that uses up this much has only itself to blame.
"""


def complains(output: bytes) -> bool:
    """Whether it has the words for an error of `NO_ROOM`."""
    output = output.lower()
    return b"no space left on device" in output or b"disk quota exceeded" in output or b"disc quota exceeded" in output


def free_and_size(folder: str) -> tuple[int, int]:
    """In bytes. Both are 0 where the system does not say."""
    try:
        status = os.statvfs(folder)
    except OSError:
        return 0, 0
    free = status.f_bavail if os.geteuid() else status.f_bfree
    return free * status.f_frsize, status.f_blocks * status.f_frsize


def shortfall(folder: str, level: tuple[int, int] = FULL, more: int = 0) -> int:
    """How many more bytes its disk must have free."""
    (free, size), (most, parts) = free_and_size(folder), level
    return max(0, min(most, size // parts) + more - free) if size else 0


def used_by(folders: list[str]) -> int:
    used = 0
    for folder in folders:
        for top, _, names in os.walk(folder):
            for name in names:
                try:
                    used += os.lstat(f"{top}/{name}").st_blocks * 512
                except OSError:  # The program has just removed it.
                    continue
    return used


class Outputs:
    """The folders that a job writes in, with its output folder first. It is made when the job starts."""

    def __init__(self, folders: list[str]) -> None:
        self.folders = folders
        self._room = free_and_size(folders[0])[0] + used_by(folders)

    def is_full(self) -> bool:
        """Whether a write may have been refused."""
        return shortfall(self.folders[0], more=REFUSED_WRITE) > 0

    def blame(self) -> str:
        """The reason with which a program ends that may have run out of room."""
        if self.has_filled_disk():
            return "filled"
        return "no-room" if self.is_full() or shortfall(self.folders[0], AMPLE) else "had-room"

    def has_filled_disk(self) -> bool:
        """Whether the job began with ample room, and has itself taken nine tenths of that."""
        ample = min(AMPLE[0], free_and_size(self.folders[0])[1] // AMPLE[1])
        return self._room >= ample and self.is_full() and 10 * used_by(self.folders) >= 9 * self._room
