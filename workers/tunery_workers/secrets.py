"""The `secrets` setting, for kinds whose secrets come from the manager's machine."""

import contextlib
import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Annotated, Self

import pydantic

from tunery.errors import hint
from tunery_workers.interface import RefusedError, SettingsError
from tunery_workers.launch.checks import VARIABLE
from tunery_workers.units import File


class SecretSource(pydantic.BaseModel):
    """Where a secret's value is: in one of the manager's variables, or in a file."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    env: str | None = None
    file: File | None = None

    @pydantic.model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.env is None) == (self.file is None):
            raise ValueError("give either `env` or `file`")
        return self


def _as_mapping(setting: object) -> object:
    # No message quotes the setting, since the usual mistake is to write the value itself there.
    if not isinstance(setting, list | tuple | Mapping):
        raise ValueError("give a list of variable names, or a mapping of NAME to {env: OTHER} or {file: PATH}")
    if not all(isinstance(name, str) and VARIABLE.fullmatch(name) for name in setting):
        raise ValueError("a secret's name must be a variable's name, such as HF_TOKEN, with no value beside it")
    if not isinstance(setting, Mapping):
        return {name: {"env": name} for name in setting}
    if not all(isinstance(source, Mapping | SecretSource) for source in setting.values()):
        raise ValueError("say where each secret is, as {env: OTHER} or {file: PATH}; its value does not belong here")
    return setting


Secrets = Annotated[dict[str, SecretSource], pydantic.BeforeValidator(_as_mapping)]
"""The type of the setting. A list of names is short for `NAME: {env: NAME}`."""


def _is_a_source(setting: object) -> object:
    if not isinstance(setting, Mapping | SecretSource):
        raise ValueError("say where it is, as {env: NAME} or {file: PATH}; its value does not belong here")
    return setting


Login = Annotated[SecretSource, pydantic.BeforeValidator(_is_a_source)]
"""The type of a setting for the platform's own token or password."""


def check_offered(offered: Collection[str], names: Iterable[str]) -> None:
    for name in names:
        if name not in offered:
            advice = hint(name, offered) if offered else "add it to the worker's `secrets` in the config file"
            raise RefusedError(f"the worker offers no secret `{name}`; {advice}", "secrets")


def read_secrets(offered: Mapping[str, SecretSource], names: Iterable[str]) -> dict[str, str]:
    """The present values of these secrets. Raises `RefusedError` for one that is not on offer or has no value."""
    check_offered(offered, wanted := list(names))
    return {name: _read(f"the secret `{name}`", offered[name]) for name in wanted}


def read_login(setting: str, source: SecretSource) -> str:
    """The present value of a `Login`. Raises `SettingsError` if it has none."""
    try:
        return _read(f"the setting `{setting}`", source).strip()
    except RefusedError as error:
        raise SettingsError(str(error)) from None


def login_variables(settings: pydantic.BaseModel) -> set[str]:
    """The variables from which a worker takes its platform's token or password."""
    if isinstance(settings, SecretSource):
        return {settings.env} if settings.env else set()
    return {name for _, value in settings if isinstance(value, pydantic.BaseModel) for name in login_variables(value)}


def secret_files(setting: object, name: str = "") -> set[Path]:
    """The files that hold a worker's credentials and secrets."""
    if isinstance(setting, Path):
        return {Path(os.path.expanduser(setting))} if name in ("file", "key", "kubeconfig") else set()
    parts: Iterable[tuple[str, object]] = ()
    if isinstance(setting, pydantic.BaseModel):
        parts = setting
    elif isinstance(setting, Mapping | list | tuple):
        parts = (("", each) for each in (setting.values() if isinstance(setting, Mapping) else setting))
    return {path for key, value in parts for path in secret_files(value, key)}


def known_values(offered: Mapping[str, SecretSource]) -> list[str]:
    """The values of all the secrets that have one."""
    values = []
    for name, source in offered.items():
        with contextlib.suppress(RefusedError):
            values.append(_read(f"the secret `{name}`", source))
    return values


def worker_env(settings: pydantic.BaseModel) -> Mapping[str, str]:
    """The variables that a worker gives all its jobs, if its kind has that setting. Credentials may be among them."""
    env = getattr(settings, "env", None)
    return {name: each for name, each in env.items() if isinstance(each, str)} if isinstance(env, Mapping) else {}


def _read(what: str, source: SecretSource) -> str:
    if source.file is None:
        if value := os.environ.get(source.env or ""):
            return value
        raise RefusedError(f"{what} has no value; set {source.env} where the manager starts", "secrets")
    try:
        value = Path(os.path.expanduser(source.file)).read_text(encoding="utf-8-sig").rstrip("\n")
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except UnicodeError:
        problem = "is not UTF-8 text"
    else:
        if value and "\0" not in value:
            return value
        problem = "is not UTF-8 text" if value else "is empty"
    raise RefusedError(f"the file of {what}, {source.file}, {problem}", "secrets")
