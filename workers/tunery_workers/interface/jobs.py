"""The values that pass between the manager and a worker: a job, its status and its log."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

MAX_CHUNK = 256 << 10
"""The most bytes that one read of a log gives."""
MAX_UNSTORED = 5 << 20
"""The manager never reads further than this past what it has stored of a log."""
MOUNT_ROOT = "/tunery"
"""Where a container sees the job's own folders, for a kind that mounts them by no name of the study's."""
WORKING_SUFFIX = ".work"
"""After the key of an output folder, it gives the key of `WorkingFolder.root`."""


@dataclass(frozen=True, kw_only=True)
class Resources:
    cpu: float | None = None
    memory: int | None = None
    """In bytes."""
    gpu: int = 0


@dataclass(frozen=True, kw_only=True)
class Replicas:
    count: int = 1
    resources: Resources | None = None
    """In place of the job's."""


@dataclass(frozen=True, kw_only=True)
class Template:
    """The platform's own description of a job, and how to follow it. The proto's `Template` explains the fields."""

    manifest: Mapping[str, Any] | None = None
    """As JSON values. None for a job that exists already."""
    success: str = ""
    failure: str = ""
    pod_label: str = ""
    primary_labels: Mapping[str, str] = field(default_factory=dict)
    container: str = ""


@dataclass(frozen=True, kw_only=True)
class WorkingFolder:
    """A trial's own copy of its code, with its data. The paths are as the job sees them."""

    root: str
    """Holds it, and the folders above it that `..` reaches. Empty where the job starts in a copy of its own."""
    inner: str
    """Its path from `root`."""
    outputs: str
    """The output folder, to which closing moves what the program wrote."""
    data: str = ""
    """The study's folder, if the job sees it. The snapshot says what to bring from there."""
    shared: tuple[str, ...] = ()
    """Paths in it that all trials share: in `data`, or else beside the output folder. A folder's may end in `/`."""
    omitted: tuple[str, ...] = ()
    """Files of the code or the data that the program is not to find."""
    superseded: tuple[str, ...] = ()
    """Files of the code that replace what an earlier run wrote under their names."""
    mark: str = ""
    """The first word of the lines that closing prints for the manager."""

    @property
    def path(self) -> str:
        return f"{self.root}/{self.inner}" if self.root else self.inner


@dataclass(frozen=True, kw_only=True)
class Job:
    """One run of one trial, with every template already filled in."""

    name: str
    """`[a-z][-a-z0-9]*`, at most 40 characters, and never used twice."""
    command: tuple[str, ...]
    """The program and its arguments, which must reach it unchanged. Empty only with `template` or `existing`."""
    wrapper: tuple[str, ...] = ()
    """Arguments to put before the `prelude` of the replica whose log `read_log` gives; see `wrapping`."""
    prelude: tuple[str, ...] = ()
    """Arguments to put before every replica's program, be it `command` or a template's own.

    Both are only for a kind that `takes_templates` or `takes_replicas`. For any other they are part of `command`.
    """
    working_folder: WorkingFolder | None = None
    """To open before the program, which runs there, and to close however that ends."""
    probe: tuple[str, ...] = ()
    """A command to run before the program, with its variables and in the study's folder, for its output alone.

    These two are only for a kind that `makes_working_folders`. For any other they are part of `wrapper` or `prelude`.
    """
    env: Mapping[str, str] = field(default_factory=dict)
    private_env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """More variables, whose values `render` must not show and `submit` must not leave on disk."""
    secrets: tuple[str, ...] = ()
    """Names of variables whose values the worker's own settings offer."""
    outputs: str
    """The key of the output folder: `STUDY/TRIAL`, two safe path segments. A trial's runs share it.

    A job that runs many trials has `STUDY` alone, and their folders lie in its own.
    """
    parent: str = ""
    """The key of a folder of the same study, with a copy of which its own starts. Unless `why_no_parents`."""
    directory: Path | None = None
    """The program's folder, on the manager's disk: a snapshot that never changes, unless the study runs `in_place`."""
    image: str = ""
    resources: Resources = Resources()
    timeout: float | None = None
    """Seconds from the program's start. The manager enforces it, unless the kind `enforces_timeout`."""
    replicas: Mapping[str, Replicas] = field(default_factory=dict)
    """By role. Only for a kind that `takes_replicas`."""
    metrics_replica: str = ""
    """The replica, or role, whose log `read_log` gives. Default: the primary."""
    template: Template | None = None
    """Only for a kind that `takes_templates`."""
    existing: str = ""
    """A job that a client launched itself, which `submit` takes over under `name`. Only for one that `takes_over`."""
    namespace: str = ""
    """The only one that the job may use. Only for a kind that `has_namespaces`."""
    workdir: str = ""
    """In place of `directory`: the folder, as the job sees it, in which the program's code is already."""
    machine: str = ""
    """The one of the worker's `machines` on which the manager has claimed a slot for it."""
    gpus: tuple[str, ...] = ()
    """That machine's GPUs that are the job's."""


class JobState(enum.Enum):
    WAITING = "waiting"
    """In a queue, or starting. A job that the platform restarts comes back here."""
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    """By its own fault: a non-zero exit, a time-out, out of memory, a program that does not exist."""
    LOST = "lost"
    """By the platform's fault: preempted, or its machine died. The manager runs it again."""
    REFUSED = "refused"
    """It can never start: its image does not exist, or no machine is large enough. The manager does not try again."""
    CANCELLED = "cancelled"
    """It ended after `cancel`, whatever its exit code. If the manager did not ask for that, it runs the job again."""
    STOPPED = "stopped"
    """A person stopped it on the platform, and does not want it run again."""

    @property
    def ended(self) -> bool:
        return self not in (JobState.WAITING, JobState.RUNNING)


@dataclass(frozen=True, kw_only=True)
class JobStatus:
    state: JobState
    message: str = ""
    """One line for a person. For a failure, what the exit code alone does not say: "killed by SIGKILL"."""
    exit_code: int | None = None
    started: float | None = None
    """When the program started, in seconds since the epoch."""
    ended: float | None = field(default=None, compare=False)
    """By when the program had ended, on the clock of `started`. Without it, a run costs until a poll sees its end."""
    replicas: tuple[str, ...] = ()
    """For a distributed job: the replica whose log `read_log` gives, then those for `read_replica_log`."""
    culprit: str = ""
    """The replica that `exit_code` is about, where that is not the first."""
    url: str = ""
    """The job's page on the platform."""
    timed_out: bool = False
    """It failed because the kind itself ended it at `Job.timeout`."""
    ended_as: JobState | None = None
    """For a job that has ended, but counts as running until the rest of its log can be read."""

    @property
    def actual_state(self) -> JobState:
        return self.ended_as or self.state


@dataclass(frozen=True)
class LogChunk:
    data: bytes
    """Standard output and standard error together. It may end anywhere."""
    cursor: str
    """Where the next read starts. Only the worker reads it."""
