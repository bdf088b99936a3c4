"""Who may call what."""

import hmac
from collections.abc import Sequence
from typing import Any

from tunery.errors import PermissionDeniedError, UnauthenticatedError
from tunery_server.store import studies
from tunery_server.store.database import Database
from tunery_server.tokens import AgentGrant, RunGrant

_OPEN_TO_RUNS = {"GetStudy", "GetTrial", "GetMetrics", "ReportMetrics", "CompleteTrial"}


class Access:
    def __init__(self, tokens: Sequence[str] | None, signing_key: bytes, database: Database) -> None:
        """`tokens` are good for everything. None asks for no token."""
        self._tokens = None if tokens is None else [token.encode() for token in tokens]
        self._signing_key = signing_key
        self._database = database

    def authenticate(self, metadata: Sequence[tuple[str, Any]]) -> RunGrant | AgentGrant | None:
        """The run or agent that the caller is, or None for a caller who may do everything."""
        header = next((value for key, value in metadata if key == "authorization"), "")
        scheme, _, token = header.partition(" ")
        token = token.strip() if scheme.lower() == "bearer" else ""
        if any(hmac.compare_digest(token.encode(), known) for known in self._tokens or ()):
            return None
        grant = RunGrant.from_token(token, self._signing_key) or AgentGrant.from_token(token, self._signing_key)
        if grant is None and self._tokens is not None:
            raise UnauthenticatedError(
                f"{'the token is wrong' if token else 'a token is needed'}; "
                "set TUNERY_TOKEN to the content of the file `token` in the manager's TUNERY_HOME"
            )
        return grant

    def authorize(self, grant: RunGrant | AgentGrant, method: str, request: Any) -> None:
        """Also binds the request to the grant's run, so that an old run's token cannot write for a new one."""
        if isinstance(grant, AgentGrant):
            if method == "SyncAgent" and AgentGrant(request.worker, request.name) == grant:
                return
            raise PermissionDeniedError(f"this token is the agent {grant.name}'s own, and only takes its orders")
        if method in _OPEN_TO_RUNS and getattr(request, "trial", grant.trial) == grant.trial:
            with self._database.read() as tx:
                found = studies.find(tx, request.study)
            if found and found[0].uid == grant.study_uid and not getattr(request, "drive", False):
                if method in ("ReportMetrics", "CompleteTrial"):
                    request.run, request.study_uid = grant.run, grant.study_uid
                return
        raise PermissionDeniedError(f"this token is trial {grant.trial}'s own, and only reads and reports that trial")
