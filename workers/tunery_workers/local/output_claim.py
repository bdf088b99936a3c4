"""Keeps two jobs from writing to one trial's outputs, where machines share a disk.

A job that the manager has given up for lost may still be running. The next job writes its own name into the claim,
and the old job's supervisor, which sees that, ends it.
"""

SUFFIX = ".claim"
"""After the path of the output folder."""
LOOK_SECONDS = 1.0
RELEASED = b"-"


class OutputClaim:
    def __init__(self, path: bytes, job: str) -> None:
        self.path, self.job = path, job.encode()

    def take(self) -> bool:
        """True if another job had it, and may be running."""
        was_held = self.holder() not in (b"", RELEASED)
        self.write(self.job)
        return was_held

    def is_lost(self) -> bool:
        return self.holder() not in (b"", self.job)

    def release(self) -> None:
        """The file stays, for an earlier job that is frozen and has yet to look."""
        if not self.is_lost():
            self.write(RELEASED)

    def write(self, holder: bytes) -> None:
        try:
            with open(self.path, "wb") as file:
                file.write(holder)
        except OSError:  # On a full disk, the job does without.
            pass

    def holder(self) -> bytes:
        """Opened each time, since NFS looks for changes only then."""
        try:
            with open(self.path, "rb") as file:
                return file.read()
        except OSError:
            return b""
