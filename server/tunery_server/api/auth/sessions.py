"""How a browser signs in without holding the manager's token: a ticket or the token buys a signed session."""

import hmac
import math
import secrets
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from tunery.errors import UnauthenticatedError
from tunery_server.api.auth.caller import ADMIN, Caller, Session
from tunery_server.api.auth.named_tokens import FRESH_SECONDS, NamedTokens
from tunery_server.store import sessions
from tunery_server.store.engine import database
from tunery_server.store.engine.database import Database

TICKET_SECONDS = 600
SESSION_SECONDS = 7 * 86400
MAX_TICKETS = 1000
CACHED_SESSIONS = 10_000


class Sessions:
    """A session is signed with the tokens that stand behind it, so it also ends when one changes or is revoked."""

    def __init__(self, tokens: Sequence[str], signing_key: bytes, db: Database, named_tokens: NamedTokens) -> None:
        self._database = db
        self._live: dict[str, float] = {}
        """By id, when each session was last found not to have ended."""
        self._named_tokens = named_tokens
        self._signing_key = signing_key
        self._all_tokens = "\n".join(tokens)
        self._backers = {*tokens, self._all_tokens}
        self._tickets: dict[str, tuple[float, Caller]] = {}
        self._lock = threading.Lock()
        self._shared_token = "".join(tokens[-1:])
        # A browser keeps one set of cookies for all the ports of a host, and so for all its managers.
        self.cookie = f"tunery-{self._sign(self._shared_token, 'cookie')[:12]}"

    def ticket(self, caller: Caller) -> str:
        with self._lock:
            if len(self._tickets) >= MAX_TICKETS:
                del self._tickets[next(iter(self._tickets))]
            self._tickets[ticket := secrets.token_urlsafe(24)] = time.time() + TICKET_SECONDS, caller
        return ticket

    def for_ticket(self, ticket: str, old_cookie: str) -> str:
        with self._lock:
            end, caller = self._tickets.pop(ticket, (0, None))
        if caller is None or end < time.time() or (caller.session and self.has_ended(caller.session)):
            raise UnauthenticatedError(
                "this link has been used, or is too old; get a new one from `tunery dashboard`, or give the token"
            )
        return self.for_token(self._all_tokens, caller, old_cookie)

    def for_token(self, token: str, caller: Caller, old_cookie: str) -> str:
        """Returns the cookie. `caller` is who the token has been found to be.

        A browser that is signed in keeps its session's id, so that signing out also ends its older tabs' streams.
        """
        old = self.holder(old_cookie)
        session_id = old.session.id if old and old.session else secrets.token_hex(16)
        claim = f"{session_id}.{int(time.time()) + SESSION_SECONDS}"
        backer = self._named_backer(caller.digest) if caller.digest else token
        return ".".join(filter(None, (claim, self._sign(backer, claim), caller.digest)))

    def holder(self, cookie: str) -> Caller | None:
        session_id, end, signature, digest = [*cookie.split(".", 3), "", "", ""][:4]
        backers = [self._named_backer(digest)] if digest else self._backers
        wanted = (self._sign(each, f"{session_id}.{end}").encode() for each in backers)
        if not any(hmac.compare_digest(each, signature.encode()) for each in wanted):
            return None
        session = Session(session_id, int(end))
        caller = self._named_tokens.find(digest) if digest else ADMIN
        return replace(caller, session=session) if caller and not self.has_ended(session) else None

    def has_ended(self, session: Session) -> bool:
        """It may wait for the database."""
        if session.expire_time <= time.time():
            return True
        live, now = self._live, time.monotonic()
        if now < live.get(session.id, -math.inf) + FRESH_SECONDS:
            return False
        with self._database.read() as tx:
            if sessions.has_ended(tx, session.id):
                return True
        if len(live) >= CACHED_SESSIONS:
            live.clear()
        live[session.id] = now
        return False

    def end(self, cookie: str) -> None:
        """For every manager of the database. A cookie that is no longer good changes nothing."""
        if not ((caller := self.holder(cookie)) and caller.session):
            return
        with self._database.write() as tx:
            database.lock(tx, "ended sessions")
            sessions.forget_expired(tx, now := database.now(tx))
            # Twice as long as any of its cookies lasts, since the managers' clocks may differ from the database's.
            sessions.end(tx, caller.session.id, now + 2 * SESSION_SECONDS)
        # A new dict, since a look-up that is under way would put the session back in the old one.
        self._live = {}

    def _named_backer(self, digest: str) -> str:
        """The digest and the signing key are both in every backup, so they must not be enough."""
        return f"{self._shared_token} {digest}"

    def _sign(self, tokens: str, claim: str) -> str:
        key = hmac.digest(self._signing_key, f"session {tokens}".encode(), "sha256")
        return hmac.digest(key, claim.encode(), "sha256").hex()
