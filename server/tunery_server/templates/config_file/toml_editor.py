"""Edits a TOML file in place, without tomlkit's document: see `toml_file`."""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

from tunery_server.templates.config_file.editor import Span
from tunery_server.templates.config_file.toml_file import KEY, key_text, value_text
from tunery_server.templates.config_file.value_editor import GAP, STRING, KeyPath, ValueEditor

_STRING_OR_COMMENT = re.compile(rf"{STRING}|(#[^\r\n]*)")
_DOTTED_KEY = re.compile(rf"{KEY}(?:\.{KEY})*")
_EQUALS = re.compile(r"=[ \t]*")


class TomlEditor(ValueEditor):
    def __init__(self, text: str) -> None:
        super().__init__(text, [Span(*found.span()) for found in _STRING_OR_COMMENT.finditer(text) if found[1]])
        self._statements: list[tuple[KeyPath, Span]] = []
        self._last_statements: dict[KeyPath, Span] = {}
        """Of each table that has a header, and of the root if it has pairs."""
        self._array_lengths: dict[KeyPath, int] = {}
        table: KeyPath = ()
        end = 0
        while (start := self.skip(GAP, end)) < len(text):
            if text[start] == "[":
                table, end = self._scan_header(start)
                path = table
            else:
                keys, value_start = self.scan_key(start)
                path = (*table, *keys)
                end = self.scan_value(path, value_start)
            self._statements.append((path, Span(start, end)))
            self._last_statements[table] = Span(start, end)

    def scan_key(self, start: int) -> tuple[tuple[str, ...], int]:
        end = self.skip(_DOTTED_KEY, start)
        keys, nested = [], tomllib.loads(f"{self.text[start:end]} = 0")
        while nested:
            key, nested = nested.popitem()
            keys.append(key)
        return tuple(keys), self.skip(_EQUALS, end)

    def set(self, path: KeyPath, value: Any) -> None:
        if span := self.values.get(path):
            is_literal = self.text[span.start] == "'" and isinstance(value, str)
            fits = is_literal and value.isprintable() and "'" not in value
            self.replace(span, f"'{value}'" if fits else self.item_text(path, value))
            return
        # An element of an array of tables is nothing but its header, so that stays.
        keeps_header = isinstance(value, dict) and path in self._last_statements
        for each, span in self._statements:
            if each[: len(path)] == path and not (keeps_header and each == path):
                self._remove(span)
        self.add(*((path, value) if keeps_header else (path[:-1], {str(path[-1]): value})))

    def add(self, path: KeyPath, pairs: dict[str, Any]) -> None:
        owner = path
        while owner and owner not in self.values and owner not in self._last_statements:
            owner = owner[:-1]
        lines = list(_dotted_pairs(path[len(owner) :], pairs))
        if last := self.last_items.get(owner):
            self.append_items(last, lines)
        elif owner in self.values:
            self.set(owner, pairs)
        elif last := self._last_statements.get(owner):
            self.insert_lines(last.end, lines, self.indent(last.start))
        elif self._statements:
            self.insert(self._above_comments(self._statements[0][1].start), "\n".join(lines) + "\n\n")
        else:
            self.append_text("\n".join(lines) + "\n")

    def item_text(self, path: KeyPath, value: Any) -> str:
        return value_text(value, str(path[-1]))

    def _scan_header(self, start: int) -> tuple[KeyPath, int]:
        is_array = self.text.startswith("[[", start)
        brackets = 2 if is_array else 1
        (*parents, name), end = self.scan_key(start + brackets)
        path: KeyPath = ()
        for key in parents:
            path = (*path, key)
            if path in self._array_lengths:
                path = (*path, self._array_lengths[path] - 1)
        path = (*path, name)
        if is_array:
            index = self._array_lengths.get(path, 0)
            self._array_lengths[path] = index + 1
            path = (*path, index)
        return path, end + brackets

    def _remove(self, statement: Span) -> None:
        """With its line, unless that has a comment."""
        start, end = statement
        if not self.text[end : self.line_end(end)].strip() and (line := self.line_start(start)):
            start, end = self.line_end(self.line_start(line - 1)), self.line_end(end)
        self.replace(Span(start, end), "")

    def _above_comments(self, position: int) -> int:
        """The comments right above a header are about its table."""
        position = self.line_start(position)
        while position and "#" in self.text[self.line_start(position - 1) : position]:
            position = self.line_start(position - 1)
        return position


def _dotted_pairs(path: KeyPath, pairs: dict[str, Any]) -> Iterator[str]:
    for key, value in pairs.items():
        if isinstance(value, dict) and value:
            yield from _dotted_pairs((*path, key), value)
        else:
            yield f"{'.'.join(key_text(str(each)) for each in (*path, key))} = {value_text(value, key)}"
