"""The log bytes that come with a poll, so that reading them costs no command."""

from collections.abc import Collection, Mapping

from tunery_workers.interface import MAX_UNSTORED
from tunery_workers.local.job_log import SEGMENT

READ_AHEAD_BYTES = 64 * 1024
"""The most that a poll brings for one job."""


class ReadAhead:
    def __init__(self) -> None:
        self.offsets: dict[str, int] = {}
        """Where each log's next read is likely to start: by `JOB`, or by `JOB/REPLICA`."""
        self._pieces: dict[str, tuple[int, bytes]] = {}
        self._stored: dict[str, int] = {}

    def newly_stored(self) -> dict[str, int]:
        """For each job of whose log more segments can go than at the last call, how many in all."""
        before = self._stored
        self._stored = {name: (offset - MAX_UNSTORED) // SEGMENT for name, offset in self.offsets.items()}
        return {name: count for name, count in self._stored.items() if count > max(before.get(name, 0), 0)}

    def fill(self, pieces: Mapping[str, tuple[int, bytes]], jobs: Collection[str]) -> None:
        self.offsets = {name: offset for name, offset in self.offsets.items() if name.partition("/")[0] in jobs}
        self._pieces = dict(pieces)

    def take(self, name: str, offset: int) -> bytes | None:
        """None where the host must be asked. That there is nothing new is said only once a poll."""
        if name not in self._pieces:
            return None
        start, data = self._pieces[name]
        if start <= offset < start + len(data):
            return data[offset - start :]
        del self._pieces[name]
        return b"" if offset == start + len(data) and len(data) < READ_AHEAD_BYTES else None

    def forget(self, name: str) -> None:
        self.offsets.pop(name, None)
        self._pieces.pop(name, None)
