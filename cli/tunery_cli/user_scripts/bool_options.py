"""Warns where a study sends a false value to an option that argparse declares with `type=bool`."""

import functools
import itertools
import os
import random
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tunery.errors import InvalidArgumentError
from tunery_cli.user_scripts.argparse_options import ArgparseOption, read_options
from tunery_cli.user_scripts.modules import module_files

if TYPE_CHECKING:
    from tunery.v1.spec_pb2 import MetricsSpec, Override, RunSpec, StudySpec

DRAWS = 200

_FALSE = {"false", "f", "no", "n", "off", "0", "0.0", "none", "null"}
_FIX = 'type=lambda text: text.lower() in ("true", "yes", "1")'
_OPERATORS = ";&|()\n"


def bool_warning(option: ArgparseOption, flag: str, value: str) -> str:
    return (
        f"{os.path.relpath(option.file)}:{option.line}: `{flag}` has argparse's `type=bool`, which reads "
        f"`{flag}={value}` as true; in its place write {_FIX}"
    )


def bool_warnings(spec: "StudySpec") -> list[str]:
    """Of the scripts in the study's folder. A study that is not valid gives none."""
    scripts = _Scripts(Path(spec.run.directory))
    sections: list[RunSpec | MetricsSpec | Override] = [spec.run, spec.metrics, *spec.run.overrides.values()]
    argvs = [each.command or ["sh", "-c", each.shell_command] for each in sections]
    # Most scripts have no such option, and then the server's code, which is slow to load, is not needed.
    if not (spec.run.directory and any(map(scripts.may_have_bool_option, argvs))):
        return []
    written = scripts.false_values([words for argv in argvs for words in _commands(argv, {})]).keys()
    warnings: dict[tuple[Path, int], str] = {}
    for trials in _sample_commands(spec):
        sent = [scripts.false_values(commands) for commands in trials]
        # What is written out, and is the same in every trial, is no parameter's doing.
        fixed = set(written).intersection(*sent)
        for given, option in (item for trial in sent for item in trial.items() if item[0] not in fixed):
            warnings.setdefault((option.file, option.line), bool_warning(option, *given))
    return list(warnings.values())


class _Scripts:
    """Those of one folder. Each is read once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read = functools.cache(functools.partial(read_options, folder=folder))

    def options(self, words: Sequence[str]) -> list[ArgparseOption]:
        """Of the scripts and modules that these words name."""
        files = [self._folder / word for word in words if word.endswith(".py") and not word.startswith("-")]
        for flag, module in itertools.pairwise(words):
            if flag == "-m":
                files += module_files(module, self._folder, in_package="__main__.py")
        return [option for file in files for option in self._read(file)]

    def may_have_bool_option(self, argv: Sequence[str]) -> bool:
        """Takes any argument for a shell script too."""
        commands = [argv, *(words for argument in argv for words in _script_commands(argument, {}))]
        return any(option.has_bool_type for words in commands for option in self.options(words))

    def false_values(self, commands: Sequence[Sequence[str]]) -> dict[tuple[str, str], ArgparseOption]:
        """Each flag and false value that reach an option with `type=bool`."""
        found: dict[tuple[str, str], ArgparseOption] = {}
        for words in commands:
            options = self.options(words)
            for word, following in itertools.pairwise([*words, ""]):
                flag, equals, own = word.partition("=")
                value = own if equals else following
                for option in _matching(options, flag) if value.lower() in _FALSE else ():
                    if option.has_bool_type:
                        found[flag, value] = option
        return found


def _matching(options: Sequence[ArgparseOption], flag: str) -> list[ArgparseOption]:
    """argparse also takes the start of a long option, if only one starts so."""
    if exact := [option for option in options if flag.startswith("-") and flag in option.flags]:
        return exact
    longer = [option for option in options if any(each.startswith(flag) for each in option.flags)]
    return longer if len(longer) == 1 and re.match(r"--\w", flag) else []


def _sample_commands(spec: "StudySpec") -> Iterator[list[list[list[str]]]]:
    """For each command of the study: for each of some trials, the words of the programs that it starts."""
    from tunery_server.studies.spec.definition import Definition

    try:
        definition = Definition(spec, stored=True)
    except InvalidArgumentError:
        return
    rng = random.Random(0)
    points = [*definition.initial, *(definition.space.draw(rng) for _ in range(DRAWS))]
    for launch in definition.launches:
        trials = []
        for point in points:
            with suppress(InvalidArgumentError):
                command = launch.command.render(point)
                trials.append(_commands(command.argv, command.env))
        yield trials


def _commands(argv: Sequence[str], env: dict[str, str]) -> list[list[str]]:
    """The words of each program in a list, or in the script that it gives to a shell."""
    from tunery_server.templates.shell import programs

    found = next(programs.scripts(argv), None)
    return _script_commands(argv[found[1]], env) if found else [list(argv)]


def _script_commands(script: str, env: dict[str, str]) -> list[list[str]]:
    lexer = shlex.shlex(script.replace("\\\n", ""), posix=True, punctuation_chars=_OPERATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    words = []
    with suppress(ValueError):
        for word in lexer:
            words.append(re.sub(r"\$\{?(\w+)\??\}?", lambda found: env.get(found[1], found[0]), word))
    parts = itertools.groupby(words, key=lambda word: bool(word) and not word.strip(_OPERATORS))
    return [list(part) for is_operator, part in parts if not is_operator]
