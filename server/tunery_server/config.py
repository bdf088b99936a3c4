"""The manager's config file: its workers, trackers and notifiers, and its own settings."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, TypeVar, get_args, get_origin, get_type_hints
from urllib.parse import urlsplit

import pydantic

from tunery.errors import InvalidArgumentError, field_path, hint
from tunery.studyfile.yaml import Document
from tunery_workers import Worker, WorkerSettings
from tunery_workers.broken import BrokenWorker
from tunery_workers.launch.checks import VARIABLE
from tunery_workers.registry import BrokenKindError, load_kind
from tunery_workers.secrets import Login
from tunery_workers.units import Seconds, Size

ModelT = TypeVar("ModelT", bound=pydantic.BaseModel)

_NAME = re.compile(r"[A-Za-z0-9][-_A-Za-z0-9]{0,62}")


class ManagerSettings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)

    lease: Seconds = 10
    """How long a silent manager keeps its studies."""
    max_log_size: Size = 16 << 20
    """How much of one run's log is stored."""
    max_directory_size: Size = 100 << 20
    """How much the files of an uploaded folder may hold together."""


class TrackerSettings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    kind: Literal["mlflow"]
    uri: str = pydantic.Field(min_length=1)
    """As for `mlflow.set_tracking_uri`."""
    experiment: str = ""
    """Default: each study's name."""
    token: Login | None = None
    username: str = ""
    password: Login | None = None

    @pydantic.field_validator("uri")
    @classmethod
    def _check_uri(cls, uri: str) -> str:
        if "://" not in uri and not uri.startswith(("databricks", "file:")):
            raise ValueError("write it in full, as in http://127.0.0.1:5000 or sqlite:///mlflow.db")
        if urlsplit(uri).password:
            raise ValueError("a password does not belong here; give `username`, and `password: {env: NAME}`")
        return uri.rstrip("/")

    @pydantic.model_validator(mode="after")
    def _has_one_login(self) -> Self:
        if bool(self.username) != bool(self.password) or (self.token and self.password):
            raise ValueError("give either `token`, or `username` and `password`")
        return self


class NotifierSettings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)

    url: Login
    """A webhook's address, or any that Apprise reads."""
    stuck_after: Seconds | None = None
    """How long a study may make no progress; infinite for `never`. Default: by how long its trials take."""

    @pydantic.field_validator("stuck_after", mode="wrap")
    @classmethod
    def _read_never(cls, given: object, read: pydantic.ValidatorFunctionWrapHandler) -> object:
        try:
            return math.inf if given == "never" else read(given)
        except pydantic.ValidationError:
            raise ValueError("must be a length of time, such as 30m, or `never`") from None


class _File(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")

    workers: dict[str, dict[str, Any] | None] | None = None
    trackers: dict[str, dict[str, Any]] | None = None
    notifiers: dict[Any, Any] | None = None
    manager: dict[str, Any] | None = None


@dataclass(frozen=True)
class WorkerEntry:
    kind: str
    worker_type: type[Worker[Any]]
    settings: WorkerSettings
    problem: str = ""
    """Why its kind cannot be loaded."""


@dataclass(frozen=True)
class Config:
    workers: dict[str, WorkerEntry]
    settings: ManagerSettings
    trackers: dict[str, TrackerSettings] = field(default_factory=dict)
    notifiers: dict[str, NotifierSettings] = field(default_factory=dict)


def load_config(path: Path | None, home: Path) -> Config:
    """Without a path, reads `config.yaml` in the home folder, which need not exist."""
    default = home / "config.yaml"
    if path is None and not default.exists():
        return parse_config({})
    document = Document.read(path or default, may_be_empty=True)
    try:
        return parse_config(document.data, (path or default).absolute().parent, document)
    except InvalidArgumentError as error:
        raise document.locate(error) from None


def parse_config(data: object, folder: Path = Path(), document: Document | None = None) -> Config:
    file = _validate(_File, data)
    entries = file.workers if "workers" in file.model_fields_set else {"local": {}}
    workers = {name: _worker(name, dict(entry or {}), folder, document) for name, entry in (entries or {}).items()}
    trackers = {
        name: _validate(TrackerSettings, entry, "trackers", name, folder=folder)
        for name, entry in (file.trackers or {}).items()
    }
    notifiers = {name: _notifier(name, entry, folder) for name, entry in (file.notifiers or {}).items()}
    return Config(workers, _validate(ManagerSettings, file.manager or {}, "manager"), trackers, notifiers)


def _notifier(name: object, entry: object, folder: Path) -> NotifierSettings:
    """An address may have been written in any place, and errors show keys, variables' names and paths."""
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise InvalidArgumentError("a notifier's name is up to 63 letters, digits, `-` and `_`", "notifiers")
    if not isinstance(entry, dict) or "url" not in entry or ":/" in repr(entry):
        problem = "write `url: {env: NAME}` or `url: {file: PATH}`; the address is a secret, and does not belong here"
        raise InvalidArgumentError(problem, field_path("notifiers", name))
    settings = _validate(NotifierSettings, entry, "notifiers", name, folder=folder)
    if settings.url.env is not None and not VARIABLE.fullmatch(settings.url.env):
        problem = "must be only a variable's name, such as CHAT_URL"
        raise InvalidArgumentError(problem, field_path("notifiers", name, "url", "env"))
    return settings


def _worker(name: str, entry: dict[str, Any], folder: Path, document: Document | None) -> WorkerEntry:
    if not _NAME.fullmatch(name):
        raise InvalidArgumentError(
            "a worker's name is up to 63 letters, digits, `-` and `_`", field_path("workers", name)
        )
    kind = entry.pop("kind", "local" if name == "local" else None)
    try:
        if not isinstance(kind, str):
            raise InvalidArgumentError("say what kind of worker this is, such as `kind: local`")
        worker_type = load_kind(kind.lower())
    except BrokenKindError as error:
        return WorkerEntry(str(kind).lower(), BrokenWorker, WorkerSettings(), error.problem)
    except InvalidArgumentError as error:
        raise InvalidArgumentError(error.problem, field_path("workers", name, "kind")) from None
    if document:
        entry |= _texts_as_typed(worker_type.settings_type, entry, document, "workers", name)
    return WorkerEntry(
        kind.lower(), worker_type, _validate(worker_type.settings_type, entry, "workers", name, folder=folder)
    )


def _texts_as_typed(
    model: type[pydantic.BaseModel], entry: dict[str, Any], document: Document, *path: str
) -> dict[str, dict[str, Any]]:
    """The entry's mappings of texts, such as `env`, in which YAML has read `11.10` as 11.1 and `022` as 22."""
    return {
        setting: {
            key: (isinstance(value, int | float) and document.typed((*path, setting, key))) or value
            for key, value in entry[setting].items()
        }
        for setting, kind in get_type_hints(model).items()
        if kind == dict[str, str] and isinstance(entry.get(setting), dict)
    }


def _validate(model: type[ModelT], data: object, *path: str, folder: Path = Path()) -> ModelT:
    """The error never repeats the value, which may be a secret."""
    try:
        return model.model_validate(data, context={"folder": folder})
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
    where, problem = error["loc"], error["msg"].removeprefix("Value error, ")
    if error["type"] == "extra_forbidden":
        keys = set(_keys_at(model, where[:-1]))
        problem = "unknown key" + (f"; {hint(str(where[-1]), keys)}" if keys else "")
    elif error["type"] in ("model_type", "dict_type"):
        problem = "must be a mapping of keys to values"
    raise InvalidArgumentError(problem[:1].lower() + problem[1:], field_path(*path, *where))


def _keys_at(kind: Any, where: Sequence[str | int]) -> Iterator[str]:
    """The keys of the models that lie at this path within a type."""
    if isinstance(kind, type) and issubclass(kind, pydantic.BaseModel):
        fields = {each.alias or name: each for name, each in kind.model_fields.items()}
        if not where:
            yield from fields
        elif found := fields.get(str(where[0])):
            yield from _keys_at(found.annotation, where[1:])
        return
    # A list's index or a mapping's key takes a step of the path; a union or an annotation takes none.
    is_container = isinstance(origin := get_origin(kind), type) and issubclass(origin, Collection)
    for inner in get_args(kind):
        yield from _keys_at(inner, where[1:] if is_container else where)
