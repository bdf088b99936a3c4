"""Where the nodes and comments of a YAML file are written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML, events, tokens

from tunery_server.templates.config_file.editor import Span

_COMMENT = re.compile(r"(?<![^\s\ufeff])#[^\r\n]*")
_COLON = re.compile(r"[ \t]*:")


@dataclass(frozen=True)
class Source:
    """One place where a node is written. A node has no marks for its aliases."""

    span: Span
    """From its anchor or tag to its last character."""
    alias: str | None = None
    is_block: bool = False
    children: list["Source"] = field(default_factory=list)
    """A mapping's keys and values alternate."""


def root_source(text: str) -> Source | None:
    stream = YAML(typ="safe", pure=True).parse(text)
    first = next((event for event in stream if isinstance(event, events.NodeEvent)), None)
    return None if first is None else _source(text, first, stream)


def comments(text: str) -> Iterator[Span]:
    position = 0
    for token in YAML(typ="safe", pure=True).scan(text):
        if isinstance(token, tokens.ScalarToken):
            start = token.start_mark.index
            if token.style in ("|", ">"):  # The header may have a comment.
                start += len(text[start : token.end_mark.index].partition("\n")[0])
            yield from (Span(*found.span()) for found in _COMMENT.finditer(text, position, start))
            position = token.end_mark.index
    yield from (Span(*found.span()) for found in _COMMENT.finditer(text, position))


def after_colon(text: str, key: Source) -> int:
    colon = _COLON.match(text, key.span.end)
    return colon.end() if colon else key.span.end


def _source(text: str, first: Any, stream: Iterator[Any]) -> Source:
    start = first.start_mark.index
    if not isinstance(first, events.CollectionStartEvent):
        end = start + len(text[start : first.end_mark.index].rstrip(" \t\r\n"))
        alias = first.anchor if isinstance(first, events.AliasEvent) else None
        return Source(Span(start, end), alias, is_block=getattr(first, "style", None) in ("|", ">"))
    children: list[Source] = []
    while not isinstance(event := next(stream), events.CollectionEndEvent):
        child = _source(text, event, stream)
        is_value = isinstance(first, events.MappingStartEvent) and len(children) % 2 == 1
        if is_value and child.span.start == child.span.end:  # ruamel marks an empty value at the next token.
            position = after_colon(text, children[-1])
            child = Source(Span(position, position))
        children.append(child)
    end = event.end_mark.index if first.flow_style else children[-1].span.end
    return Source(Span(start, end), is_block=not first.flow_style, children=children)
