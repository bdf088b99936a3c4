"""A mapping of an NNI config. It remembers which keys were read, so that the rest can be named as dropped.

No error quotes a value, since these files hold passwords.
"""

import difflib
import math
import re
from collections.abc import Iterator
from typing import Any

from tunery.errors import InvalidArgumentError, field_path
from tunery.integrations.converted import Origin
from tunery.integrations.yaml11 import BOOLEANS


def folded(key: str) -> str:
    """As NNI compares keys."""
    return key.lower().replace("_", "")


def is_placeholder(text: str) -> bool:
    """As in NNI's examples: `${your image}` or `{your_image}`."""
    return bool(re.fullmatch(r"\$?\{[^{}]*\}", text))


class Section:
    """Each method takes a key's names in v2 and in v1. A key that is null counts as absent."""

    def __init__(self, origin: Origin, data: Any) -> None:
        if not isinstance(data, dict):
            raise origin.error("this must be a mapping, with a `key: value` on each line below it")
        self.origin, self._data = origin, data
        self._keys: dict[str, str] = {}
        for key in data:
            if (twin := self._keys.setdefault(folded(key), key)) != key:
                raise self._at(key).error(f"this is the same key as `{twin}`; keep one")
        self._asked: dict[str, str] = {}
        self._inner: dict[str, list[Section]] = {}

    def at(self, *names: str) -> Origin:
        key = self._find(names)
        return self._at(key) if key else self.origin

    def get(self, *names: str) -> Any:
        key = self._find(names)
        return self._data[key] if key else None

    def skip(self, *names: str) -> None:
        """For keys that mean nothing here, and are not worth a warning."""
        self._asked |= {folded(name): name for name in names}

    def text(self, *names: str) -> str | None:
        value = self.get(*names)
        if isinstance(value, dict) and list(value.values()) == [None]:
            return f"{{{next(iter(value))}}}"
        if isinstance(value, dict | list):
            raise self.at(*names).error("this must be text")
        return None if value is None else self.origin.document.typed(self.at(*names).keys) or str(value)

    def number(self, *names: str) -> float | None:
        value = number_of(self.get(*names))
        if value is None and self.get(*names) is not None:
            raise self.at(*names).error("this must be a number")
        return value

    def count(self, *names: str, least: int = 0) -> int | None:
        value = self.number(*names)
        if value is not None and (value != int(value) or value < least):
            raise self.at(*names).error(f"this must be a whole number, {least} or more")
        return None if value is None else int(value)

    def flag(self, *names: str) -> bool | None:
        value = self.get(*names)
        if isinstance(value, str):
            value = (BOOLEANS | {"true": True, "false": False}).get(value.lower(), value)
        if value is None or isinstance(value, bool):
            return value
        raise self.at(*names).error("this must be true or false")

    def section(self, *names: str) -> "Section":
        """An empty one, if it is absent."""
        if not (key := self._find(names)):
            return Section(self._at(names[0]), {})
        if key not in self._inner:
            self._inner[key] = [Section(self._at(key), self._data[key])]
        return self._inner[key][0]

    def sections(self, *names: str) -> list["Section"]:
        """Of a list, or of a single mapping."""
        if not (key := self._find(names)):
            return []
        if not isinstance(items := self._data[key], list):
            return [self.section(key)]
        if key not in self._inner:
            self._inner[key] = [Section(self._at(key, index), item) for index, item in enumerate(items)]
        return self._inner[key]

    def missing(self, name: str) -> InvalidArgumentError:
        return self.misspelling(name) or self.origin.error(f"`{name}` is missing; add it")

    def misspelling(self, *names: str) -> InvalidArgumentError | None:
        """For a key that was never read, and is nearly one of `names` or else of those that were."""
        known = {folded(name): name for name in names} or self._asked
        for key in self._unread():
            if near := difflib.get_close_matches(folded(key), known, n=1, cutoff=0.88):
                return self._at(key).error(f"NNI has no such key; did you mean `{known[near[0]]}`?")
        return None

    def dropped(self) -> Iterator[str]:
        for key in self._unread():
            # A key with no space after its colon has taken in its value.
            yield field_path(*self.origin.keys, re.split("[:= ]", key)[0])
        for sections in self._inner.values():
            for section in sections:
                yield from section.dropped()

    def __bool__(self) -> bool:
        return bool(self._data)

    def _unread(self) -> list[str]:
        return [key for key, value in self._data.items() if folded(key) not in self._asked and value is not None]

    def _find(self, names: tuple[str, ...]) -> str | None:
        self.skip(*names)
        keys = [key for name in names if (key := self._keys.get(folded(name))) and self._data[key] is not None]
        if len(keys) > 1:
            raise self._at(keys[1]).error(f"this says the same as `{keys[0]}`; keep one")
        return keys[0] if keys else None

    def _at(self, *keys: str | int) -> Origin:
        return Origin(self.origin.document, (*self.origin.keys, *keys))


def number_of(value: Any) -> float | None:
    """NNI takes a number in quotes too, and YAML 1.1 has `10_000`."""
    if isinstance(value, str):
        try:
            value = int(value) if re.fullmatch(r"[-+]?[\d_]{1,30}", value) else float(value)
        except ValueError:
            return None
    return value if type(value) in (int, float) and abs(value) < 1e308 and math.isfinite(value) else None
