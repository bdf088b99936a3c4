"""The `run` section of a function's jobs, from the arguments of `optimize`."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tunery import loader
from tunery.errors import InvalidArgumentError, field_path, hint
from tunery.functions.ending import START_SCRIPT
from tunery.v1.spec_pb2 import METRICS_SOURCE_PUSH, Override, RunSpec

Interpreter = str | os.PathLike[str] | Sequence[str]
"""A program, or the words of a command that starts Python."""

_OVERRIDE_KEYS = ("env", "image", "resources", "setup")
_KEYS = (
    *_OVERRIDE_KEYS,
    "directory",
    "namespace",
    "on_timeout",
    "overrides",
    "retries",
    "secrets",
    "shared",
    "timeout",
)


def job_spec(
    workers: str | Sequence[str],
    python: Interpreter | Mapping[str, Interpreter] | None,
    run: Mapping[str, Any],
    of_study: RunSpec,
) -> RunSpec:
    """All but its code. The manager fills in the rest from the section `of_study`, if that has one."""
    _check_keys(run, _KEYS, ("run",))
    spec = loader.read_run({**run, "workers": [workers] if isinstance(workers, str) else workers})
    if not spec.workers:
        raise InvalidArgumentError('name at least one, such as ["local"], or leave it out', "workers")
    for name in spec.overrides:
        _check_keys(run["overrides"][name] or {}, _OVERRIDE_KEYS, ("run", "overrides", name))
    interpreters = python if isinstance(python, Mapping) else dict.fromkeys(spec.workers, python)
    if strangers := sorted(set(interpreters) - set(spec.workers)):
        raise InvalidArgumentError(
            f"`{strangers[0]}` is not in `workers`; {hint(strangers[0], spec.workers)}", "python"
        )
    spec.command[:] = _command(["python3"])
    for name in spec.workers:
        own = spec.overrides[name]
        # As in the other modes, what the function prints is no result.
        own.metrics = METRICS_SOURCE_PUSH
        if (interpreter := interpreters.get(name)) is not None:
            own.command[:] = _command(_words(interpreter))
        elif not (own.setup or spec.setup or of_study.setup):
            _prefer_own_interpreter(own)
    return spec


def _prefer_own_interpreter(override: Override) -> None:
    """A worker that sees this process's Python, as `local` and most clusters do, then has all its packages."""
    folder, name = os.path.split(sys.executable)
    generic = os.path.join(folder, "python3")
    if not (os.path.exists(generic) and os.path.samefile(generic, sys.executable)):
        override.command[:] = _command([name])
    # A system's folder says nothing about packages, and would hide the worker's own choice of Python.
    if folder not in ("/usr/bin", "/usr/local/bin", "/bin"):
        override.setup.append(f'PATH={shlex.quote(folder)}:"$PATH"')


def _command(interpreter: Sequence[str]) -> list[str]:
    return [*interpreter, START_SCRIPT, f"{sys.version_info.major}.{sys.version_info.minor}"]


def _words(interpreter: Interpreter) -> list[str]:
    if isinstance(interpreter, os.PathLike):
        words: object = [os.fspath(interpreter)]
    elif isinstance(interpreter, str) and not os.path.exists(interpreter):
        words = interpreter.split()
    else:
        words = [interpreter] if isinstance(interpreter, str) else interpreter
    if not (isinstance(words, list | tuple) and words and all(isinstance(word, str) for word in words)):
        raise InvalidArgumentError('must be a path or a command, such as "micromamba run -n ml python"', "python")
    if words[0].startswith("~/"):
        # The home folder is the worker's, so its shell must fill it in.
        return ["sh", "-c", 'exec "$HOME/$0" "$@"', words[0].removeprefix("~/"), *words[1:]]
    return list(words)


def _check_keys(section: object, known: Sequence[str], path: tuple[str, ...]) -> None:
    if not isinstance(section, Mapping):
        raise InvalidArgumentError('must be a dict, such as {"resources": {"gpu": 1}}', field_path(*path))
    for key in section:
        if key not in known:
            raise InvalidArgumentError(f"does not apply to a function; {hint(str(key), known)}", field_path(*path, key))
