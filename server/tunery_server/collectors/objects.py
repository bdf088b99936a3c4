"""Reads a growing file of JSON objects: one a line, each over several lines, or all in one list."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from tunery_server.collectors.numbers import complaint, number

MAX_DEPTH = 8

_BETWEEN = re.compile(r"[\s,\[\]]*+")
_DECODER = json.JSONDecoder(parse_int=float)
_NOT_METRICS = ("timestamp",)


def read_objects(text: str, wanted: Collection[str], *, final: bool) -> tuple[list[dict[str, float]], int, str]:
    """Each whole object's numbers, how much of the text was used, and what was wrong with any of it."""
    found, at, trouble = [], 0, ""
    while (at := _BETWEEN.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        if text[at] != "{":
            problem, where = "Expecting `{`", at
        else:
            try:
                body, at = _DECODER.raw_decode(text, at)
                leaves = dict(_leaves(body, (), wanted))
                found.append({name: value for name, value in leaves.items() if isinstance(value, float)})
                for name in sorted(wanted):
                    trouble = trouble or _why_not_read(name, leaves.get(name))
                continue
            except json.JSONDecodeError as error:
                problem, where = error.msg, error.pos
            except RecursionError:
                problem, where = "It is nested too deeply", at
        if text.find("\n", where) < 0 and not final:
            break
        trouble = trouble or f"some of it is not JSON objects ({problem.removesuffix(' starting at')})"
        at = text.find("\n", at) + 1 or len(text)
    return found, at, trouble


def _leaves(body: Mapping[str, Any], path: tuple[str, ...], wanted: Collection[str]) -> Iterator[tuple[str, object]]:
    """Each value that is no object, under its full name. A number in quotes is a number."""
    for key, value in body.items():
        keys = (*path, key)
        name = ".".join(keys) if ".".join(keys) in wanted else "/".join(keys)
        if isinstance(value, dict) and len(keys) < MAX_DEPTH:
            yield from _leaves(value, keys, wanted)
        elif name in wanted or name not in _NOT_METRICS:
            quoted = number(value) if isinstance(value, str) else None
            yield name, value if quoted is None else quoted


def _why_not_read(name: str, value: object) -> str:
    if isinstance(value, list):
        return f"`{name}` is a list; write an object for each step, with one number"
    return complaint(name, value) if isinstance(value, str) else ""
