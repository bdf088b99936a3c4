"""Opens an Optuna storage from a URL or a path. No error from here holds a password."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote

import optuna
from optuna.storages import BaseStorage, InMemoryStorage, JournalStorage, RDBStorage
from optuna.storages.journal import JournalFileBackend

from tunery.errors import InvalidArgumentError, NotFoundError, TuneryError, hint
from tunery.integrations.optuna.caveats import named

Storage = str | os.PathLike[str] | BaseStorage | None

JOURNAL_SUFFIXES = (".log", ".journal", ".jsonl")

_URL = re.compile(r"[A-Za-z][\w+.-]*://")
_SQLITE_URL = re.compile(r"sqlite(?:\+\w+)?://(?:/(?:file:)?([^?]*))?(?:\?.*)?", re.DOTALL)
# Wider than a URL's grammar, since a mistyped URL holds the password too.
_PASSWORD = re.compile(r"^(?:[\w+.-]+:/+)?[^:]*:(?!//)(.*)@", re.DOTALL)
_SETTING = re.compile(r"(?:pass|pwd|secret|token)\w*\s*(?:=|%3D)\s*(.*)", re.DOTALL | re.IGNORECASE)


def load_study(location: str, name: str | None) -> optuna.Study:
    """A copy in memory of the study, or of the storage's only one. Nothing is written to the storage."""
    with explained(location), _reading(location) as storage:
        names = optuna.get_all_study_names(storage)
        if not names:
            raise NotFoundError(f"{shown(location)} holds no Optuna study")
        if name is None and len(names) > 1:
            raise InvalidArgumentError(f"{shown(location)} holds several studies; name one of {named(names)}")
        if name is not None and name not in names:
            raise NotFoundError(f"{shown(location)} has no study `{shown(name)}`; {hint(name, names)}")
        name, memory = names[0] if name is None else name, InMemoryStorage()
        source = storage.get_study_id_from_name(name)
        # Not `optuna.copy_study`, which refuses a trial whose enqueued value lies outside its range.
        copy = memory.create_new_study(storage.get_study_directions(source), name)
        for key, value in storage.get_study_system_attrs(source).items():
            memory.set_study_system_attr(copy, key, value)
        for key, value in storage.get_study_user_attrs(source).items():
            memory.set_study_user_attr(copy, key, value)
        for trial in storage.get_all_trials(source, deepcopy=False):
            memory.create_new_trial(copy, trial)
        return optuna.load_study(study_name=name, storage=memory)


def open_for_writing(location: Storage) -> BaseStorage:
    """Makes the file if there is none. Call it inside `explained`."""
    if location is None or isinstance(location, BaseStorage):
        return location or InMemoryStorage()
    if not isinstance(location, str | os.PathLike):
        raise InvalidArgumentError(
            f"must be a URL, a path or an Optuna storage, not {type(location).__name__}", "storage"
        )
    text = os.fspath(location)
    if (path := _path_of(text)) is None:
        return RDBStorage(text)
    if not path.exists() and shown(text) != text:
        raise InvalidArgumentError(f"{shown(text)} is no database URL; write postgresql://USER:PASSWORD@HOST/NAME")
    if not path.parent.is_dir():
        raise InvalidArgumentError(f"{shown(text)}: there is no such folder")
    if _is_journal(path, text):
        return JournalStorage(JournalFileBackend(str(path)))
    # SQLAlchemy 2.0 would take the URL's escapes for part of the file's name.
    connect = partial(sqlite3.connect, path, check_same_thread=False)
    return RDBStorage(f"sqlite:///{quote(str(path))}", {"creator": connect})


@contextmanager
def explained(location: Storage) -> Iterator[None]:
    """Optuna, SQLAlchemy and each driver raise errors of their own, and some repeat the URL."""
    try:
        yield
    except TuneryError:
        raise
    except Exception as error:
        text = os.fspath(location) if isinstance(location, str | os.PathLike) else ""
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        reason = _masked(str(cause), text).strip().partition("\n")[0] or type(cause).__name__
        if isinstance(cause, ModuleNotFoundError):
            reason += "; install the database's driver"
        elif "version_info" in reason:
            reason = "it is not an Optuna database"
        raise InvalidArgumentError(f"cannot use {shown(text) or 'the storage'}: {reason}") from None


def shown(text: str) -> str:
    for pattern in _PASSWORD, _SETTING:
        if found := pattern.search(text):
            if pattern is _PASSWORD and _SETTING.search(found[1]):
                # The last `@` may be part of a password that is given as a setting.
                return text[: found.start(1)] + "***"
            text = text[: found.start(1)] + "***" + text[found.end(1) :]
    return text


def _masked(message: str, location: str) -> str:
    """Piece by piece: a driver takes what follows a bare `@` or `/` in a password for the host, and names that."""
    secrets = [found[1] for pattern in (_PASSWORD, _SETTING) if (found := pattern.search(location))]
    secrets += map(unquote, secrets[:])
    pieces = {piece for secret in secrets for piece in (secret, *re.split(r"[@:/?&=,{}]", secret)) if piece}
    for piece in sorted(pieces, key=len, reverse=True):
        pattern = re.escape(piece) if len(piece) > 3 else rf"(?<!\w){re.escape(piece)}(?!\w)"
        message = re.sub(pattern, "***", message, flags=re.IGNORECASE)
    return message


@contextmanager
def _reading(location: str) -> Iterator[BaseStorage]:
    if (path := _path_of(location)) is None:
        storage = RDBStorage(location, skip_table_creation=True)
    elif not path.exists():
        raise InvalidArgumentError(f"{shown(location)}: there is no such file")
    elif _is_journal(path, location):
        yield JournalStorage(JournalFileBackend(str(path)))
        return
    else:
        storage = RDBStorage("sqlite://", {"creator": lambda: _read_only(path)}, skip_table_creation=True)
    try:
        yield storage
    finally:
        storage.engine.dispose()


def _path_of(location: str) -> Path | None:
    """None for a database on a server."""
    if found := _SQLITE_URL.fullmatch(location):
        location = unquote(found[1] or "")
    elif location.startswith("sqlite:"):
        raise InvalidArgumentError("a SQLite URL has three slashes before its path, as in sqlite:///optuna.db")
    elif _URL.match(location):
        return None
    if location in ("", ":memory:"):
        raise InvalidArgumentError("the storage must be a database's URL, or the path of a SQLite or journal file")
    return Path(os.path.expanduser(location)).absolute()


def _is_journal(path: Path, location: str) -> bool:
    """Refuses a file that is not Optuna's, since Optuna would add its tables or lines to it."""
    if path.exists() and not path.is_file():
        raise InvalidArgumentError(f"{shown(location)} is not a file")
    if not path.exists() or not path.stat().st_size:
        return path.suffix.lower() in JOURNAL_SUFFIXES and not _URL.match(location)
    with path.open("rb") as file:
        head = file.read(16)
    if head.startswith(b'{"op_code"'):
        return True
    if head == b"SQLite format 3\0":
        with closing(_read_only(path)) as database:
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if not tables or {"version_info", "trial_params"} <= tables:
            return False
    raise InvalidArgumentError(f"{shown(location)} is neither an Optuna database nor an Optuna journal")


def _read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=30)
