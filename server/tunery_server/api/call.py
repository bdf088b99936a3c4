"""What every method gets besides its request."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from google.protobuf.message import Message

from tunery.errors import InvalidArgumentError
from tunery_server.studies.change import Change
from tunery_server.studies.ledger import Request

MessageT = TypeVar("MessageT", bound=Message)

MAX_ID = 128


@dataclass(frozen=True, kw_only=True)
class Call:
    request: Request | None
    """Makes a write happen once."""
    by_job: bool
    """Whether the caller showed a run's own token."""
    by_agent: bool
    """Whether it showed that of an agent which the manager started."""
    is_active: Callable[[], bool]


def identify(method: str, request: Any) -> Request | None:
    if not (request_id := getattr(request, "request_id", "")):
        return None
    content = method.encode() + request.SerializeToString(deterministic=True)
    return Request(request_id, hashlib.blake2b(content, digest_size=12).digest())


def check_texts(request: Any) -> None:
    """The texts that reach SQL as they are. PostgreSQL cannot hold a NUL."""
    for name in ("request_id", "client_id", "study", "metric", "replica"):
        text = getattr(request, name, "")
        if len(text) > MAX_ID or not text.isprintable():
            raise InvalidArgumentError(f"must be printable, and {MAX_ID} characters at most", name)
    for name in ("source", "path", "digest"):
        if "\0" in getattr(request, name, ""):
            raise InvalidArgumentError("must not hold a NUL", name)


def answer(change: Change, reply: MessageT) -> MessageT:
    """Has the reply committed with the change, for a repeat of the request."""
    change.reply = reply.SerializeToString()
    return reply
