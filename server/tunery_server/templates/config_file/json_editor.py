"""Edits a JSON file in place."""

import json
import re
from typing import Any

from tunery_server.templates.config_file.json_file import json_text
from tunery_server.templates.config_file.value_editor import GAP, KeyPath, ValueEditor

_COLON = re.compile(r"\s*:\s*")


class JsonEditor(ValueEditor):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.scan_value((), self.skip(GAP, 0))
        indented = re.search(r"\n([ \t]+)\S", text)
        self._step = indented[1] if indented else None

    def scan_key(self, start: int) -> tuple[tuple[str, ...], int]:
        key, end = json.JSONDecoder().raw_decode(self.text, start)
        return (key,), self.skip(_COLON, end)

    def set(self, path: KeyPath, value: Any) -> None:
        span = self.values[path]
        is_multiline = span.end > self.line_end(span.start)
        text = json_text(value, self._step if is_multiline else None)
        self.replace(span, text.replace("\n", f"\n{self.indent(span.start)}"))

    def add(self, path: KeyPath, pairs: dict[str, Any]) -> None:
        if last := self.last_items.get(path):
            self.append_items(last, [f"{json_text(key)}: {self.item_text(path, each)}" for key, each in pairs.items()])
        else:
            self.set(path, pairs)

    def item_text(self, path: KeyPath, value: Any) -> str:
        return json_text(value, self._step if self.starts_line(self.last_items[path].start) else None)
