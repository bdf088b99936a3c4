"""Has a job say, in its log, on which host it runs and, for a Python program, with which interpreter and packages."""

import posixpath
import re
from collections.abc import Sequence

from tunery_server.collectors.files import relay
from tunery_server.store.environments import PythonEnvironment
from tunery_workers.launch.packaged import packaged_script

_PYTHON = re.compile(r"(python|pypy)[\d.]*")
_LAUNCHERS = {"torchrun", "accelerate", "deepspeed"}
_ENVIRONMENT_RUNNERS = {"env", "uv", "conda", "mamba", "micromamba", "poetry", "pipenv", "pdm", "pixi", "hatch"}
"""They choose the interpreter, and it does no harm to run them twice."""
_SHELLS = {"sh", "bash", "dash", "zsh"}
_CHANGES_INTERPRETER = re.compile(r"\bactivate\b|\bPATH=|\b(source|module|run|cd) |(^|[;&\n]) *\. ")


def interpreter_of(argv: Sequence[str]) -> tuple[str, ...]:
    """What starts the program's interpreter; or `#!` and a program whose first line may name it; or nothing."""
    names = [posixpath.basename(each) for each in argv]
    if not argv:
        return ()
    if names[0] in _SHELLS:
        return _in_script(argv[2]) if len(argv) > 2 and argv[1] == "-c" else ()
    at = next((index for index, name in enumerate(names) if _PYTHON.fullmatch(name)), None)
    if names[0] in _ENVIRONMENT_RUNNERS and at is not None:
        return tuple(argv[: at + 1])
    if names[0] in _ENVIRONMENT_RUNNERS:
        return (*argv[:2], "python") if names[1:2] == ["run"] and not "".join(names[2:3]).startswith("-") else ()
    if at is not None and names[0] in (names[at], "timeout", "nice", "time", "stdbuf", "mpirun", "mpiexec"):
        return (argv[at],)
    return "#!", argv[0]


def _in_script(script: str) -> tuple[str, ...]:
    """Nothing where the script may choose another interpreter than its own shell would find."""
    for word in re.finditer(r"""[^\s;&|()'"]+""", script):
        name = posixpath.basename(word[0])
        if _PYTHON.fullmatch(name) or name in _LAUNCHERS or name.endswith(".py"):
            if "$" in word[0] or _CHANGES_INTERPRETER.search(script[: word.start()]):
                return ()
            return (word[0],) if _PYTHON.fullmatch(name) else ("#!", word[0])
    return ()


def probe(job: str, interpreter: Sequence[str], folders: tuple[str, str] = ("", "")) -> tuple[str, ...]:
    """The arguments to put before a program, or to run alone. With no `job`, it prints nothing.

    Given the working folder and the study's, it has the program import its own packages from the first.
    """
    program = packaged_script(__package__, "probe_program.py") if interpreter else ""
    given = (job and relay.mark(job), program, *folders, str(len(interpreter)))
    return "/bin/sh", "-c", packaged_script(__package__, "probe.sh"), "tunery", *given, *interpreter


def read_environment(line: str) -> PythonEnvironment | None:
    match line.split("\t"):
        case [_, interpreter, version, packages] if f"{interpreter}{version}{packages}".isprintable():
            pairs = (each.partition("==") for each in packages.split())
            return PythonEnvironment(interpreter, version, {name: number for name, _, number in pairs})
    return None
