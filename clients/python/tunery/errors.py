"""The errors that the manager raises and the client raises again: one class a gRPC status code."""

import difflib
import json
import re
from collections.abc import Iterable
from typing import ClassVar


class TuneryError(Exception):
    """Says what happened, to what, and what to do about it. `code` names the gRPC status."""

    code: ClassVar[str] = "INTERNAL"


class InvalidArgumentError(TuneryError, ValueError):
    """A study, a setting or an argument is wrong. `field` is its path, where one is to blame."""

    code = "INVALID_ARGUMENT"

    def __init__(self, problem: str, field: str = "", place: str = "") -> None:
        super().__init__(problem, field, place)
        self.problem = problem
        self.field = field
        self.place = place
        """`FILE:LINE`, where the field came from a file."""

    def __str__(self) -> str:
        return ": ".join(part for part in (self.place, self.field, self.problem) if part)


class NotFoundError(TuneryError, LookupError):
    """There is no such study or trial."""

    code = "NOT_FOUND"


class AlreadyExistsError(TuneryError):
    """A study of that name exists, with another spec."""

    code = "ALREADY_EXISTS"


class FailedPreconditionError(TuneryError):
    """The study or trial is not in a state that allows the call."""

    code = "FAILED_PRECONDITION"


class AbortedError(TuneryError):
    """The study changed since the caller read it."""

    code = "ABORTED"


class ResourceExhaustedError(TuneryError):
    """A request is past a limit on size or number."""

    code = "RESOURCE_EXHAUSTED"


class UnauthenticatedError(TuneryError):
    """The token is missing or wrong."""

    code = "UNAUTHENTICATED"


class PermissionDeniedError(TuneryError):
    """The token is not good for this call."""

    code = "PERMISSION_DENIED"


class UnavailableError(TuneryError, ConnectionError):
    """The manager, or its database, cannot be reached."""

    code = "UNAVAILABLE"


def error_of(code: str) -> type[TuneryError]:
    """The class for a gRPC status code's name."""
    return next((kind for kind in TuneryError.__subclasses__() if kind.code == code), TuneryError)


def field_path(*parts: str | int) -> str:
    """Spells a path as errors show it: `run.command[2]`, `parameters["model.lr"].min`."""
    path = ""
    for part in parts:
        if isinstance(part, str) and re.fullmatch(r"[\w-]+", part):
            path += f".{part}" if path else part
        else:
            path += f"[{json.dumps(part, ensure_ascii=False)}]"
    return path


def hint(word: str, choices: Iterable[str]) -> str:
    """Names the choice nearest to a mistyped word or, where none is near, the choices."""
    names = sorted(choices)
    by_folded = {name.casefold(): name for name in names}
    if nearest := difflib.get_close_matches(word[:200].casefold(), by_folded, n=1):
        return f"did you mean `{by_folded[nearest[0]]}`?"
    if not names:
        return "there are none"
    return "choose from " + ", ".join(names[:20]) + (", ..." if len(names) > 20 else "")
