"""A value in another tuner's file that knows its place, and so can complain there."""

import difflib
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar

from tunery.errors import InvalidArgumentError, field_path, hint
from tunery.integrations.converted import Converted, Origin
from tunery.studyfile import units
from tunery.studyfile.units import describe
from tunery.studyfile.yaml import Document, Keys
from tunery.values import as_text

T = TypeVar("T")


@dataclass(frozen=True)
class Field:
    tool: ClassVar[str] = "Katib"
    """What the file was written for."""

    document: Document
    keys: Keys
    value: Any
    out: Converted

    @classmethod
    def top(cls, document: Document, out: Converted) -> Self:
        return cls(document, (), document.data, out)

    @property
    def given(self) -> bool:
        """As in Go, empty text is the same as none."""
        return self.value not in (None, "")

    def __getitem__(self, key: str) -> Self:
        """Like Go's JSON reader, it takes a key in another letter case."""
        if key not in (entries := self.mapping()):
            key = next((other for other in entries if other.casefold() == key.casefold()), key)
        return replace(self, keys=(*self.keys, key), value=entries.get(key))

    def error(self, problem: str) -> InvalidArgumentError:
        return Origin(self.document, self.keys).error(problem)

    def warn(self, text: str) -> None:
        self.out.warnings.append(f"{field_path(*self.keys)}: {text}" if self.keys else text)

    def becomes(self, *keys: str | int) -> Self:
        """Takes the blame for that part of the study."""
        self.out.origins[keys] = Origin(self.document, self.keys)
        return self

    def required(self) -> Self:
        if not self.given:
            raise self.error(f"this is missing, and {self.tool} requires it")
        return self

    def mapping(self) -> dict[str, Any]:
        if not isinstance(self.value, dict | None):
            raise self.error(f"expected `key: value` entries, but found {describe(self.value)}")
        return self.value or {}

    def only(self, known: str) -> Self:
        """A key that is nearly a known one is a slip."""
        names = {name.casefold(): name for name in known.split()}
        for key in self.mapping():
            if key.casefold() in names:
                if (taken := self[names[key.casefold()]].keys[-1]) != key:
                    raise self[key].error(f"this key is also given as `{taken}`; keep one")
                continue
            if near := difflib.get_close_matches(key[:200].casefold(), names, n=1, cutoff=0.8):
                raise self[key].error(f"unknown key; did you mean `{names[near[0]]}`?")
            self[key].unknown(known.split())
        return self

    def unknown(self, known: Collection[str]) -> None:
        """Deals with a key that is like none of the `known` ones. It may be a later release's."""
        self.warn(f"dropped, as no key that {self.tool} is known to have here; check its indentation")

    def items(self) -> list[Self]:
        if not isinstance(self.value, list | None):
            raise self.error(f"expected a list, but found {describe(self.value)}")
        return [replace(self, keys=(*self.keys, index), value=item) for index, item in enumerate(self.value or [])]

    def named(self) -> dict[str, Self]:
        """The values of a list of `name` and `value`."""
        found: dict[str, Self] = {}
        for item in self.items():
            if (name := item.only("name value")["name"].required().text()) in found:
                raise item["name"].error(f"`{name}` is given twice; keep one")
            found[name] = item["value"]
        return found

    def text(self, default: str = "") -> str:
        """What lacks its quotes is taken as it was typed."""
        if isinstance(self.value, dict | list):
            raise self.error(f"expected text, but found {describe(self.value)}")
        if not self.given:
            return default
        return self.document.typed(self.keys) or as_text(self.value)

    def word(self, choices: Collection[str], default: str = "") -> str:
        """In any letter case."""
        text = (self.text(default) if default else self.required().text()).strip()
        if found := [choice for choice in choices if choice.casefold() == text.casefold()]:
            return found[0]
        raise self.error(f"{describe(text)} is not known here; {hint(text, choices)}")

    def number(self) -> int | float:
        return self._read(lambda value: units.number(value, ""))

    def whole(self) -> int:
        return self._read(lambda value: units.whole(value, "", 64))

    def _read(self, reader: Callable[[object], T]) -> T:
        value = self.required().value
        try:
            return reader(value)
        except InvalidArgumentError as error:
            raise self.error(error.problem) from None
