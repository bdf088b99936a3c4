"""Builds the POSIX sh scripts that start a job's program. Each kind adds only the lines that its platform needs."""

import base64
import shlex
from collections.abc import Mapping
from typing import NamedTuple, Self

UNTAR = "tar -xmzof"
"""Keeps neither the archive's times nor its owners, which mean nothing on another machine."""


class Unquoted(str):
    """Text that the shell is to interpret, such as `"$HOME"`. Any other string is data, and gets quoted."""


PROGRAM = Unquoted('"$@"')
"""The program and its arguments: the script's own arguments, or those of `LaunchScript.set_program`."""


def quote(*words: str) -> str:
    return " ".join(word if isinstance(word, Unquoted) else shlex.quote(word) for word in words)


class _ScriptLine(NamedTuple):
    text: str
    on_failure: str = ""


class LaunchScript:
    """A list of lines. Each method that adds one returns the script, so calls can be chained."""

    def __init__(self, *lines: str) -> None:
        self._lines = list(map(_ScriptLine, lines))

    def __bool__(self) -> bool:
        return bool(self._lines)

    def add(self, *lines: str) -> Self:
        """Lines of sh, as they are."""
        self._lines += map(_ScriptLine, lines)
        return self

    def make_folder(self, path: str) -> Self:
        return self._require(f"mkdir -p {quote(path)}")

    def enter(self, folder: str, *, exit_code: int | None = None) -> Self:
        return self._require(f"cd {quote(folder)}", exit_code)

    def unpack(self, archive: bytes | str, folder: str) -> Self:
        """Enters the folder, and unpacks a gzip tar there: a file, or bytes that travel in the script."""
        if isinstance(archive, bytes):
            untar = f"echo {base64.b64encode(archive).decode()} | base64 -d | {UNTAR} -"
        else:
            untar = f"{UNTAR} {quote(archive)}"
        return self._require(f"cd {quote(folder)} && {untar}")

    def run(self, *command: str) -> Self:
        return self._require(quote(*command))

    def export(self, variables: Mapping[str, str]) -> Self:
        """The names are not quoted; see `checks.check_exportable`."""
        return self.add(*(f"export {name}={quote(value)}" for name, value in variables.items()))

    def set_program(self, *command: str) -> Self:
        return self.add(f"set -- {quote(*command)}")

    def check_program(self) -> Self:
        """Names a program that is not on the PATH. For a script that starts it through another program."""
        missing = "{ printf 'command not found: %s\\n' \"$1\"; exit 127; }"
        return self.add(f'case $1 in */*) ;; *) command -v -- "$1" >/dev/null || {missing} ;; esac')

    def exec(self, *command: str) -> Self:
        """Replaces the shell with this command, or else with `PROGRAM`."""
        return self.add(f"exec {quote(*command or [PROGRAM])}")

    def text(self) -> str:
        """It exits if a folder cannot be made, entered or unpacked, or if what it has to `run` fails."""
        return "\n".join(line.text + line.on_failure for line in self._lines)

    def subshell(self) -> str:
        """For a person to paste. It ends at the first line that fails, and leaves their own shell as it was."""
        return "(\n  " + " &&\n  ".join(line.text for line in self._lines) + "\n)"

    def arguments(self, *given: str, shell: str = "/bin/sh") -> tuple[str, ...]:
        """The command that runs it, with `given` as `$1` and on. A program's command can follow."""
        return shell, "-c", self.text(), "tunery", *given

    def _require(self, command: str, exit_code: int | None = None) -> Self:
        self._lines.append(_ScriptLine(command, " || exit" if exit_code is None else f" || exit {exit_code}"))
        return self
