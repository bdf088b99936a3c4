"""The script that becomes a job's program, and what such a script cannot carry."""

import contextlib
import posixpath
import re
import shlex
from collections.abc import Mapping

from tunery_workers.interface import Job, RefusedError
from tunery_workers.ssh.sessions import encode
from tunery_workers.ssh.settings import VARIABLE

JOB_NAME = re.compile(r"[a-z][-a-z0-9]{0,39}")

# The braces have sh read all of it before it runs any. stdbuf keeps C's stdio from holding lines back.
_SCRIPT = """{{
export TUNERY_JOB_MARK="$1"
cd {directory} || exit 126
tunery_stdbuf=$(command -v stdbuf)
{exports}
set -- {command}
case $1 in */*) ;; *) command -v -- "$1" >/dev/null || {{ printf 'command not found: %s\\n' "$1"; exit 127; }} ;; esac
exec ${{tunery_stdbuf:+"$tunery_stdbuf" -oL --}} "$@" </dev/null
}}
"""


def script(job: Job, directory: str, variables: Mapping[str, str]) -> str:
    exports = (f"export {name}={shlex.quote(value)}" for name, value in {"PYTHONUNBUFFERED": "1", **variables}.items())
    return _SCRIPT.format(directory=shlex.quote(directory), exports="\n".join(exports), command=shlex.join(job.command))


def from_home(home: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(home, re.sub(r"^~(/+|$)", "", path)))


def checked_key(key: str) -> str:
    segments = key.split("/")
    if len(segments) > 2 or not key.isprintable() or any(segment in ("", ".", "..") for segment in segments):
        raise RefusedError(f"{key!r} is not the key of an output folder, which is STUDY/TRIAL")
    return key


def check(job: Job) -> None:
    if not JOB_NAME.fullmatch(job.name):
        raise RefusedError(f"{job.name!r} is not a job's name, which matches {JOB_NAME.pattern}")
    checked_key(job.outputs)
    if not job.command:
        raise RefusedError("the command is empty; name a program to run", "command")
    for argument in job.command:
        _refuse_unpassable(argument, "an argument", "command")
    _refuse_unpassable(f"{job.workdir}{job.directory}", "the directory's path", "directory")
    for name, value in {**job.env, **job.private_env}.items():
        if not re.fullmatch(VARIABLE, name):
            raise RefusedError(f"a shell cannot pass on the variable {name!r}; use only letters, digits and _", "env")
        _refuse_unpassable(value, f"the variable {name}", "env")


def _refuse_unpassable(text: str, what: str, setting: str) -> None:
    with contextlib.suppress(UnicodeError):
        if b"\0" not in encode(text):
            return
    raise RefusedError(f"{what} holds a NUL or another character that cannot be passed to a program", setting)
