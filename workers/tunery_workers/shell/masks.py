"""What to mask in the logs of one host's jobs: their secrets, and the credentials that they inherit on the host.

A manager that adopts a job may have other secrets than the one that started it, and the host's profile may have
changed. So each job's folder has the file `masks`, encrypted with a key that the host never gets.
"""

import base64
import hashlib
import json
import shlex
import uuid
from collections.abc import Mapping

from cryptography.fernet import Fernet, InvalidToken

from tunery.credentials import texts_to_mask
from tunery.transport.tls import CERT, KEY
from tunery_workers.interface import JobStatus, WorkerError
from tunery_workers.launch.checks import VARIABLE
from tunery_workers.launch.script import LaunchScript, Unquoted
from tunery_workers.launch.withheld import withheld_variables
from tunery_workers.shell.connection import HostConnection

_PRINT_ENVIRONMENT = 'BEGIN { for (name in ENVIRON) printf "%s=%s%s", name, ENVIRON[name], mark }'
_PRINT_LINE = 'line=; read -r line <"$each"; echo "$line"'


class JobMasks:
    def __init__(self, connection: HostConnection, key: bytes) -> None:
        self.values: frozenset[str] = frozenset()
        """Of every job that this manager has seen. Any thread may read it."""
        self._connection = connection
        self._fernet = Fernet(base64.urlsafe_b64encode(hashlib.sha256(key).digest()))
        self._known: set[str] = set()
        self._environment: tuple[int, dict[str, str]] = (-1, {})

    async def guard(self, name: str, file: str, secrets: Mapping[str, str], env: Mapping[str, str]) -> LaunchScript:
        """The lines to run before a job, which leave its masks in `file` and drop what it must not inherit.

        `env` is what the worker's settings add.
        """
        inherited = await self._inherited()
        values = [*secrets.values(), *texts_to_mask({**inherited, **env, **secrets}, secrets)]
        self.values |= frozenset(values)
        self._known.add(name)
        # A host's client certificate is there for its trials.
        withheld = withheld_variables({key: value for key, value in inherited.items() if key not in (CERT, KEY)})
        lines = LaunchScript(*(f"unset {each}" for each in withheld if VARIABLE.fullmatch(each)))
        if values:
            sealed = self._fernet.encrypt(json.dumps(values).encode()).decode()
            lines.run("printf", "%s", sealed, Unquoted(">"), file)
        return lines

    async def adopt(self, folder: str, jobs: Mapping[str, JobStatus]) -> None:
        """Reads the masks of the jobs that another manager has started."""
        self._known.intersection_update(jobs)
        if not (unknown := [name for name in jobs if name not in self._known]):
            return
        paths = shlex.join(f"{folder}/{name}/masks" for name in unknown)
        reply = await self._connection.run(f"for each in {paths}; do {_PRINT_LINE}; done 2>/dev/null")
        for name, sealed in zip(unknown, reply.output.splitlines(), strict=False):
            try:
                self.values |= frozenset(json.loads(self._fernet.decrypt(sealed)))
            except InvalidToken:  # It has none, or is about to write them.
                if not jobs[name].state.ended:
                    continue
            self._known.add(name)

    async def _inherited(self) -> dict[str, str]:
        """The environment of the shell that starts the jobs, which lasts as long as the login."""
        if self._environment[0] != self._connection.logins:
            mark = uuid.uuid4().hex
            reply = await self._connection.run(shlex.join(["awk", "-v", f"mark={mark}", _PRINT_ENVIRONMENT]))
            if reply.code:  # Its output may hold a credential.
                raise WorkerError(f"cannot read the host's environment: awk ended with exit code {reply.code}")
            pairs = (each.partition("=") for each in reply.output.decode(errors="surrogateescape").split(mark)[:-1])
            self._environment = self._connection.logins, {name: value for name, _, value in pairs}
        return self._environment[1]
