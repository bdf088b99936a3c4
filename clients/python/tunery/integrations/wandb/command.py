"""A sweep's `program` and `command`, as templates that give the program the arguments that W&B's agent gives it."""

import itertools
import json
import os
import re
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tunery.errors import hint
from tunery.integrations.converted import literal
from tunery.integrations.wandb import AGENT_FOLDER, JSON_CONFIG
from tunery.integrations.wandb.fields import SweepField
from tunery.integrations.wandb.space import Config, Leaf, SweepSpace

_PREFIXES = {"args": "--", "args_no_hyphens": "", "args_append_hydra": "+", "args_override_hydra": "++"}
_ARGUMENT_MACROS = (*_PREFIXES, "args_no_equals", "args_no_boolean_flags", "args_json", "args_json_file")
_MACROS = ("env", "interpreter", "program", *_ARGUMENT_MACROS)
_VARIABLE = re.compile(r"\$\{envvar:([A-Z_][A-Z0-9_]*)\}")
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=(.*)", re.DOTALL)
_JINJA_WORDS = {"and", "or", "not", "in", "is", "if", "else", "true", "false", "none", "trial", "loop", "self"}


@dataclass(frozen=True)
class _Tag:
    """Template syntax. A `str` beside it is text."""

    source: str


@dataclass(frozen=True)
class _Variable:
    name: str


Word = list[str | _Tag | _Variable]


def read_command(root: SweepField, space: SweepSpace, folder: str) -> dict[str, Any]:
    """The keys `command`, `env` and `directory` of the `run` section."""
    command = root["command"].becomes("run", "command")
    if command.given and not isinstance(command.value, list):
        raise command.error("W&B takes only a list here; put each argument on a line of its own, after `- `")
    if command.value:
        words = [word for item in command.items() for word in _words_of(item, root["program"], space)]
    else:
        root["program"].becomes("run", "command")
        words = [["python"], [root["program"].required().text()], *_arguments("args", space)]
    env, words = _without_env(words)
    if not words:
        raise command.error("this names no program to run")
    directory = _directory([each for each in map(_fixed_text, words) if each], folder, root)
    run = {"command": _as_script(words) if any(map(_has_variable, words)) else _as_list(words)}
    return run | ({"env": env} if env else {}) | ({"directory": directory} if directory else {})


def _words_of(item: SweepField, program: SweepField, space: SweepSpace) -> list[Word]:
    if isinstance(item.value, dict | list):
        raise item.error("an item is one argument; put it in quotes if it has a colon or brackets")
    # The agent reads the command as YAML 1.1, and passes on Python's text of each item.
    text = item.text() if item.has_exponent else str(item.for_program())
    if _VARIABLE.search(text):
        # The pattern's group puts the names at the odd places.
        return [[_Variable(part) if at % 2 else part for at, part in enumerate(_VARIABLE.split(text)) if part]]
    if not (text.startswith("${") and text.endswith("}")):
        if inner := next((macro for macro in _MACROS if f"${{{macro}}}" in text), None):
            item.warn(f"as in W&B, `${{{inner}}}` is replaced only where it is a whole item, so here it stays text")
        return [[text]]
    match text[2:-1]:
        case "env":
            return [["env"]]
        case "interpreter":
            return [["python"]]
        case "program":
            return [[program.required().text()]]
        case macro if macro in _ARGUMENT_MACROS:
            return _arguments(macro, space)
        case macro:
            known = [*_MACROS, "envvar:NAME_IN_CAPITALS"]
            raise item.error(f"W&B has no macro `{text[:80]}`, and would leave it out; {hint(macro, known)}")


def _arguments(macro: str, space: SweepSpace) -> list[Word]:
    config = space.config
    if macro == "args_json_file":
        return [[_Tag("{{ trial.output_dir }}"), f"/{AGENT_FOLDER}/{JSON_CONFIG}"]]
    if macro == "args_json":
        return [[_Tag(f"{{{{ {_expression(config) if space.paths else 'trial.parameters'} }}}}")]]
    if macro == "args_no_equals":
        pairs: list[list[Word]] = [[[f"--{key}"], [_python_text(node)]] for key, node in config.items()]
        return [word for pair in pairs for word in pair]
    if macro in ("args", "args_no_boolean_flags") and not space.paths and all(map(_reads_as_json, config.values())):
        return [[_Tag("{{ trial.args }}")]]
    if macro == "args_no_boolean_flags":
        return [_flag_or_option(key, node) for key, node in config.items()]
    return [[f"{_PREFIXES[macro]}{key}=", _python_text(node)] for key, node in config.items()]


def _flag_or_option(key: str, node: Leaf | Config) -> Word:
    option: Word = [f"--{key}=", _python_text(node)]
    are_booleans = [isinstance(value, bool) for value in node.values] if isinstance(node, Leaf) else []
    if not any(are_booleans):
        return option
    value = _expression(node)
    if all(are_booleans):
        return [_Tag(f"{{% if {value} %}}"), f"--{key}", _Tag("{% endif %}")]
    otherwise = _Tag(f"{{% elif {value} is not false %}}")
    return [_Tag(f"{{% if {value} is true %}}"), f"--{key}", otherwise, *option, _Tag("{% endif %}")]


def _reads_as_json(node: Leaf | Config) -> bool:
    """Whether Python writes its values as a template does. It has `True`, `None` and `['a']`."""
    return isinstance(node, Leaf) and all(
        isinstance(each, str) or str(each) == json.dumps(each) for each in node.values
    )


def _python_text(node: Leaf | Config) -> _Tag:
    value = _expression(node)
    return _Tag(f"{{{{ {value} }}}}" if _reads_as_json(node) else f"{{{{ '%s' | format({value}) }}}}")


def _expression(node: Leaf | Config) -> str:
    if not isinstance(node, Leaf):
        return "{" + ", ".join(f"{key!r}: {_expression(inner)}" for key, inner in node.items()) + "}"
    parts = node.name.split(".")
    is_plain = all(part.isascii() and part.isidentifier() for part in parts) and parts[0].lower() not in _JINJA_WORDS
    return node.name if is_plain else f"trial.parameters[{node.name!r}]"


def _without_env(words: list[Word]) -> tuple[dict[str, str], list[Word]]:
    """What `env NAME=VALUE` sets moves to `run.env`, where a PYTHONPATH does not replace the job's own."""
    if [_fixed_text(word) for word in words[:1]] not in (["env"], ["/usr/bin/env"]):
        return {}, words
    found = (_ASSIGNMENT.fullmatch(_fixed_text(word)) for word in words[1:])
    assignments = [each for each in itertools.takewhile(bool, found) if each]
    rest = words[1 + len(assignments) :]
    if rest and isinstance(start := rest[0][0], str) and (start.startswith("-") or "=" in start):
        rest = [words[0], *rest]
    return {each[1]: literal(each[2]) for each in assignments}, rest


def _fixed_text(word: Word) -> str:
    texts = [part for part in word if isinstance(part, str)]
    return "".join(texts) if len(texts) == len(word) else ""


def _has_variable(word: Word) -> bool:
    return any(isinstance(part, _Variable) for part in word)


def _as_list(words: list[Word]) -> list[str]:
    items: list[str] = []
    for word in words:
        # tunery refuses an item that looks like several arguments, unless its spaces are said to be meant.
        is_script = bool(items and re.fullmatch(r"-[a-z]*c", items[-1]))
        write = _template_text if is_script else _with_spaces_marked
        items.append("".join(part.source if isinstance(part, _Tag) else write(str(part)) for part in word))
    return items


def _as_script(words: list[Word]) -> str:
    """A variable is the worker's, and may be a secret, so a shell reads it there. W&B's default is its name."""

    def written(part: str | _Tag | _Variable) -> str:
        if isinstance(part, _Variable):
            return f'"${{{part.name}-{part.name}}}"'
        return part.source if isinstance(part, _Tag) else _template_text(shlex.quote(part))

    return " ".join(["exec", *("".join(map(written, word)) for word in words)])


def _with_spaces_marked(text: str) -> str:
    return "{{ ' ' }}".join(map(_template_text, text.split(" ")))


def _template_text(text: str) -> str:
    """A brace at the end would join the tag that follows."""
    start = text.rstrip("{")
    return literal(start) + "{{ '{' }}" * (len(text) - len(start))


def _directory(arguments: list[str], folder: str, root: SweepField) -> str:
    """W&B's paths start where the agent was started, which a sweep file does not say. It is where the script is."""
    modules = [name.replace(".", "/") for flag, name in itertools.pairwise(arguments) if flag == "-m"]
    scripts = [each for each in arguments if each.endswith((".py", ".sh")) or each == root["program"].text()]
    paths = [path + ending for path in modules[:1] for ending in (".py", "/__main__.py")] + scripts[:1]
    paths = [path for path in paths if not os.path.isabs(path)]
    if not folder:
        return ""
    places = Path.cwd(), Path(folder), *Path(folder).parents
    found = next((place for place in places if any(os.path.isfile(place / path) for path in paths)), None)
    if found is None or found == Path(folder):
        return ""
    root.warn(f"the trials run in {found}, where the sweep's script is")
    return str(found)
