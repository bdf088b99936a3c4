"""Katib joins the primary container's `command` and `args` with spaces, and has a shell run the result.

The texts here hold a mark for each value, so a value never decides how a command is read.
"""

import re
import shlex
from typing import Any

from tunery.integrations.fields import Field
from tunery.integrations.katib.placeholders import Placeholders
from tunery.integrations.katib.primary import mappings_in, primary_containers
from tunery.studyfile.yaml import MAX_BYTES

_KEPT_SHELLS = (["sh", "-c"], ["bash", "-c"])
_INTERPRETER = re.compile(r"(?:.*/)?(?:(?P<shell>(?:a|ba|da|k|z)?sh)|python[\d.]*)")
_BUILT_INS = {".", ":", "cd", "command", "eval", "exec", "export", "set", "source", "time", "ulimit", "umask"}
_VARIABLE = re.compile(r"\$\$|\$\(([^()]+)\)")
# Argo's `{{inputs.x}}` and Tekton's `$(params.x)` are filled in before a shell could see them.
_WORKFLOW_VALUE = r"\{\{[^{}]*\}\}|\$\([\w-]+\.[\w.-]+\)"
_PLAIN_WORD = re.compile(rf"(?:[\w@%^+=:,./-]|{_WORKFLOW_VALUE})++")
_ONLY_QUOTING = re.compile(r"""(?:[^'"\\$`;&|<>()\n]|'[^']*'|\\.|"(?:[^"\\$`]|\\.)*+")*+""", re.DOTALL)
_POSITIONAL = re.compile(r"\$\{?[\d@*]")


def wrap_commands(template: Field, placeholders: Placeholders, manifest: dict[str, Any]) -> None:
    """A list that the shell would only split into the same words again stays as it is."""
    for container in primary_containers(template, manifest):
        command, args = container.get("command") or [], container.get("args") or []
        if not (_is_texts(command) and _is_texts(args)):
            continue
        variables = _variables(template, container)
        words = [_expand(template, word, variables) for word in command + args]
        _warn_of_split_values(template, placeholders, " ".join(words))
        if not command:
            if (split := _behind_entrypoint(template, container, words)) != words:
                container["args"] = split
        elif (wrapped := _wrapped(template, words)) != words or (_script_index(words) and words != command + args):
            container["command"], container["args"] = wrapped[:-1], wrapped[-1:]


def _wrapped(template: Field, words: list[str]) -> list[str]:
    if words[:2] in _KEPT_SHELLS:
        return [*words[:2], " ".join(words[2:])]
    if (at := _script_index(words)) and _are_plain(words[:at]):
        script, *rest = words[at:]
        is_shell = any(found["shell"] for found in map(_INTERPRETER.fullmatch, words[:at]) if found)
        is_quoted = script.lstrip().startswith(("'", '"'))
        if is_quoted and is_shell and len(unquoted := _split(" ".join(words[at:]))) == 1:
            return [*words[:at], *unquoted]
        if not is_quoted and (is_shell or _are_plain(words[:at] + rest)):
            if not _are_plain(words):
                template.warn(f"the script after `{' '.join(words[:at])}` is run whole; Katib would split it")
            takes_arguments = not is_shell or (rest and _POSITIONAL.search(script))
            return words if takes_arguments else [*words[:at], " ".join(words[at:])]
    return words if _are_plain(words) else ["sh", "-c", " ".join(words)]


def _behind_entrypoint(template: Field, container: dict[str, Any], words: list[str]) -> list[str]:
    """Katib asks the registry for the image's entrypoint. Without it no shell can be put first."""
    if _script_index(words):
        return _wrapped(template, words)
    if not words or _are_plain(words):
        return words
    line = " ".join(words).strip()
    names = [each.get("name") for each in mappings_in(container.get("env"))]

    def without_known(found: re.Match[str]) -> str:
        return "x" if found[1] and (found[1] in names or "envFrom" in container) else found[0]

    if words[0] == "-c" or not _ONLY_QUOTING.fullmatch(
        _VARIABLE.sub(without_known, re.sub(_WORKFLOW_VALUE, "x", line))
    ):
        raise template.error(
            "the primary container's `args` need the shell in which Katib runs them, after the image's entrypoint. "
            "tunery does not read images, so give that entrypoint as the container's `command`"
        )
    if (split := _split(line)) != words:
        template.warn(
            "`args` are split into words as by Katib's shell; if the entrypoint is `sh -c`, make it `command`"
        )
    return split


def _script_index(words: list[str]) -> int:
    """Of the word after the `-c` of a shell or of Python, or 0."""
    has_interpreter = False
    for index, word in enumerate(words[:-1]):
        if has_interpreter and re.fullmatch(r"-(?=[a-z]*c)[a-z]+", word):
            return index + 1
        is_option = (word.startswith("-") and word != "-m") or word == "pipefail"
        has_interpreter = bool(_INTERPRETER.fullmatch(word)) or (has_interpreter and is_option)
    return 0


def _are_plain(words: list[str]) -> bool:
    is_program = words[0] not in _BUILT_INS and not re.match(r"\w+=", words[0])
    return is_program and all(map(_PLAIN_WORD.fullmatch, words))


def _variables(template: Field, container: dict[str, Any]) -> dict[str, str]:
    variables: dict[str, str] = {}
    for each in mappings_in(container.get("env")):
        if isinstance(name := each.get("name"), str) and isinstance(value := each.get("value"), str):
            variables[name] = _expand(template, value, variables)
    return variables


def _expand(template: Field, text: str, variables: dict[str, str]) -> str:
    """Kubernetes would paste `$(NAME)` into the script, and with it any parameter that the variable holds."""
    if sum(len(variables.get(name, "")) for name in _VARIABLE.findall(text)) > MAX_BYTES // 8:
        raise template.error("the primary container's `$(NAME)` references give more text than a command can hold")
    return _VARIABLE.sub(lambda found: variables.get(found[1], found[0]), text)


def _warn_of_split_values(template: Field, placeholders: Placeholders, line: str) -> None:
    words = _split(line)
    for mark, name in placeholders.parameters_in(line).items():
        values = template.out.study["parameters"][name].get("values", ())
        for value in (each for each in values if isinstance(each, str) and not _PLAIN_WORD.fullmatch(each)):
            if _split(line.replace(mark, value)) != [word.replace(mark, value) for word in words]:
                template.warn(
                    f"the value {value!r} of `{name}` reaches the program as it is, within one argument; "
                    "Katib's shell would split, unquote or drop it"
                )
                break


def _split(line: str) -> list[str]:
    """No words, where a quote is not closed."""
    try:
        return shlex.split(line)
    except ValueError:
        return []


def _is_texts(items: object) -> bool:
    return isinstance(items, list) and all(isinstance(item, str) for item in items)
