"""Reads a job's log from its worker, with secrets masked."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tunery_workers import LogChunk

MASK = b"***"
SHORTEST_SECRET = 4
ENOUGH_BYTES = 64 << 10
MOST_BYTES = 2 << 20


class Mask:
    def __init__(self, secrets: Iterable[str]) -> None:
        """A value too short to be a secret is left alone, since masking it would garble the metrics."""
        values = {value.strip().encode(errors="surrogateescape") for value in secrets}
        self._secrets = sorted((value for value in values if len(value) >= SHORTEST_SECRET), key=len, reverse=True)

    def apply(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, MASK)
        return data

    def may_be_cut(self, data: bytes) -> bool:
        """Whether the data ends with the start of a secret."""
        return any(
            data.endswith(secret[:length])
            for secret in self._secrets
            for length in range(1, len(secret))
            if secret[length - 1 : length] == data[-1:]
        )


@dataclass(frozen=True)
class Output:
    data: bytes
    cursor: str
    more: bool
    """There may be more to read at once."""


def read_output(read: Callable[[str], LogChunk], cursor: str, mask: Mask, *, job_ended: bool) -> Output:
    """Reads a bounded piece. One that may end inside a secret is left for later, so no part of a secret is stored."""
    data, end = b"", cursor
    while True:
        chunk = read(end)
        data, end = data + chunk.data, chunk.cursor
        masked = mask.apply(data)
        cut = mask.may_be_cut(masked) and len(data) < MOST_BYTES
        if not chunk.data:
            return Output(b"", cursor, more=False) if cut and not job_ended else Output(masked, end, more=False)
        if not cut and (len(data) >= ENOUGH_BYTES or not job_ended):
            return Output(masked, end, more=len(data) >= ENOUGH_BYTES)
