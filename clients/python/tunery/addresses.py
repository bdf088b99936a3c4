"""Where a manager listens."""

import ipaddress
import re
from dataclasses import dataclass

from tunery.errors import InvalidArgumentError

DEFAULT_PORT = 6789

_FORM = re.compile(r"(?:\[(?P<v6>[0-9A-Fa-f:.]+)\]|(?P<host>[\w.-]*[A-Za-z.][\w.-]*))(?::(?P<port>[0-9]{1,5}))?")


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        match = _FORM.fullmatch(text.strip()) if len(text) <= 300 else None
        if not match or int(match["port"] or 0) > 65535:
            # What comes before an `@` may be a password.
            shown = text.rpartition("@")[2][:100]
            raise InvalidArgumentError(f"{shown!r} is not an address; write HOST:PORT, as in 127.0.0.1:{DEFAULT_PORT}")
        return cls(match["v6"] or match["host"], int(match["port"] or DEFAULT_PORT))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            return self.host.lower() == "localhost"

    def as_seen_from_here(self) -> "Address":
        """A manager that listens on every interface is reached on loopback."""
        return Address("127.0.0.1", self.port) if self.host in ("0.0.0.0", "::") else self
