"""A training program's own config file, with a trial's parameters merged in. What they do not touch means the same."""

import pkgutil
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePosixPath
from typing import Any

from tunery.errors import InvalidArgumentError, hint
from tunery.studyfile.yaml import pasting_slip
from tunery_server.templates.command import MAX_BYTES as MAX_ARGUMENT
from tunery_server.templates.config_file.editor import Editor
from tunery_server.templates.config_file.tree import FIELD, MAX_DEPTH, ConfigSyntaxError, ConfigTree

__all__ = ["FIELD", "MAX_BYTES", "as_yaml", "check_name", "edited", "merged", "unmatched"]

MAX_BYTES = 60_000
"""It travels in the job's command."""

_TREES = {
    **dict.fromkeys((".yaml", ".yml"), "yaml_file:YamlTree"),
    ".json": "json_file:JsonTree",
    ".toml": "toml_file:TomlTree",
}
"""By name, so that only a study with such a file loads its library."""
_EDITORS = {
    **dict.fromkeys((".yaml", ".yml"), "yaml_editor:YamlEditor"),
    ".json": "json_editor:JsonEditor",
    ".toml": "toml_editor:TomlEditor",
}
_NEEDLESS_QUOTES = re.compile(r'(?mi)^"(?!(?:y|n|yes|no|on|off|true|false|null)")([a-z_][\w.-]*)":', re.ASCII)
_FACT = re.compile(r"\{\{ *trial\.(output_dir|number|seed|study) *\}\}")


def check_name(name: str) -> None:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or "\\" in name or not name.isprintable():
        raise InvalidArgumentError("must be a path inside `directory`, such as configs/train.yaml", FIELD)
    if path.suffix.lower() not in _TREES:
        raise InvalidArgumentError(f"must end in one of {', '.join(_TREES)}", FIELD)


def merged(
    name: str, text: str, parameters: Mapping[str, Any], facts: Mapping[str, Any], optional: Collection[str]
) -> str:
    """A parameter that matches no key is added, unless it is `optional`."""
    tree = _load(name, text)
    try:
        tree.fill_in(tree.root, lambda each: _FACT.sub(lambda found: str(facts[found[1]]), each))
        _put_all(tree, parameters, optional)
        copy = tree.dump()
    except RecursionError:
        raise _too_deep(name) from None
    if len(copy.encode(errors="replace")) > MAX_ARGUMENT:
        raise InvalidArgumentError(f"a trial's copy of {name} may have {MAX_ARGUMENT:,} bytes at most", FIELD)
    return copy


def edited(name: str, text: str, parameters: Mapping[str, Any], optional: Collection[str]) -> str:
    """The values of `merged` in the file's own comments and layout. `{{ trial.number }}` and the like stay."""
    tree = _load(name, text)
    try:
        _put_all(tree, parameters, optional)
        editor: Editor = _resolve(_EDITORS, name)(text)
        return editor.edited(tree)
    except RecursionError:
        raise _too_deep(name) from None


def as_yaml(parameters: Mapping[str, Any]) -> str:
    """For a study with no config file. Each name is one key, dots and all."""
    tree = _load("parameters.yaml", "")
    for name in sorted(parameters):
        tree.set(tree.root, name, parameters[name])
    return _NEEDLESS_QUOTES.sub(r"\1:", tree.dump())


def unmatched(name: str, text: str, parameters: Iterable[str]) -> list[str]:
    """A warning for each parameter that matches no key."""
    tree = _load(name, text)
    misses = {parameter: tree.alternatives(parameter) for parameter in sorted(parameters)}
    return [
        f"the parameter `{parameter}` matches no key of {name}, and is added to it; {hint(parameter, near)}"
        for parameter, near in misses.items()
        if near is not None
    ]


def _put_all(tree: ConfigTree, parameters: Mapping[str, Any], optional: Collection[str]) -> None:
    # In the file's order, so that an anchor has its values before an alias of it gets a copy of its own.
    for parameter in sorted(sorted(parameters), key=tree.position):
        if parameter not in optional or tree.alternatives(parameter) is None:
            tree.put(parameter, parameters[parameter])


def _resolve(classes: Mapping[str, str], name: str) -> Any:
    return pkgutil.resolve_name(f"{__name__}.{classes[PurePosixPath(name).suffix.lower()]}")


def _load(name: str, text: str) -> ConfigTree:
    kind = _resolve(_TREES, name)
    try:
        tree: ConfigTree = kind(text)
    except RecursionError:
        raise _too_deep(name) from None
    except ConfigSyntaxError as error:
        line, cause = _locate(error, text.split("\n"))
        where, language = f"{name}:{line}" if line else name, kind.__name__.removesuffix("Tree").upper()
        raise InvalidArgumentError(f"{where}: this is not one {language} document ({cause})", FIELD) from None
    if tree.children(tree.root) is None:
        raise InvalidArgumentError(f"{name} holds no keys", FIELD)
    return tree


def _locate(error: ConfigSyntaxError, lines: list[str]) -> tuple[int | None, str]:
    """A parser may give up on the line after a slip."""
    for line in (error.line, error.line - 1) if error.line else ():
        if 0 < line <= len(lines) and (slip := pasting_slip(lines[line - 1])):
            return line, slip
    return error.line, str(error)


def _too_deep(name: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{name} is nested too deeply; the limit is {MAX_DEPTH} levels", FIELD)
