"""What a worker is made from: its entry in the config file, and the context that the manager adds."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

import pydantic

from tunery.transport.addresses import Address
from tunery_workers.units import Count, Seconds


class WorkerSettings(pydantic.BaseModel):
    """A worker's entry in the config file, less `kind`. Each kind adds its own fields."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)

    slots: Count | None = None
    """How many jobs the manager gives it at once. None leaves the queueing to the platform."""
    poll_interval: Seconds = 2.0
    """Seconds between polls."""
    manager_address: str | None = None
    """How its jobs reach the manager, where they can."""
    queue_timeout: Seconds = 300
    """How long a job may wait to start before its trial goes to another of its study's workers that has room."""
    reuse: bool = False
    """Whether one job runs trial after trial. The manager sees to it, above the kind."""
    idle_timeout: Seconds = 60
    """How long such a job is kept with no trial."""
    agent_timeout: Seconds = 300
    """How long an agent and the manager wait for each other."""

    @pydantic.field_validator("manager_address")
    @classmethod
    def _is_an_address(cls, text: str | None) -> str | None:
        return str(Address.parse(text)) if text else None


@dataclass(frozen=True, kw_only=True)
class WorkerContext:
    """What the manager gives a worker besides its settings."""

    name: str
    """The worker's name in the config file: `[A-Za-z0-9][-_A-Za-z0-9]*`."""
    scope: str
    """`[a-z0-9]+`; names the manager's database. `poll` reports only the jobs of this scope and this worker."""
    home: Path
    """A folder on the manager's disk that outlives it. Workers share it."""
    notify: Callable[[], None] = lambda: None
    """Asks for a poll now; for a kind that hears when a job ends. Any thread may call it."""
    open_jobs: Callable[[], Collection[str]] = tuple
    """The names of the jobs that the manager has stored for this worker and not yet cleaned up, submitted or not.

    For a platform that can never delete a job: `poll` then leaves out an ended one, unless it is among these, or this
    instance has submitted it or seen it alive, and has not cleaned it up.
    """
    submitted_jobs: Callable[[], Collection[str]] = tuple
    """Those of them that the platform is known to have taken, and that have not ended."""
    withheld: Collection[str] = ()
    """The manager's variables that hold its workers' logins, which no job may inherit."""
    credentials: Collection[str] = field(default=(), repr=False)
    """Values that no job may inherit under any name, such as the database's password."""
    key: bytes = field(default=b"", repr=False)
    """Known only to the managers of this database. It encrypts what a worker leaves with a job for the next manager."""
