"""The variables that a local program starts with."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

from tunery.credentials import texts_to_mask
from tunery.home import TOKEN_FILE
from tunery_workers.interface import Job, WorkerContext
from tunery_workers.launch.variables import LIVE_OUTPUT
from tunery_workers.launch.withheld import withheld_variables
from tunery_workers.secrets import SecretSource

# The program writes to a terminal that nobody sits at, so a pager would wait for ever.
UNATTENDED = {**LIVE_OUTPUT, "PAGER": "cat", "GIT_PAGER": "cat"}


def inherited_variables(
    environ: Mapping[str, str], offered: Mapping[str, SecretSource], context: WorkerContext
) -> dict[str, str]:
    """The manager's variables, less its own credentials and every variable that holds a secret on offer."""
    variables = dict(environ.items())  # `os.environ` decodes at each reading.
    withheld = withheld_variables(variables, context.withheld, _own_values(context))
    withheld |= offered.keys() | {source.env or "" for source in offered.values()}
    return {name: value for name, value in variables.items() if name and name not in withheld}


def values_to_mask(environ: Mapping[str, str], context: WorkerContext, secrets: Collection[str] = ()) -> list[str]:
    """Withheld credentials are among them, since a program may find one in a file."""
    logins = (environ.get(name, "") for name in context.withheld)
    own = {f"OWN_{index}_PASSWORD": value for index, value in enumerate([*_own_values(context), *logins])}
    return list(texts_to_mask({**environ, **own}, secrets))


def _own_values(context: WorkerContext) -> list[str]:
    """The manager's credentials that are in no variable."""
    values = list(context.credentials)
    with contextlib.suppress(OSError, UnicodeError):
        values.append((context.home / TOKEN_FILE).read_text(encoding="utf-8-sig").strip())
    return values


def program_environment(
    job: Job, inherited: Mapping[str, str], secrets: Mapping[str, str], python_folder: Path
) -> dict[str, str]:
    env = {
        **inherited,
        **UNATTENDED,
        **job.env,
        **secrets,
        **job.private_env,
    }
    env["PATH"] = f"{env.get('PATH') or os.defpath}{os.pathsep}{python_folder}"
    return env


def own_python_folder(home: Path) -> Path:
    """A folder in which `python` and `python3` are the manager's interpreter."""
    if sys.prefix != sys.base_prefix:  # A link from elsewhere would lose the virtual environment.
        return Path(sys.executable).parent
    folder = home / "python" / hashlib.sha256(os.fsencode(sys.executable)).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("python", "python3"):
        with contextlib.suppress(FileExistsError):
            (folder / name).symlink_to(sys.executable)
    return folder
