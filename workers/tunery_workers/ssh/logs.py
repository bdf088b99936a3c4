"""The log bytes that come with a poll, so that reading them costs no command."""

from collections.abc import Collection, Mapping

MAX_CHUNK = 256 * 1024
AHEAD = 64 * 1024
"""The most that a poll brings for one job."""


class ReadAhead:
    def __init__(self) -> None:
        self.offsets: dict[str, int] = {}
        """Where each job's next read is likely to start."""
        self._pieces: dict[str, tuple[int, bytes]] = {}

    def fill(self, pieces: Mapping[str, tuple[int, bytes]], jobs: Collection[str]) -> None:
        self.offsets = {name: offset for name, offset in self.offsets.items() if name in jobs}
        self._pieces = dict(pieces)

    def take(self, name: str, offset: int) -> bytes | None:
        """None where the host must be asked. That there is nothing new is said only once a poll."""
        if name not in self._pieces:
            return None
        start, data = self._pieces[name]
        if start <= offset < start + len(data):
            return data[offset - start :]
        del self._pieces[name]
        return b"" if offset == start + len(data) and len(data) < AHEAD else None

    def forget(self, name: str) -> None:
        self.offsets.pop(name, None)
        self._pieces.pop(name, None)
