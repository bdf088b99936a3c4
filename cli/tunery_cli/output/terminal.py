"""Text for a person. What users wrote stays text: no control character reaches the terminal."""

import os
import shlex
import sys
from collections.abc import Mapping
from typing import Any

import click

from tunery.analysis.escaping import printable

INTERRUPTED = 130


def say(line: str) -> None:
    click.echo(printable(line))


def note(line: str) -> None:
    """On standard error, which leaves standard output to what a script reads."""
    try:
        click.echo(printable(line), err=True)
    except OSError:
        # Ctrl-C also ends the `tee` that reads it, and the command has yet to stop its jobs.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())


def print_utf8(text: str) -> None:
    """A file's encoding is not the terminal's to choose."""
    sys.stdout.buffer.write(text.encode())


def pairs(values: Mapping[str, Any]) -> str:
    from tunery.values import brief

    return " ".join(f"{name}={brief(value)}" for name, value in values.items())


def command_line(*arguments: object) -> str:
    """A command for the user to type."""
    return shlex.join(["tunery", *map(str, arguments)])
