"""Whether two YAML nodes mean the same, to a reader of YAML 1.1 such as PyYAML and to one of YAML 1.2."""

import re
from collections.abc import Hashable
from typing import Any

from ruamel.yaml import nodes
from ruamel.yaml.resolver import VersionedResolver

from tunery_server.templates.config_file.yaml_file import TAG

_RESOLVERS = VersionedResolver((1, 1)), VersionedResolver((1, 2))
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]*(?:_[0-9]+)*|0x[0-9a-fA-F]+)")
_PYYAML_FLOAT = re.compile(r"(?:[-+]?[0-9]+\.[0-9]*|\.[0-9]+)(?:[eE][-+][0-9]+)?")
_TAGGED_FLOAT = re.compile(r"[-+]?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?")


def equal(one: Any, other: Any) -> bool:
    pending, seen = [(one, other)], set()  # Aliases can make a cycle, or exponentially many paths.
    while pending:
        if (pair := pending.pop()) in seen:
            continue
        seen.add(pair)
        left, right = map(children, pair)
        if _value(pair[0]) != _value(pair[1]) or left.keys() != right.keys():
            return False
        pending += [(left[key], right[key]) for key in left]
    return True


def children(node: Any) -> dict[Hashable, Any]:
    """With those that merge keys bring in."""
    if node.id != "mapping":
        return dict(enumerate(node.value)) if node.id == "sequence" else {}
    found: dict[Hashable, Any] = {}
    pending, seen = [node], set()
    while pending:
        if (mapping := pending.pop()) in seen or mapping.id != "mapping":
            continue
        seen.add(mapping)
        own: dict[Hashable, Any] = {}
        for index, (key, value) in enumerate(mapping.value):
            if key.tag == f"{TAG}merge":
                pending += value.value[::-1] if value.id == "sequence" else [value]
            elif key.id == "scalar":
                own[_value(key)] = value
            else:
                own[index, "key"], own[index, "value"] = key, value
        found = own | found
    return found


def implicit_tags(plain: str) -> set[str]:
    return {str(resolver.resolve(nodes.ScalarNode, plain, (True, False))) for resolver in _RESOLVERS}


def is_string(node: Any) -> bool:
    return bool(node.tag == f"{TAG}str" and (node.style or is_plain_string(node.value)))


def is_plain_string(plain: str) -> bool:
    return implicit_tags(plain) == {f"{TAG}str"}


def _value(node: Any) -> Hashable:
    """A spelling that readers disagree on, such as `1e-3`, `no` or `010`, equals only itself."""
    if node.id != "scalar":
        return node.id, node.tag
    kind, text = node.tag.removeprefix(TAG), node.value
    if kind == "null":
        return None
    if kind == "bool":
        return kind, text.lower()
    if kind == "int" and _INTEGER.fullmatch(text):
        return kind, int(text, 0)
    if kind == "float" and (_PYYAML_FLOAT.fullmatch(text) or (node.style and _TAGGED_FLOAT.fullmatch(text))):
        return kind, repr(float(text))
    return kind, text, is_string(node)
