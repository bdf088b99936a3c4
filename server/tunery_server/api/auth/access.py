"""Who is calling, and whether the policy lets them."""

import hmac
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from tunery.errors import PermissionDeniedError, UnauthenticatedError
from tunery_server.api.auth.caller import ADMIN, Caller, Role
from tunery_server.api.auth.named_tokens import FRESH_SECONDS, PREFIX, NamedTokens, digest_of
from tunery_server.api.auth.policy import Right, right_for
from tunery_server.api.auth.sessions import Sessions
from tunery_server.store import studies
from tunery_server.store.engine.database import Database
from tunery_server.studies.repository import not_yours
from tunery_server.tokens import AgentGrant, RunGrant, timeline_uid

CACHED_STUDIES = 10_000
SESSION_ENDED = "the session has ended; sign in again"


class _Study(NamedTuple):
    uid: str
    owner: str
    read_time: float


class Access:
    def __init__(
        self, tokens: Sequence[str] | None, signing_key: bytes, database: Database, named_tokens: NamedTokens
    ) -> None:
        """`tokens` are the manager's own, and good for everything. None asks for no token."""
        self._tokens = None if tokens is None else [token.encode() for token in tokens]
        self._signing_key = signing_key
        self._database = database
        self._named_tokens = named_tokens
        self._studies: dict[str, _Study] = {}
        self.wrong_tokens = 0
        """How many calls have shown one. A call with none does not count."""
        self.asks_for_token = tokens is not None
        self.sessions = Sessions(tokens or (), signing_key, database, named_tokens)

    def authenticate(self, header: str) -> Caller:
        """Takes the value of `authorization`. It may wait for the database."""
        scheme, _, token = header.partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        if any(hmac.compare_digest(token.encode(), known) for known in self._tokens or ()):
            return ADMIN
        if token.startswith(PREFIX):
            if caller := self._named_tokens.find(digest_of(token)):
                return caller
            self.wrong_tokens += 1
            raise UnauthenticatedError("the token is wrong, or has been revoked; ask an admin for a new one")
        if run := RunGrant.from_token(token, self._signing_key):
            return Caller(name=f"trial {run.trial} of {run.study_uid}", role=Role.TRIAL, run=run)
        if agent := AgentGrant.from_token(token, self._signing_key):
            return Caller(name=f"agent {agent.name}", role=Role.AGENT, agent=agent)
        if self._tokens is None:
            return ADMIN
        self.wrong_tokens += bool(token)
        raise UnauthenticatedError(
            f"{'the token is wrong' if token else 'a token is needed'}; set TUNERY_TOKEN to one from "
            "`tunery token create`, or to the content of the file `token` in the manager's TUNERY_HOME"
        )

    def why_revoked(self, caller: Caller) -> str:
        """Why a caller who was let in may not go on, if so. It may wait for the database."""
        if caller.digest and self._named_tokens.find(caller.digest) is None:
            return "the token has been revoked"
        return SESSION_ENDED if caller.session and self.sessions.has_ended(caller.session) else ""

    def authorize(self, caller: Caller, method: str, request: Any) -> None:
        """Also binds a trial's request to its run, and takes `drive` from that of a caller who may only watch."""
        if caller.role is Role.ADMIN:
            return
        right = right_for(caller.role, method)
        if caller.run:
            self._bind(caller.run, bool(right), request)
        elif caller.agent:
            if method != "SyncAgent" or AgentGrant(request.worker, request.name) != caller.agent:
                raise PermissionDeniedError(f"this token is the {caller.name}'s own, and only takes its orders")
        elif not right:
            raise PermissionDeniedError(_lacks(caller, method))
        elif right is Right.SERVE:
            caller.check_worker(request.worker)
        elif right is Right.OWN:
            # A write checks the owner again under the study's lock, so for it an older answer will do.
            is_write = hasattr(request, "request_id") or method == "RenewLease"
            if (study := self._study(request.study, "owner", caller.name, is_write)) and study.owner != caller.name:
                raise not_yours(request.study, study.owner, caller.name)
        elif getattr(request, "drive", False):
            study = self._study(request.study, "owner", caller.name, may_be_old=True)
            request.drive = caller.role is Role.USER and study is not None and study.owner == caller.name

    def _bind(self, run: RunGrant, is_allowed: bool, request: Any) -> None:
        """So that an old run's token cannot write for a new one."""
        if is_allowed and getattr(request, "trial", run.trial) == run.trial and not getattr(request, "drive", False):
            study = self._study(request.study, "uid", run.study_uid, hasattr(request, "study_uid"))
            if study and study.uid == run.study_uid:
                for field, value in ("run", run.run), ("study_uid", timeline_uid(run.study_uid, run.timeline)):
                    if hasattr(request, field):
                        setattr(request, field, value)
                return
        raise PermissionDeniedError(f"this token is trial {run.trial}'s own, and only reads and reports that trial")

    def _study(self, name: str, field: str, hoped: str, may_be_old: bool) -> _Study | None:
        """Nobody is refused on the cache's word: it answers only where its `field` is as `hoped`."""
        known, now = self._studies.get(name), time.monotonic()
        if may_be_old and known and getattr(known, field) == hoped and now < known.read_time + FRESH_SECONDS:
            return known
        with self._database.read() as tx:
            found = studies.find(tx, name)
        if found is None:
            return None
        if len(self._studies) >= CACHED_STUDIES:
            self._studies = {}
        self._studies[name] = known = _Study(found[0].uid, found[0].owner, now)
        return known


def _lacks(caller: Caller, method: str) -> str:
    enough = [role for role in (Role.VIEWER, Role.USER, Role.AGENT) if right_for(role, method)][:1]
    takes = " or ".join([*enough, Role.ADMIN])
    return f"the token `{caller.name}` has the role {caller.role}, and {method} takes {takes}"
