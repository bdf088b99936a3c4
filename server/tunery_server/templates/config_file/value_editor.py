"""What editing JSON and TOML share: plain values, whose strings and brackets are written alike."""

import json
import re
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from tunery_server.templates.config_file.editor import Editor, Span
from tunery_server.templates.config_file.tree import ConfigTree

KeyPath = tuple[str | int, ...]

STRING = r'''"""(?:\\[\s\S]|[^\\])*?"{3,5}|'{3}[\s\S]*?'{3,5}|"(?:\\.|[^"\\])*+"|'[^']*+\''''
GAP = re.compile(r"(?:[\s,]|#.*)*+")
_SCALAR = re.compile(rf"{STRING}|[^,\]}}#\n]*[^,\]}}#\s]")


class ValueEditor(Editor):
    def __init__(self, text: str, comments: Sequence[Span] = ()) -> None:
        super().__init__(text, comments)
        self.values: dict[KeyPath, Span] = {}
        self.last_items: dict[KeyPath, Span] = {}
        """Of each pair of brackets that is not empty, with the item's key."""

    @abstractmethod
    def scan_key(self, start: int) -> tuple[tuple[str, ...], int]:
        """Its parts, and where its value starts."""

    @abstractmethod
    def set(self, path: KeyPath, value: Any) -> None: ...

    @abstractmethod
    def add(self, path: KeyPath, pairs: dict[str, Any]) -> None: ...

    @abstractmethod
    def item_text(self, path: KeyPath, value: Any) -> str:
        """For a new item of the list at the path."""

    def edit(self, wanted: ConfigTree) -> None:
        self._update((), type(wanted)(self.text).root, wanted.root)

    def equal(self, one: ConfigTree, other: ConfigTree) -> bool:
        return _canonical(one.root) == _canonical(other.root)

    def scan_value(self, path: KeyPath, start: int) -> int:
        """Notes where the value and those inside it are, and returns its end."""
        if self.text[start] in "[{":
            position, index = self.skip(GAP, start + 1), 0
            while self.text[position] not in "]}":
                keys, value_start = self.scan_key(position) if self.text[start] == "{" else ((index,), position)
                value_end = self.scan_value((*path, *keys), value_start)
                self.last_items[path] = Span(position, value_end)
                position, index = self.skip(GAP, value_end), index + 1
            end = position + 1
        else:
            end = self.skip(_SCALAR, start)
        self.values[path] = Span(start, end)
        return end

    def _update(self, path: KeyPath, old: Any, new: Any) -> None:
        if _canonical(old) == _canonical(new):
            return
        if self._keeps_keys(path, old, new):
            for key in old:
                self._update((*path, key), old[key], new[key])
            if added := {key: value for key, value in new.items() if key not in old}:
                self.add(path, added)
        elif isinstance(old, list) and isinstance(new, list) and old and new:
            self._update_list(path, old, new)
        else:
            self.set(path, new)

    def _keeps_keys(self, path: KeyPath, old: Any, new: Any, in_braces: bool = False) -> bool:
        """Between braces, the `a` of TOML's `a.b = 1` has no span to replace, so it must keep its keys too."""
        if not (isinstance(old, dict) and isinstance(new, dict) and old.keys() <= new.keys()):
            return False
        dotted = [key for key in old if (*path, key) not in self.values] if in_braces or path in self.values else []
        return all(self._keeps_keys((*path, key), old[key], new[key], in_braces=True) for key in dotted)

    def _update_list(self, path: KeyPath, old: list[Any], new: list[Any]) -> None:
        is_array_of_tables = path not in self.values
        if is_array_of_tables and list(map(type, old)) != list(map(type, new)):
            self.set(path, new)
            return
        for index, pair in enumerate(zip(old, new, strict=False)):
            self._update((*path, index), *pair)
        if len(new) > len(old):
            self.append_items(self.last_items[path], [self.item_text(path, each) for each in new[len(old) :]])
        elif len(new) < len(old):
            self.replace(Span(self.values[*path, len(new) - 1].end, self.last_items[path].end), "")


def _canonical(value: Any) -> str:
    """To `==`, 1, 1.0 and true are the same, and NaN differs from itself."""
    return json.dumps(value, sort_keys=True, default=lambda date: {"": repr(date)})
