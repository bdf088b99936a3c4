"""The settings that these kinds have in common."""

import re
from typing import Annotated, Any

import pydantic

from tunery_workers.interface import WorkerSettings
from tunery_workers.launch.variables import ShellVariables
from tunery_workers.secrets import Secrets
from tunery_workers.units import File, Seconds, SecondsOrZero, Size

_DESTINATION = r"(?:ssh://)?(?:(?P<user>[^\s:]+)@)?(?P<host>[\w.-]+|\[[\w:.%]+\]|\w*:\w*:[\w:.%]*)(?::(?P<port>\d+))?"


def destination(text: str) -> dict[str, Any]:
    """The parts that are there of `USER@HOST:PORT`."""
    if not (found := re.fullmatch(_DESTINATION, text)):
        raise ValueError("write a host as HOST or USER@HOST:PORT")
    parts = {"user": found["user"], "host": found["host"].strip("[]"), "port": found["port"] and int(found["port"])}
    return {name: value for name, value in parts.items() if value is not None}


class Destination(pydantic.BaseModel):
    """Where ssh logs in. What is left out comes from the ssh config file."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    host: str
    port: Annotated[int, pydantic.Field(gt=0, lt=65536)] | None = None
    user: str | None = None
    key: File | None = None

    @pydantic.model_validator(mode="before")
    @classmethod
    def _from_destination(cls, entry: object) -> object:
        entry = {"host": entry} if isinstance(entry, str) else entry
        if isinstance(entry, dict) and isinstance(entry.get("host"), str):
            return {**entry, **destination(entry["host"])}
        return entry

    @property
    def bracketed(self) -> str:
        return f"[{self.host}]" if ":" in self.host else self.host

    @property
    def name(self) -> str:
        return self.host if self.port in (None, 22) else f"{self.bracketed}:{self.port}"


class ShellSettings(WorkerSettings):
    model_config = pydantic.ConfigDict(hide_input_in_errors=True, coerce_numbers_to_str=True)

    known_hosts: File | None = None
    """Default: the files that the ssh config names, or else ~/.ssh/known_hosts."""
    config: File | None = None
    """In place of ~/.ssh/config."""
    folder: str = "~/.tunery"
    """On each host, for jobs, sent directories and outputs."""
    shared_storage: bool = False
    """Whether the hosts see a study's directory at the same path as the manager."""
    max_directory_size: Size = 256 << 20
    env: ShellVariables = {}
    secrets: Secrets = {}
    grace: SecondsOrZero = 10.0
    """Seconds between SIGTERM and SIGKILL."""
    timeout: Seconds = 20.0
    """How long a host may take to let the manager in, or to answer."""
    poll_interval: Seconds = 1.0

    @pydantic.field_validator("folder")
    @classmethod
    def _is_a_path(cls, folder: str) -> str:
        if not folder or not folder.isprintable() or re.match(r"~[^/]", folder):
            raise ValueError("give an absolute path, or one that starts with ~/")
        return folder
