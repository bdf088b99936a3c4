"""The core of a worker: the eight methods that every kind implements."""

from abc import abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

from tunery_workers.interface import capabilities
from tunery_workers.interface.jobs import Job, JobStatus, LogChunk
from tunery_workers.interface.settings import WorkerContext, WorkerSettings

SettingsT = TypeVar("SettingsT", bound=WorkerSettings)


class Worker(
    capabilities.MachineCapability,
    capabilities.CodeCapability,
    capabilities.OutputCapability,
    capabilities.ParentCapability,
    capabilities.SecretCapability,
    capabilities.LogSkipCapability,
    capabilities.DryRunCapability,
    capabilities.ReplicaCapability,
    capabilities.TemplateCapability,
    capabilities.TakeoverCapability,
    capabilities.NamespaceCapability,
    capabilities.TensorBoardCapability,
    capabilities.AgentCapability,
    capabilities.ReuseCapability,
    Generic[SettingsT],
):
    """A place to run jobs. Each capability is off until a kind overrides its members.

    Ownership: a job belongs to the platform, not to this object. It outlives the manager, and a new
    instance with the same settings and context finds it, in any state, until `clean_up`.

    Threads: the constructor, `check`, `render` and `output_dir` contact no platform, and any thread may call them.
    One thread, the polling thread, calls the rest. Another manager may be making the same calls.

    Errors: `RefusedError` for a job that can never work, `WorkerError` for a problem that may pass, `PendingError`
    for a call that is not finished yet, and `SettingsError` for the worker's own settings. Every call is idempotent.
    """

    settings_type: ClassVar[type[WorkerSettings]] = WorkerSettings
    on_manager_host: ClassVar[bool] = False
    """Whether jobs run on the manager's own machine, where a manager on another cannot follow them."""
    enforces_timeout: ClassVar[bool] = False
    """Whether its jobs end at `Job.timeout` by their own host's clock, so that the manager leaves that to them."""

    def __init__(self, settings: SettingsT, context: WorkerContext) -> None:
        self.settings = settings
        self.context = context

    @abstractmethod
    def check(self, job: Job) -> list[str]:
        """Refuses a job that needs what this worker lacks. Returns warnings about what it will ignore."""

    @abstractmethod
    def render(self, job: Job) -> dict[str, Any]:
        """The request that `submit` would send, as JSON values, with no secret in it. It has no effect."""

    @abstractmethod
    def submit(self, job: Job) -> None:
        """Starts or queues the job, unless one of its name exists. `poll` reports it from then on."""

    @abstractmethod
    def poll(self) -> dict[str, JobStatus]:
        """Every job that has not been cleaned up, by name. Once a job has ended, its log is complete."""

    @abstractmethod
    def read_log(self, name: str, cursor: str) -> LogChunk:
        """The next piece of a job's log, at most `MAX_CHUNK`; empty where there is nothing new. "" is the start.

        What lies more than `MAX_UNSTORED` before the cursor is stored, so the worker need not keep it. A job that
        waited at the last poll may give nothing until the next.
        """

    @abstractmethod
    def cancel(self, name: str) -> None:
        """Begins to end the job and all that it started, without waiting. An unknown job is no error."""

    @abstractmethod
    def clean_up(self, name: str) -> None:
        """Removes an ended job and its log, but not its outputs. An unknown job is no error."""

    @abstractmethod
    def output_dir(self, outputs: str) -> str:
        """The path at which a job sees the output folder of this key. `submit` makes the folder."""

    def close(self) -> None:
        """Lets go of connections and threads. Jobs carry on."""
