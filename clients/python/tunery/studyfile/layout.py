"""A study file's mapping as YAML, laid out for a person to read and edit."""

import io
import re
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString, SingleQuotedScalarString

WIDTH = 96


def as_yaml(mapping: dict[str, Any]) -> str:
    yaml, text = YAML(), io.StringIO()
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 1 << 30
    yaml.dump(_laid_out(mapping, 0), text)
    return text.getvalue()


def _laid_out(value: Any, depth: int) -> Any:
    """As a person would write it: what is short and flat on one line, and text of several lines as a block."""
    if isinstance(value, str):
        if "\n" in value and value.replace("\n", "").isprintable() and not value[0].isspace():
            return LiteralScalarString(value)
        # Bare, much else would be taken for a slip: "0,5", a curly quote, a template's braces.
        if re.fullmatch(r"[A-Za-z_/][-\w./]*", value):
            return value
        has_escapes = re.search(r'["\\]', value) and value.isprintable()
        return (SingleQuotedScalarString if has_escapes else DoubleQuotedScalarString)(value)
    laid: CommentedMap | CommentedSeq
    if isinstance(value, dict):
        laid = CommentedMap({_laid_out(key, 0): _laid_out(item, depth + 1) for key, item in value.items()})
    elif isinstance(value, list | tuple):
        laid = CommentedSeq(_laid_out(item, depth + 1) for item in value)
    else:
        return value
    shown = repr(value)
    if depth and 2 * depth + len(shown.replace("'", "")) <= WIDTH and not re.search(r"[ \[]\{'|\\n", shown):
        laid.fa.set_flow_style()
    return laid
