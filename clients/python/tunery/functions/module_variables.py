"""Carries what the caller has set in its own modules, as by `config.EPOCHS = 50`, to a process that imports them anew.

A variable counts as set if its file gives it a literal, never changes it, and yet it has another value now. What a
module computes, such as its device, it should compute again there.
"""

import ast
import functools
import importlib
import numbers
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from pathlib import Path, PurePath
from typing import NamedTuple

from tunery.credentials import credentials_in

_MUTATORS = {"add", "append", "clear", "extend", "insert", "pop", "remove", "setdefault", "update"}


class Variable(NamedTuple):
    module: str
    path: tuple[str, ...]
    """Its name, after those of the classes that it is in."""
    value: object

    def __str__(self) -> str:
        return ".".join((self.module, *self.path))

    @property
    def holds_credential(self) -> bool:
        return any(credentials_in(self.path[-1], str(self.value)))


def changed_variables(sources: Mapping[str, Path]) -> list[Variable]:
    """Of those of these files that the caller has imported, and then as other modules have imported them by name."""
    files = {name.removesuffix(".py").removesuffix("/__init__").replace("/", "."): at for name, at in sources.items()}
    loaded = {module: file for module, file in files.items() if module in sys.modules}
    changed = [
        variable
        for module, file in loaded.items()
        for path, literal in _constants(file)
        if (variable := _read(module, path)) and variable.value != literal
    ]
    paths = sorted({variable.path for variable in changed if len(variable.path) == 1})
    namesakes = filter(None, (_read(module, path) for module in loaded for path in paths))
    return changed + [variable for variable in namesakes if variable not in changed]


def assign(variables: Sequence[Variable]) -> None:
    for module, (*classes, name), value in variables:
        setattr(functools.reduce(getattr, classes, importlib.import_module(module)), name, value)


def _read(module: str, path: tuple[str, ...]) -> Variable | None:
    """None unless it is there, and plain."""
    value: object = sys.modules[module]
    for name in path:
        value = getattr(value, "__dict__", {}).get(name, NotImplemented)
    return Variable(module, path, value) if _is_plain(value) else None


def _is_plain(value: object) -> bool:
    if type(value) is dict:
        return all(map(_is_plain, value.items()))
    if isinstance(value, list | tuple | set):
        return type(value) in (list, tuple, set) and all(map(_is_plain, value))
    return isinstance(value, str | bytes | numbers.Number | PurePath | None) and not isinstance(value, Enum)


def _constants(file: Path) -> Iterator[tuple[tuple[str, ...], object]]:
    with suppress(SyntaxError, ValueError, OSError):  # Python says so itself, when it imports the file.
        tree = ast.parse(file.read_bytes())
        writes = Counter(map(_written_name, ast.walk(tree)))
        for path, literal in _literals(tree.body, ()):
            if writes[path[-1]] == 1 and not path[-1].startswith("_"):
                yield path, literal


def _literals(body: Sequence[ast.stmt], classes: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    for statement in body:
        match statement:
            case ast.ClassDef():
                yield from _literals(statement.body, (*classes, statement.name))
            case (
                ast.Assign(targets=[ast.Name(name)], value=value)
                | ast.AnnAssign(target=ast.Name(name), value=ast.expr() as value)
            ):
                with suppress(ValueError, TypeError):  # It is computed.
                    yield (*classes, name), ast.literal_eval(value)


def _written_name(node: ast.AST) -> str:
    """The variable or attribute that this part of a program assigns to, or changes in place."""
    match node:
        case ast.Name(name, ast.Store()) | ast.Attribute(_, name, ast.Store()):
            return name
        case ast.Subscript(container, _, ast.Store()):
            return _name_of(container)
        case ast.Call(ast.Attribute(container, method)) if method in _MUTATORS:
            return _name_of(container)
    return ""


def _name_of(container: ast.expr) -> str:
    match container:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
        case ast.Subscript(outer):
            return _name_of(outer)
    return ""
