"""YAML files."""

import copy
import io
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from ruamel.yaml import YAML, nodes
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.events import AliasEvent
from ruamel.yaml.reader import ReaderError

from tunery_server.templates.config_file.tree import MAX_DEPTH, ConfigSyntaxError, ConfigTree

TAG = "tag:yaml.org,2002:"
_BARE_TEMPLATE = re.compile(r"[-:] +\{\{ *trial\.")
_QUOTE_TEMPLATE = 'YAML takes a bare { for the start of a mapping; write it in quotes, as in "{{ trial.output_dir }}"'
_CAUSES = {
    "undefined alias": "an alias has no anchor; put text that starts with * in quotes",
    "undefined tag handle": "a tag is unknown; put text that starts with ! in quotes",
    "another document": "a second one starts here",
    "character '\\t'": "YAML does not allow a tab here; use spaces",
    "escape": "a backslash in double quotes starts an escape; double it, or use single quotes",
}


class _Composer(Composer):
    def __init__(self, loader: Any = None) -> None:
        super().__init__(loader)
        self.warn_double_anchors = False  # The warning would put lines of the file in the manager's log.
        self._open = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self._open > MAX_DEPTH and not self.parser.check_event(AliasEvent):
            raise RecursionError
        self._open += 1
        node = super().compose_node(parent, index)
        self._open -= 1
        return node

    def compose_scalar_node(self, anchor: Any) -> Any:
        """Unless quoted, `!!float 1e-3` and `!!str no` would lose their tags, which only YAML 1.2 can do without."""
        tag = self.parser.peek_event().tag
        node = super().compose_scalar_node(anchor)
        node.comment = None  # ruamel crashes on writing that of `- | # comment`.
        if tag and tag.startswith(TAG):
            node.tag, node.style = tag, node.style or '"'
        return node


class YamlTree(ConfigTree):
    """Nodes, not values, so that tags and spellings stay: the program may read YAML 1.1, or have tags of its own."""

    def __init__(self, text: str) -> None:
        self._yaml = YAML(typ="safe", pure=True)
        self._yaml.Composer, self._yaml.width = _Composer, 1 << 30
        root = self._compose(text)
        self.root = _node({}) if root is None or self.is_null(root) else root
        self._definitions: dict[Any, tuple[Any, str]] = {}
        """Where each node is written. Anywhere else it is an alias."""
        self._note_definitions(self.root)
        if line := self._line_of_bare_template():
            raise ConfigSyntaxError(_QUOTE_TEMPLATE, line)

    def dump(self) -> str:
        self._yaml.serialize(self.root, text := io.StringIO())
        return text.getvalue()

    def children(self, node: Any) -> Mapping[str, Any] | None:
        found: dict[str, Any] = {}
        pending, seen = [node], set()
        while pending:
            if (each := pending.pop()) not in seen:
                seen.add(each)
                own = dict(self._pairs(each))
                if merge := own.pop("<<", None):
                    pending += merge.value[::-1] if self.is_list(merge) else [merge]
                found |= {key: child for key, child in own.items() if key not in found}
        return None if node.id == "scalar" else found

    def is_list(self, node: Any) -> bool:
        return bool(node.id == "sequence")

    def is_null(self, node: Any) -> bool:
        return bool(node.tag == f"{TAG}null")

    def set(self, node: Any, key: str, value: Any) -> None:
        new = _node(value)
        if (old := self._own(node, key)) is not None and old.anchor:
            # What refers to its anchor follows.
            for holder in self.root, *self._definitions:
                for name in [name for name, child in self._pairs(holder) if child is old]:
                    self._attach(holder, name, new)
            self._definitions[new], new.anchor = (node, key), old.anchor
        self._attach(node, key, new)

    def enter(self, node: Any, key: str) -> Any:
        if (child := self._own(node, key)) is None:
            shared = (self.children(node) or {})[key]
            child = copy.copy(shared)
            child.value, child.anchor = copy.copy(shared.value), None
            if child.id == "mapping":
                # A shared key would be written `*a: 1`, where YAML 1.2 takes the colon for part of the name.
                child.value = [(copy.copy(name), value) for name, value in shared.value]
            self._attach(node, key, child)
        return child

    def fill_in(self, node: Any, fill: Callable[[str], str]) -> None:
        for each in self._definitions:
            if each.id == "scalar" and (text := fill(each.value)) != each.value:
                each.value, each.style = text, '"'

    def _compose(self, text: str) -> Any:
        try:
            return self._yaml.compose(text)
        except MarkedYAMLError as error:
            line = error.problem_mark.line + 1
            if _BARE_TEMPLATE.search("".join(text.split("\n")[line - 1 : line])):
                raise ConfigSyntaxError(_QUOTE_TEMPLATE, line) from None
            cause = next((cause for sign, cause in _CAUSES.items() if sign in error.problem), error.problem)
            raise ConfigSyntaxError(cause, line) from None
        except ReaderError as error:
            line = text.count("\n", 0, error.position) + 1
            raise ConfigSyntaxError(f"the control character U+{error.character:04X} is not text", line) from None
        except (AssertionError, ValueError, OverflowError):
            raise ConfigSyntaxError("its %YAML version is unknown, or an escape lies beyond Unicode") from None

    def _line_of_bare_template(self) -> int | None:
        """With no quotes, `{{ x }}` is valid YAML: a mapping whose key is a mapping."""
        mappings = (each for each in self._definitions if each.id == "mapping")
        keys = (key for each in mappings for key, _ in each.value if each.flow_style and key.id == "mapping")
        return next((int(key.start_mark.line) + 1 for key in keys), None)

    def _note_definitions(self, node: Any) -> None:
        for key, child in self._pairs(node):
            if child not in self._definitions:
                self._definitions[child] = node, key
                self._note_definitions(child)

    def _pairs(self, node: Any) -> list[tuple[str, Any]]:
        if self.is_list(node):
            return [(str(index), each) for index, each in enumerate(node.value)]
        return [(key.value, value) for key, value in node.value if key.id == "scalar"] if node.id == "mapping" else []

    def _own(self, node: Any, key: str) -> Any:
        """The child, if it is written here, and not an alias or merged in."""
        child = dict(self._pairs(node)).get(key)
        return child if child is not None and self._definitions.get(child, (node, key)) == (node, key) else None

    def _attach(self, node: Any, key: str, child: Any) -> None:
        if self.is_list(node):
            node.value[int(key)] = child
        elif any(name.value == key for name, _ in node.value):
            node.value = [(name, child if name.value == key else old) for name, old in node.value]
        else:
            node.value.append((_node(key), child))


def _node(value: Any) -> Any:
    if isinstance(value, list):
        return nodes.SequenceNode(f"{TAG}seq", list(map(_node, value)), flow_style=True)
    if isinstance(value, dict):
        return nodes.MappingNode(f"{TAG}map", [(_node(key), _node(each)) for key, each in value.items()])
    if isinstance(value, str):
        return nodes.ScalarNode(f"{TAG}str", value, style='"')
    if isinstance(value, float):
        return nodes.ScalarNode(f"{TAG}float", _float_text(value))
    return nodes.ScalarNode(TAG + ("null" if value is None else type(value).__name__), json.dumps(value))


def _float_text(number: float) -> str:
    """PyYAML reads 1e-05 as text."""
    return re.sub(r"^(-?\d+)e", r"\1.0e", repr(number))
