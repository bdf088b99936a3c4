"""The `settings` of an algorithm or a stopping rule."""

from collections.abc import Collection, Mapping

from tunery.errors import InvalidArgumentError, field_path, hint
from tunery.v1.value_pb2 import Value
from tunery.values import decode_map
from tunery_server.search.numeric import finite_number, whole_number


class Settings:
    """Refuses a key that its owner does not know when it is made, and a bad value when that is read."""

    def __init__(self, section: str, owner: str, known: Collection[str], given: Mapping[str, Value]) -> None:
        self._section = section
        self._values = decode_map(given)
        for key in self._values:
            if key not in known:
                problem = f"has no such setting; {hint(key, known)}" if known else "has no settings; remove this one"
                raise InvalidArgumentError(f"`{owner}` {problem}", self._field(key))

    def count(self, key: str, default: int, least: int, most: int | None = None) -> int:
        value = whole_number(self._values.get(key, default), self._field(key))
        if value < least:
            raise InvalidArgumentError(f"{value} is too few; give {least} or more", self._field(key))
        if most is not None and value > most:
            raise InvalidArgumentError(f"{value} is too many; give {most} or fewer", self._field(key))
        return value

    def number(self, key: str, default: float) -> float:
        return finite_number(self._values[key], self._field(key)) if key in self._values else default

    def _field(self, key: str) -> str:
        return field_path(self._section, "settings", key[:256])
