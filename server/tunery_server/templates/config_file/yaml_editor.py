"""Edits a YAML file in place."""

import re
from typing import Any

from ruamel.yaml import nodes

from tunery_server.templates.config_file import yaml_equality, yaml_source
from tunery_server.templates.config_file.editor import Editor, Span
from tunery_server.templates.config_file.tree import ConfigTree
from tunery_server.templates.config_file.yaml_file import YamlTree
from tunery_server.templates.config_file.yaml_source import Source
from tunery_server.templates.config_file.yaml_writer import YamlWriter

_PROPERTIES = re.compile(r"(?:[&!]\S*\s+|#.*\s+)*")
_KEEPS_BLANK_LINES = re.compile(r"[|>]\d?\+")


class YamlEditor(Editor):
    def __init__(self, text: str) -> None:
        super().__init__(text, list(yaml_source.comments(text)))
        self._writer = YamlWriter(text)

    def edit(self, wanted: ConfigTree) -> None:
        source = yaml_source.root_source(self.text)
        if source and source.span.start < source.span.end:
            self._update(source, YamlTree(self.text).root, wanted.root)
        elif lines := self._block_lines(wanted.root.value):
            self.append_text("\n".join(lines) + "\n")

    def equal(self, one: ConfigTree, other: ConfigTree) -> bool:
        return yaml_equality.equal(one.root, other.root)

    def _update(self, source: Source, old: Any, new: Any, key: Source | None = None) -> None:
        if source.alias:
            target = self._writer.anchors.get(source.alias)
            if target is None or not yaml_equality.equal(target, new):
                self.replace(source.span, self._writer.flow(new))
            return
        if old.anchor:
            self._writer.anchors[old.anchor] = new
        is_alike = (old.id, old.tag) == (new.id, new.tag) and source.children and new.value
        if is_alike and old.id == "sequence":
            self._update_sequence(source, old, new)
        elif is_alike and (pairs := _in_order_of(old, new)):
            self._update_mapping(source, old, pairs)
        elif source.children or not yaml_equality.equal(old, new):
            self._set(source, old, new, key)

    def _set(self, source: Source, old: Any, new: Any, key: Source | None) -> None:
        start, end = source.span
        if key and source.is_block and source.children:  # A block list may be indented no further than its key.
            start = yaml_source.after_colon(self.text, key)
        space = "" if self.text[start - 1 : start] in " \t\n[" or not start else " "
        self.replace(Span(start, end), space + self._writer.flow(new, self._quotes(source), old.anchor))

    def _update_sequence(self, source: Source, old: Any, new: Any) -> None:
        for item in zip(source.children, old.value, new.value, strict=False):
            self._update(*item)
        last = source.children[-1]
        added = [self._writer.flow(each, self._quotes(last)) for each in new.value[len(old.value) :]]
        if len(new.value) < len(old.value):
            self.replace(Span(source.children[len(new.value) - 1].span.end, last.span.end), "")
        elif added and source.is_block:
            dash = self.skip(_PROPERTIES, source.span.start)
            self.insert_lines(last.span.end, [f"- {each}" for each in added], self._column(dash))
        elif added:
            self.append_items(last.span, added)

    def _update_mapping(self, source: Source, old: Any, pairs: list[Any]) -> None:
        keys, values = source.children[::2], source.children[1::2]
        for key, value, old_pair, new_pair in zip(keys, values, old.value, pairs, strict=False):
            self._update(key, old_pair[0], new_pair[0])
            self._update(value, old_pair[1], new_pair[1], key)
        added = [pair for pair in pairs[len(keys) :] if not _is_merged_in(pair, pairs[: len(keys)])]
        if not added:
            return
        if not source.is_block:
            last = Span(keys[-1].span.start, values[-1].span.end)
            self.append_items(last, [self._writer.flow_pair(*pair) for pair in added])
            return
        lines, indent = self._block_lines(added), self._column(keys[0].span.start)
        if self._ends_in_open_scalar(source):
            self.insert(keys[-1].span.start, "".join(f"{line}\n{indent}" for line in lines))
        else:
            self.insert_lines(source.span.end, lines, indent)

    def _block_lines(self, pairs: list[Any]) -> list[str]:
        return [line for pair in pairs for line in self._writer.block_pair(*pair)]

    def _ends_in_open_scalar(self, source: Source) -> bool:
        """Whether a line put right after it would change the line breaks at the end of a block scalar."""
        while source.is_block and source.children:
            source = source.children[-1]
        keeps = _KEEPS_BLANK_LINES.match(self.text, self.skip(_PROPERTIES, source.span.start))
        return source.is_block and bool(keeps or self.line_end(source.span.end) == len(self.text))

    def _quotes(self, source: Source) -> str | None:
        last = self.text[source.span.start : source.span.end][-1:]
        return last if last in ("'", '"') else None

    def _column(self, position: int) -> str:
        return " " * len(self.text[self.line_start(position) : position].lstrip("\ufeff"))


def _in_order_of(old: Any, new: Any) -> list[Any] | None:
    """The pairs of `new`: first one for each key of `old`, then the rest. None if it lacks one."""
    found, rest = [], list(new.value)
    for key, _ in old.value:
        index = next((index for index, pair in enumerate(rest) if yaml_equality.equal(key, pair[0])), None)
        if index is None:
            return None
        found.append(rest.pop(index))
    return found + rest


def _is_merged_in(pair: Any, pairs: list[Any]) -> bool:
    return yaml_equality.equal(nodes.MappingNode("", pairs), nodes.MappingNode("", [*pairs, pair]))
