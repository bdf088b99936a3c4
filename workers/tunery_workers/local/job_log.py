"""A job's raw log: the files `log`, `log.1` and so on, each of `SEGMENT` bytes but the last.

The worker removes those that the manager has stored, and the supervisor begins no more while too many are left. So
nothing is dropped, the space is bounded on any file system, and a program that prints too fast waits.

Like the supervisor, in which it runs, this imports only what is built in.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING or __package__:
    from tunery_workers.local import disk
else:
    import disk

SEGMENT = 1 << 20
FEWEST_SEGMENTS, MOST_SEGMENTS = 8, 1024
"""Between them, a log may take an eighth as much as is free. The first must exceed what the worker keeps."""
MOST_PENDING = 2 << 20
END_BYTES = 4096
MASK = b"***"
SHORTEST_SECRET = 4
"""Masking a shorter value would garble the metrics."""


def segment_path(folder: str, index: int) -> str:
    return f"{folder}/log.{index}" if index else f"{folder}/log"


def read(folder: str, offset: int, size: int) -> bytes:
    """It may stop short, at a segment's end. What has been removed reads as zeros, so that every offset stays good."""
    index, inner = divmod(offset, SEGMENT)
    # A file `log` that is the only one may have any length.
    for path, position in (segment_path(folder, index), inner), (segment_path(folder, 0), offset):
        try:
            with open(path, "rb") as file:
                file.seek(position)
                return file.read(size)
        except FileNotFoundError:
            continue
    return bytes(min(size, SEGMENT - inner)) if index < min(_segments(folder), default=0) else b""


def tail_offset(folder: str) -> int:
    """Where the last full segment starts."""
    return max(max(_segments(folder), default=0) - 1, 0) * SEGMENT


def remove_before(folder: str, end: int) -> None:
    """Removes the segments with a lower index, but never the last."""
    for index in _segments(folder)[:-1]:
        if index < end:
            try:  # noqa: SIM105
                os.unlink(segment_path(folder, index))
            except FileNotFoundError:  # Another manager was first.
                pass


def _segments(folder: str) -> list[int]:
    try:
        return sorted(int(name[4:] or 0) for name in os.listdir(folder) if name.partition(".")[0] == "log")
    except FileNotFoundError:
        return []


class LogWriter:
    """Keeps in memory what cannot be written yet."""

    def __init__(self, folder: str, descriptor: int, secrets: list[bytes]) -> None:
        """The descriptor is that of the first segment, and becomes each later one's."""
        self.pending = bytearray()
        self.end = b""
        """The last of what it was given."""
        self.lacks_room = False
        self.is_bounded = True
        self.problem = ""
        """Why the log cannot be complete."""
        self._folder, self._descriptor, self._masker = folder, descriptor, StreamMasker(secrets)
        self._oldest = self._index = self._size = 0

    @property
    def wants_more(self) -> bool:
        return len(self.pending) < MOST_PENDING

    @property
    def segments(self) -> int:
        """How many it has filled. At the bound, that grows only while a manager reads."""
        return self._index

    def add(self, data: bytes, *, final: bool = False) -> None:
        self.end = (self.end + data)[-END_BYTES:]
        self.pending += self._masker.apply(data, final=final)

    def flush(self) -> bool:
        """Writes as much as it may and can. True if nothing is left."""
        self.lacks_room = False
        try:
            while self.pending and not self.problem and (self._size < SEGMENT or self._begin_segment()):
                written = os.write(self._descriptor, self.pending[: SEGMENT - self._size])
                self._size += written
                del self.pending[:written]
        except OSError as error:
            # NFS may report that only after it has dropped earlier writes.
            self.lacks_room = error.errno in disk.NO_ROOM and os.fstat(self._descriptor).st_size >= self._size
            self.problem = "" if self.lacks_room else f"cannot write the job's log: {error.strerror}"
        if self.problem:
            self.pending.clear()
        return not self.pending

    def _begin_segment(self) -> bool:
        while self._oldest < self._index and not os.path.exists(segment_path(self._folder, self._oldest)):
            self._oldest += 1
        if self.is_bounded and (kept := self._index + 1 - self._oldest) >= FEWEST_SEGMENTS:
            free, size = disk.free_and_size(self._folder)
            if kept >= MOST_SEGMENTS or (size and 8 * kept * SEGMENT > free):
                return False
        new = os.open(segment_path(self._folder, self._index + 1), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        os.dup2(new, self._descriptor)
        os.close(new)
        self._index, self._size = self._index + 1, 0
        return True


class StreamMasker:
    """Hides secrets in a stream. A manager that adopts the job may not know them."""

    def __init__(self, secrets: list[bytes]) -> None:
        values = sorted((secret.strip() for secret in secrets), key=len, reverse=True)
        self.held = {value: b"" for value in values if len(value) >= SHORTEST_SECRET}

    def apply(self, data: bytes, *, final: bool = False) -> bytes:
        """Holds back only an end that may be the start of a secret."""
        for secret, held in self.held.items():
            *parts, last = (held + data).split(secret)
            cut = -1 if final else last.find(secret[:1], max(0, len(last) - len(secret)))
            while cut >= 0 and not secret.startswith(last[cut:]):
                cut = last.find(secret[:1], cut + 1)
            cut = len(last) if cut < 0 else cut
            data, self.held[secret] = MASK.join([*parts, last[:cut]]), last[cut:]
        return data
