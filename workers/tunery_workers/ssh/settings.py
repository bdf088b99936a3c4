"""An `ssh` worker's entry in the config file."""

from typing import Self

import pydantic

from tunery_workers.gpus import Gpus
from tunery_workers.shell.settings import Destination, ShellSettings
from tunery_workers.units import Count


class HostSettings(Destination):
    slots: Count | None = None
    """Default: as many as its GPUs take, and at least one."""
    gpus: Gpus = None
    trials_per_gpu: Count = 1


class SshSettings(ShellSettings):
    hosts: tuple[HostSettings, ...]
    """Best first."""
    shared_folder: bool = False
    """Whether `folder` is the same storage on every host, so that a child need not go to its parent's."""

    @pydantic.model_validator(mode="after")
    def _lists_each_host_once(self) -> Self:
        if not (names := [host.name for host in self.hosts]):
            raise ValueError("`hosts` is empty; list at least one")
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"`hosts` lists {twice[0]} twice; list it once, and raise its `slots`")
        return self
