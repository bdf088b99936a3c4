"""Hides the values of secrets in what a job prints and writes."""

from collections.abc import Iterable

from tunery.credentials import SHORTEST_SECRET

MASK = b"***"


class Mask:
    def __init__(self, secrets: Iterable[str]) -> None:
        """A value too short to be a secret is left alone, since masking it would garble the metrics."""
        values = {value.strip().encode(errors="surrogateescape") for value in secrets}
        self._secrets = sorted((value for value in values if len(value) >= SHORTEST_SECRET), key=len, reverse=True)

    def apply(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret, MASK)
        return data

    def text(self, text: str) -> str:
        return self.apply(text.encode(errors="replace")).decode(errors="replace")

    def may_be_cut(self, data: bytes) -> bool:
        """Whether the data ends with the start of a secret."""
        return any(
            data.endswith(secret[:length])
            for secret in self._secrets
            for length in range(1, len(secret))
            if secret[length - 1 : length] == data[-1:]
        )


NO_SECRETS = Mask(())
