"""Writes the YAML nodes that go into an existing file."""

import re
from collections.abc import Iterator
from typing import Any

from tunery_server.templates.config_file.yaml_equality import implicit_tags, is_plain_string, is_string
from tunery_server.templates.config_file.yaml_file import TAG

_WORD = re.compile(r"[A-Za-z_][\w./-]*")
_PLAIN_IN_FLOW = re.compile(r"-?[\w.+~<=](?:[\w.+<: -]*[\w.<])?")


class YamlWriter:
    """Must be used in the file's order, since an alias refers to the last anchor above it."""

    def __init__(self, text: str) -> None:
        self.anchors: dict[str, Any] = {}
        self._text = text
        indented = re.search(r"(?m)^\w.*:\s*\n( +)\w", text)
        self._step = indented[1] if indented else "  "

    def flow(self, node: Any, style: str | None = None, anchor: str | None = None) -> str:
        """On one line. A string gets the quotes of `style` if it can."""
        if not anchor and node.anchor:
            if alias := next((name for name, each in self.anchors.items() if each is node), None):
                return f"*{alias}"
            anchor = self._unused(node.anchor)
        if anchor:
            self.anchors[anchor] = node
        if node.id == "scalar":
            text, tag = _scalar(node, style)
        elif node.id == "sequence":
            text, tag = f"[{', '.join(self.flow(each, style) for each in node.value)}]", f"{TAG}seq"
        else:
            text, tag = f"{{{', '.join(self.flow_pair(*pair) for pair in node.value)}}}", f"{TAG}map"
        return " ".join(filter(None, (anchor and f"&{anchor}", node.tag != tag and _tag_text(node.tag), text)))

    def flow_pair(self, key: Any, value: Any) -> str:
        return f"{self.flow(key)}: {self.flow(value)}"

    def block_pair(self, key: Any, value: Any) -> Iterator[str]:
        if value.tag == f"{TAG}map" and value.value and not value.anchor:
            yield f"{self.flow(key)}:"
            yield from (self._step + line for pair in value.value for line in self.block_pair(*pair))
        else:
            yield self.flow_pair(key, value)

    def _unused(self, anchor: str) -> str:
        """PyYAML refuses a second anchor of the same name."""
        name = anchor
        while name in self.anchors or (name != anchor and f"&{name}" in self._text):
            name += "_"
        return name


def _scalar(node: Any, style: str | None) -> tuple[str, str]:
    """Its text, and the tag that the text implies."""
    text = node.value
    if is_string(node):
        is_plain = not style and bool(_WORD.fullmatch(text)) and is_plain_string(text)
    else:
        text = text or ("null" if node.tag == f"{TAG}null" else "")
        is_plain = not node.style and bool(_PLAIN_IN_FLOW.fullmatch(text))
    if is_plain:
        return text, node.tag if node.tag in implicit_tags(text) else ""
    if style == "'" and text.isprintable():
        return "'" + text.replace("'", "''") + "'", f"{TAG}str"
    escaped = (each if each.isprintable() and each != "\\" else each.encode("unicode_escape").decode() for each in text)
    return '"' + "".join(escaped).replace('"', '\\"') + '"', f"{TAG}str"


def _tag_text(tag: str) -> str:
    if tag.startswith(TAG):
        return f"!!{tag.removeprefix(TAG)}"
    return tag if tag.startswith("!") else f"!<{tag}>"
