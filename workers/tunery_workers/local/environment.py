"""The variables that a local program starts with."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Collection, Mapping
from pathlib import Path

from tunery_workers.interface import Job
from tunery_workers.launch import gpus
from tunery_workers.launch.variables import LIVE_OUTPUT
from tunery_workers.secrets import SecretSource

MANAGER_CREDENTIALS = frozenset({"TUNERY_TOKEN", "TUNERY_DB", "TUNERY_ADDRESS", "PGPASSWORD"})
# The program writes to a terminal that nobody sits at, so a pager would wait for ever.
UNATTENDED = {**LIVE_OUTPUT, "PAGER": "cat", "GIT_PAGER": "cat"}


def inheritable(
    environ: Mapping[str, str], offered: Mapping[str, SecretSource], logins: Collection[str] = ()
) -> dict[str, str]:
    """The manager's variables, less its credentials and every variable that holds a secret on offer."""
    withheld = MANAGER_CREDENTIALS | offered.keys() | {source.env for source in offered.values()} | set(logins)
    withheld |= {"TUNERY_PARENT"}  # The manager may itself be a trial, and a trial with no parent has none.
    return {name: value for name, value in environ.items() if name and name not in withheld}


def program_environment(
    job: Job, inherited: Mapping[str, str], secrets: Mapping[str, str], python_folder: Path
) -> dict[str, str]:
    env = {
        **inherited,
        **UNATTENDED,
        **job.env,
        **gpus.variables(job.gpus, inherited),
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
