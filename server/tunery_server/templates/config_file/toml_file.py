"""TOML files, as plain values.

tomlkit only spells keys and scalars. Editing its document can move the keys that follow a dotted one into another
table, and building one takes time by the square of its size.
"""

import re
import tomllib
from collections.abc import Iterator
from typing import Any

import tomlkit

from tunery.errors import InvalidArgumentError
from tunery_server.templates.config_file.tree import FIELD, MAX_DEPTH, ConfigSyntaxError, ConfigTree

KEY = r"""[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+"""
_TOO_MANY_DOTS = re.compile(rf"(?:^|[\[{{,])(?:{KEY}\.){{{MAX_DEPTH}}}", re.MULTILINE)
_PLACE = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")


class TomlTree(ConfigTree):
    def __init__(self, text: str) -> None:
        if _TOO_MANY_DOTS.search(text):  # tomllib takes memory by the square of a key's parts.
            raise RecursionError
        try:
            self.root = tomllib.loads(text)
        except ValueError as error:
            if not (place := _PLACE.search(str(error))):
                raise ConfigSyntaxError("a number is too long") from None
            line = int(place[1] or text.rstrip().count("\n") + 1)
            raise ConfigSyntaxError(str(error)[: place.start()], line) from None
        self.check_depth(self.root)

    def dump(self) -> str:
        return "".join(_lines(self.root, ())).lstrip()


def _lines(table: dict[str, Any], path: tuple[str, ...]) -> Iterator[str]:
    inner = {key: value for key, value in table.items() if isinstance(value, dict)}
    yield from (f"{_pair(key, value)}\n" for key, value in table.items() if key not in inner)
    for key, value in inner.items():
        yield f"\n[{'.'.join(map(key_text, (*path, key)))}]\n"
        yield from _lines(value, (*path, key))


def _pair(key: str, value: Any) -> str:
    return f"{key_text(key)} = {value_text(value, key)}"


def key_text(key: str) -> str:
    return tomlkit.key(key).as_string()


def value_text(value: Any, key: str) -> str:
    if value is None:
        raise InvalidArgumentError(f"TOML has no null, so `{key}` cannot be set to one", FIELD)
    if isinstance(value, list):
        return f"[{', '.join(value_text(each, key) for each in value)}]"
    if isinstance(value, dict):
        return f"{{{', '.join(_pair(*each) for each in value.items())}}}"
    return str(tomlkit.item(value).as_string())
