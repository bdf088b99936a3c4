"""A `run` section's command and variables: checked once, and rendered for each trial."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tunery.errors import InvalidArgumentError, field_path
from tunery.v1 import spec_pb2
from tunery_server.templates.arguments import write_arguments, write_text
from tunery_server.templates.expressions import Scope
from tunery_server.templates.pieces import Piece, blaming, values_in
from tunery_server.templates.samples import samples, telling_values
from tunery_server.templates.sandbox import MAX_WORK
from tunery_server.templates.script import write_script
from tunery_server.templates.template import EvaluationError, Template

MAX_SOURCE = 100_000
MAX_TAGS = 1000
MAX_TERMS = 5000
MAX_BYTES = 128_000
"""Of one argument or variable. Linux starts no program with one of 128 KiB."""
MAX_CHECKED = 250_000
"""How many characters each check of the constructor renders at most. `render` applies the same rules again."""

_SHELL_FIELD = "run.shell_command"


@dataclass(frozen=True)
class Command:
    argv: tuple[str, ...]
    """Empty where the run's template, or a client, says what to run."""
    env: dict[str, str]
    """`run.env`, and the variables that carry values into a shell script."""


class CommandTemplate:
    """Does not change once made, so threads may share it. Every error is an InvalidArgumentError with a field."""

    def __init__(self, run: spec_pb2.RunSpec, parameters: Mapping[str, spec_pb2.Parameter]) -> None:
        self._arguments = _argument_sources(run)
        self._variables = {_variable_field(name): name for name in sorted(run.env)}
        sources = self._arguments | {field: run.env[name] for field, name in self._variables.items()}
        _check_size(sources)
        self._space = telling_values(parameters)
        self._templates: list[Template] = []
        room = MAX_TERMS
        for field, source in sources.items():
            self._templates.append(Template(source, self._space, field, room))
            room -= self._templates[-1].terms
        self._check_every_branch()
        self._try_samples(parameters)

    def render(self, parameters: Mapping[str, Any], *, study: str, number: int, output_dir: str) -> Command:
        """`parameters` are the trial's active ones. Raises only for what fails with these very values."""
        pieces = self._pieces(Scope.of(self._space, parameters, study, number, output_dir))
        for field, own in pieces.items():
            for text in values_in(own):
                _check_text(text, field)
        return self._assemble(pieces)

    def _pieces(self, scope: Scope) -> dict[str, list[Piece]]:
        return {template.field: template.render(scope) for template in self._templates}

    def _assemble(self, pieces: Mapping[str, Sequence[Piece]]) -> Command:
        env: dict[str, str] = {}
        if _SHELL_FIELD in pieces:
            with blaming(_SHELL_FIELD):
                script = write_script(pieces[_SHELL_FIELD], env)
            written = [(_SHELL_FIELD, text) for text in ("sh", "-c", script)]
        else:
            written = write_arguments({field: pieces[field] for field in self._arguments}, env)
        if self._arguments and not written:
            raise InvalidArgumentError("every argument can be left out; name a program that always runs", "run.command")
        argv = tuple(text for _, text in written)
        for field, name in self._variables.items():
            with blaming(field):
                if (text := write_text(pieces[field])) is not None:
                    env[name] = text
                    written.append((field, text))
        for field, text in written:
            _check_length(text, field)
        return Command(argv, env)

    def _check_every_branch(self) -> None:
        """Refuses a value in the wrong place, whether or not any sample gets there."""
        checked = 0
        for choice in range(max((template.outline_count for template in self._templates), default=0)):
            checked += _size(self._assemble({each.field: each.outline(choice) for each in self._templates}))
            if checked > MAX_CHECKED:
                break

    def _try_samples(self, parameters: Mapping[str, spec_pb2.Parameter]) -> None:
        """Refuses what depends on conditions, such as a dangling flag, and an expression that never works."""
        expressions = [expression for template in self._templates for expression in template.expressions]
        deciding = {name for each in expressions if each.decides for name in each.parameters}
        failures: list[EvaluationError | None] = []
        work = checked = 0
        for point in samples(parameters, self._space, deciding):
            scope = Scope.of(self._space, point, "study", 1, "/outputs")
            try:
                checked += _size(self._assemble(self._pieces(scope)))
                failures.append(None)
            except EvaluationError as error:
                failures.append(error)
            if (work := work + scope.work.done) >= MAX_WORK or checked > MAX_CHECKED:
                break
        # The samples' study, number and folder are made up, so a failure that may come from them proves nothing.
        if failures[0] and all(failures) and not any(each.facts and each.decides for each in expressions):
            raise failures[0]


def _size(command: Command) -> int:
    return sum(len(text) + 1 for text in (*command.argv, *command.env.values()))


def _argument_sources(run: spec_pb2.RunSpec) -> dict[str, str]:
    if run.command and run.shell_command:
        raise InvalidArgumentError("give `command` or `shell_command`, not both", _SHELL_FIELD)
    if run.shell_command.strip():
        return {_SHELL_FIELD: run.shell_command.replace("\r\n", "\n")}
    if not run.command and (run.HasField("template") or run.job):
        return {}
    if not run.command or not run.command[0].strip():
        raise InvalidArgumentError(
            'name the program to run, as in [python, train.py, "--lr={{ lr }}"]',
            "run.command[0]" if run.command else "run.command",
        )
    return {field_path("run", "command", index): source for index, source in enumerate(run.command)}


def _variable_field(name: str) -> str:
    field = field_path("run", "env", name)
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise InvalidArgumentError("a variable's name is ASCII letters, digits and `_`, with no digit first", field)
    if name.startswith("TUNERY_"):
        raise InvalidArgumentError("names that begin with TUNERY_ are set by tunery; choose another", field)
    return field


def _check_size(sources: Mapping[str, str]) -> None:
    size = tags = 0
    for count, (field, source) in enumerate(sources.items(), 1):
        size += len(source)
        tags += source.count("{{") + source.count("{%")
        if size > MAX_SOURCE or max(tags, count) > MAX_TAGS:
            raise InvalidArgumentError(
                f"the command and `env` together may have {MAX_SOURCE} characters, {MAX_TAGS} entries and "
                f"{MAX_TAGS} template tags at most; move the rest into a script",
                field,
            )


def _check_text(text: str, field: str) -> None:
    if re.search("[\0\ud800-\udfff]", text):
        raise EvaluationError(
            f"the value {text[:40]!r} holds a NUL or is not valid Unicode, so no program can be given it; "
            "read it from TUNERY_PARAMETERS",
            field,
        )
    _check_length(text, field)


def _check_length(text: str, field: str) -> None:
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise EvaluationError(
            f"an argument or a variable may have {MAX_BYTES} bytes at most; pass a file's name", field
        )
