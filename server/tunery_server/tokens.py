"""The manager's own token, and the tokens that it derives for runs and agents."""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tunery.errors import InvalidArgumentError
from tunery.home import TOKEN_FILE


def ensure_token(home: Path) -> str:
    """Reads the token file, after making it, whole and for its owner only, if there is none."""
    path = home / TOKEN_FILE
    if not path.exists():
        with tempfile.NamedTemporaryFile("w", dir=home) as draft, suppress(FileExistsError):
            print(secrets.token_hex(32), file=draft, flush=True)
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    if not (token := path.read_text(encoding="utf-8-sig", errors="replace").strip()):
        raise InvalidArgumentError(f"the token file {path} is empty; delete it, and a new token is made")
    return token


def timeline_uid(uid: str, timeline: str) -> str:
    """A trial's `study_uid`, by which a call shows which of the trials that have had one number it means."""
    return f"{uid}-{timeline}" if timeline else uid


@dataclass(frozen=True)
class RunGrant:
    """What a run's token is good for."""

    study_uid: str
    trial: int
    run: int
    timeline: str = ""
    """The trial's."""

    def token(self, key: bytes) -> str:
        claim = f"{timeline_uid(self.study_uid, self.timeline)}.{self.trial}.{self.run}"
        return f"run.{claim}.{hmac.digest(key, claim.encode(), 'sha256').hex()}"

    @classmethod
    def from_token(cls, token: str, key: bytes) -> "RunGrant | None":
        try:
            _, uid, trial, run, _ = token.split(".")
            uid, _, timeline = uid.partition("-")
            grant = cls(uid, int(trial), int(run), timeline)
        except ValueError:
            return None
        return grant if hmac.compare_digest(grant.token(key).encode(), token.encode()) else None


@dataclass(frozen=True)
class AgentGrant:
    """The token of an agent in a reused job is good only for taking that agent's orders."""

    worker: str
    name: str

    def token(self, key: bytes) -> str:
        claim = f"agent.{self.worker}.{self.name}"
        return f"{claim}.{hmac.digest(key, claim.encode(), 'sha256').hex()}"

    @classmethod
    def from_token(cls, token: str, key: bytes) -> "AgentGrant | None":
        grant = cls(*[*token.split("."), "", ""][1:3])
        return grant if hmac.compare_digest(grant.token(key).encode(), token.encode()) else None
