"""Carries a function's exception out of the process that raised it."""

import pickle
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle

from tunery.errors import TuneryError

_OWN_FOLDER = str(Path(__file__).parent)


def class_name(kind: type) -> str:
    """Not by `__qualname__`, which a class loses when it is pickled by value."""
    return f"{kind.__module__}:{kind.__name__}"


def class_names(error: BaseException) -> list[str]:
    """Its own class and that class's bases, the nearest first."""
    return [class_name(kind) for kind in type(error).__mro__ if issubclass(kind, Exception)]


def traceback_text(error: BaseException) -> str:
    """From the user's first frame on."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_OWN_FOLDER):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def pickled(error: Exception) -> bytes:
    """Empty if it cannot be pickled. Many need care, since their `args` are not what their `__init__` takes."""
    for form in (error, _WithoutInit(error)):
        with suppress(Exception):
            if str(pickle.loads(data := cloudpickle.dumps(form))) == str(error):
                return bytes(data)
    return b""


def rebuild(names: Sequence[str], line: str) -> Exception:
    """An exception of the nearest of these classes that this process has loaded, and that needs only a message.

    `line` is the original's `Class: message`. Nothing is imported or unpickled, since it may come from another machine.
    """
    for index, name in enumerate(names):
        module, _, attribute = name.partition(":")
        kind = getattr(sys.modules.get(module), "__dict__", {}).get(attribute)
        message = line if index else line.partition(": ")[2]
        if isinstance(kind, type) and issubclass(kind, Exception):
            with suppress(Exception):
                if str(error := _without_init(kind, (_Message(message),))) == message:
                    return error
    return TuneryError(line)


class _Message(str):
    """`KeyError` shows its argument's `repr`, and the original's message has its quotes already."""

    def __repr__(self) -> str:
        return str(self)


class _WithoutInit:
    def __init__(self, error: Exception) -> None:
        self._error = error

    def __reduce__(self) -> tuple[Any, ...]:
        return _without_init, (type(self._error), self._error.args), vars(self._error)


def _without_init(kind: type[Exception], arguments: tuple[object, ...]) -> Exception:
    error = kind.__new__(kind)
    error.args = arguments
    return error
