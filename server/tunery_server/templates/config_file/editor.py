"""Changes a config file by replacing spans of its text, so that the rest stays byte for byte."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from tunery_server.templates.config_file.tree import ConfigSyntaxError, ConfigTree

_REST_OF_LINE = re.compile(r"[^\r\n]*")
_INDENT = re.compile(r"[ \t]*")
_AFTER_LAST_ITEM = re.compile(r"[ \t]*(,?)[ \t]*(?:#[^\r\n]*)?(?=[\r\n])")


class Span(NamedTuple):
    start: int
    end: int


class Editor(ABC):
    """Takes a valid file, and serves once. Every position is one in the original text."""

    def __init__(self, text: str, comments: Sequence[Span] = ()) -> None:
        self.text = text
        self._comments = comments
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._edits: list[tuple[Span, str]] = []

    @abstractmethod
    def edit(self, wanted: ConfigTree) -> None:
        """Makes the replacements that give the file the values of `wanted`."""

    @abstractmethod
    def equal(self, one: ConfigTree, other: ConfigTree) -> bool: ...

    def edited(self, wanted: ConfigTree) -> str:
        """If the edits do not read back as `wanted`, the file is written anew, below its comments."""
        with suppress(ConfigSyntaxError, RecursionError):
            self.edit(wanted)
            text = self._apply()
            if self.equal(type(wanted)(text), wanted):
                return text
        comments = "".join(f"{self.text[start:end]}\n" for start, end in self._comments)
        return (comments + wanted.dump()).replace("\n", self._newline)

    def replace(self, span: Span, new: str) -> None:
        """Comments inside the span come after the new text."""
        comments = [each for each in self._comments if span.start <= each.start < span.end]
        for start, end in comments:
            on_first_line = start < self.line_end(span.start)
            new += ("  " if on_first_line else f"\n{self.indent(start)}") + self.text[start:end]
        if comments and self.text[span.end : self.line_end(span.end)].strip():
            new += f"\n{self.indent(span.end)}"
        self._edits.append((span, new))

    def insert(self, position: int, new: str) -> None:
        self._edits.append((Span(position, position), new))

    def insert_lines(self, position: int, lines: Sequence[str], indent: str = "") -> None:
        """Below the line that holds the position."""
        self.insert(self.line_end(position), "".join(f"\n{indent}{line}" for line in lines))

    def append_text(self, new: str) -> None:
        self.insert(len(self.text), new if self.text[-1:] in ("", "\n") else f"\n{new}")

    def append_items(self, last: Span, items: Sequence[str]) -> None:
        """Between brackets: one a line, if the last item has a line to itself."""
        after = _AFTER_LAST_ITEM.match(self.text, last.end)
        if not after or not self.starts_line(last.start):
            self.insert(last.end, "".join(f", {item}" for item in items))
            return
        trailing_comma = after[1]
        if not trailing_comma:
            self.insert(last.end, ",")
        lines = (",\n".join(items) + trailing_comma).split("\n")
        self.insert_lines(last.end, lines, self.indent(last.start))

    def line_start(self, position: int) -> int:
        return self.text.rfind("\n", 0, position) + 1

    def line_end(self, position: int) -> int:
        return self.skip(_REST_OF_LINE, position)

    def starts_line(self, position: int) -> bool:
        return not self.text[self.line_start(position) : position].strip()

    def indent(self, position: int) -> str:
        start = self.line_start(position)
        return self.text[start : self.skip(_INDENT, start)]

    def skip(self, pattern: re.Pattern[str], position: int) -> int:
        found = pattern.match(self.text, position)
        return found.end() if found else position

    def _apply(self) -> str:
        parts: list[str] = []
        position = 0
        for span, new in sorted(self._edits, key=lambda edit: edit[0]):
            parts += self.text[position : span.start], new.replace("\n", self._newline)
            position = span.end
        return "".join(parts) + self.text[position:]
