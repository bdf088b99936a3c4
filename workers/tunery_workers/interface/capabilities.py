"""What a worker may offer beyond its core, one class a capability.

`Worker` inherits them all, with defaults that mean "not supported". A kind gains one by overriding its members, and
the manager asks those members, never a worker's class. The core's rules on errors and idempotence hold here too.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from tunery.errors import NotFoundError
from tunery.v1 import manager_pb2 as pb
from tunery_workers.errors import RefusedError
from tunery_workers.interface.jobs import Job, LogChunk
from tunery_workers.reading import OutputReader


class _HasOutputDir(ABC):
    @abstractmethod
    def output_dir(self, outputs: str) -> str:
        """The one method of the core on which a default relies."""


@dataclass(frozen=True, kw_only=True)
class Machine:
    """A host among which the manager shares out slots and GPUs."""

    name: str
    slots: int | None
    gpus: tuple[str, ...] | None = ()
    """As the vendor's mask names them, such as CUDA_VISIBLE_DEVICES. None until they have been discovered."""
    trials_per_gpu: int = 1
    gpus_problem: str = ""
    """Why they are not known yet, or cannot be used. It is shown to the user."""


class MachineCapability(_HasOutputDir):
    """The worker has hosts of its own, and no queue.

    Ownership: the manager claims the slots and GPUs, and sets `Job.machine` and `Job.gpus`.
    Threads: any thread may call these. `machines` and `is_away` answer from what was last seen, and never wait.
    """

    machines_may_join: ClassVar[bool] = False
    """Whether a job that none of its `machines` could run should wait, and not be refused."""

    def machines(self, group: str = "") -> Sequence[Machine] | None:
        """The hosts, best first; None where the platform places jobs itself.

        Jobs of one `group` could share a container.
        """
        return None

    def is_away(self, machine: str) -> str:
        """Why the last poll could not see this machine's jobs, which then count as neither there nor lost."""
        return ""

    def output_dir_on(self, machine: str, outputs: str) -> str:
        """As `output_dir`, where that depends on the machine. It may contact the machine."""
        return self.output_dir(outputs)


class CodeLimit(NamedTuple):
    size: int
    """In bytes."""
    way_out: str
    """What else a person can do about a folder that is larger, as in "raise the worker's `max_directory_size`"."""


class CodeCapability:
    """How a job gets at its code. By default the manager wraps the command in a script that makes a working folder.

    Threads: any thread may call these, and they contact no platform.
    """

    makes_working_folders: ClassVar[bool] = False
    """Whether it opens and closes `Job.working_folder` itself, beside the outputs, where it outlasts a killed job.

    It then reads and deletes the folders whose keys end in `WORKING_SUFFIX`, too.
    """
    unpacks_for_each_job: bool = False
    """Whether each job starts in a copy of `Job.directory` that is its alone, and can serve as its working folder."""

    def path_in_job(self, folder: Path) -> str | None:
        """Where a job sees this folder of the manager's disk, so that the data in it need not travel. None if not."""
        return None

    def code_limit(self) -> CodeLimit | None:
        """How large `Job.directory` may be. None leaves that to the manager's `max_directory_size`."""
        return None

    def lent_python(self) -> str:
        """A folder that it adds to the end of a job's PATH, so that `python` is found. Empty if it adds none."""
        return ""

    def image_of(self, job: Job) -> str:
        """The container image that the job runs in, for the record. Empty if it has none."""
        return job.image


class OutputCapability(_HasOutputDir):
    """Output folders can be found, read and deleted after their jobs have ended.

    Ownership: a folder stays until `delete_outputs`, whatever becomes of its job.
    Threads: any thread may call these. `output_location` and `output_folder` contact no platform.
    """

    def output_location(self, outputs: str, machine: str = "") -> str | None:
        """Where a person finds the output folder of this key. None if it does not outlive its job."""
        return self.output_dir(outputs)

    def output_folder(self, outputs: str) -> Path | None:
        """The output folder of this key on the manager's own disk, if it is there."""
        return None

    def open_outputs(
        self, outputs: str, machine: str, is_wanted: Callable[[], bool]
    ) -> AbstractContextManager[OutputReader]:
        """For `tunery fetch`. It must not hold up the polling thread.

        A long wait should end when `is_wanted` turns false. What it makes must go even if the manager dies.
        """
        raise RefusedError("this kind of worker cannot read them")

    def delete_outputs(self, outputs: str) -> None:
        """Removes the output folder of a key, or all that are under `STUDY`."""


class ParentCapability:
    """A job's output folder can start as a copy of `Job.parent`'s. `parents.with_copy` makes the copy.

    Threads: any thread may call these, and they contact no platform.
    """

    def why_no_parents(self) -> str:
        """Why a job cannot have a `parent` here, and the fix; empty if it can."""
        return "this kind of worker cannot copy them; use another"

    def machines_share_outputs(self) -> bool:
        """Whether each of its `machines` sees the others' output folders, so that a child can go to any."""
        return False


class SecretCapability:
    """The worker's settings offer the secrets that `Job.secrets` names, and the manager masks them in logs.

    Threads: any thread may call this, and it contacts no platform.
    """

    def secret_values(self) -> list[str]:
        """The values to mask. It is asked after each poll, and must cover every job that the poll saw start."""
        return []


class LogSkipCapability:
    """The manager can pass over the part of a flooding log that it would neither store nor search.

    Threads: only the polling thread reads logs.
    """

    def skip_log(self, name: str, cursor: str) -> str:
        """A cursor a megabyte or two before the log's present end, or `cursor` itself if that is further on."""
        return cursor


class DryRunCapability:
    """The platform itself can check a job without running it.

    Threads: any thread may call this, and it may contact the platform.
    """

    def verify(self, job: Job) -> None:
        """Called when a study is created. It has no effect, and raises `RefusedError` if the platform objects."""


class ReplicaCapability:
    """A job can be distributed. It then has `replicas` and `metrics_replica`, and its status names the replicas.

    The worker itself puts `Job.wrapper` and `Job.prelude` before the programs; see `wrapping`.
    Threads: only the polling thread reads logs.
    """

    takes_replicas: ClassVar[bool] = False

    def read_replica_log(self, name: str, replica: str, cursor: str) -> LogChunk:
        """As `read_log`, for another of a status's `replicas`."""
        return LogChunk(b"", cursor)


class TemplateCapability:
    """A job can be written in the platform's own format, as `Job.template`.

    The worker itself puts `Job.wrapper` and `Job.prelude` before the programs; see `wrapping`.
    Threads: any thread may call these. Only `read_template` may contact the platform.
    """

    takes_templates: ClassVar[bool] = False

    def read_template(self, name: str, key: str, namespace: str) -> str:
        """The text of a template that the platform keeps."""
        raise RefusedError("this kind of worker keeps no templates; use a file", "template")

    def escape(self, value: str) -> str:
        """How a value is written in a template's command or variables, to reach the program unchanged."""
        return value


class TakeoverCapability:
    """The worker can follow a job that a client launched itself. `submit` takes over `Job.existing` as `Job.name`."""

    takes_over: ClassVar[bool] = False


class NamespaceCapability:
    """A job can be confined to `Job.namespace`, which the worker must then never leave."""

    has_namespaces: ClassVar[bool] = False


@dataclass(frozen=True, kw_only=True)
class Board:
    """A TensorBoard on the platform. The proto's `StartTensorBoardResponse` explains the fields."""

    url: str
    forward_command: str
    ready: bool
    message: str


class TensorBoardCapability:
    """The platform can run TensorBoard beside a study's outputs.

    Ownership: a board belongs to the platform, and runs until `stop_board` or the deletion of the study's outputs.
    Threads: any thread may call these.
    """

    def start_board(self, study: str, image: str) -> Board:
        """Runs TensorBoard on the folders under `STUDY`."""
        raise RefusedError("this kind of worker cannot run TensorBoard; only the Kubernetes kinds can")

    def stop_board(self, study: str) -> None:
        """It is no error if there is none."""


class AgentHub(Protocol):
    """Answers the calls that a worker's agents make to the manager. The proto explains the messages."""

    def sync(self, request: pb.SyncAgentRequest) -> pb.SyncAgentResponse:
        """Takes an agent's report, and returns its orders."""

    def receive_outputs(self, request: pb.SendOutputsRequest) -> bool:
        """Takes a piece of an output folder that was ordered. Returns whether more is wanted."""


class AgentCapability:
    """Jobs run through `tunery agent`, which calls the manager, since the manager cannot call it.

    Ownership: the agents hold the jobs. The hub holds only what it can learn from them again.
    Threads: the threads that serve the agents' calls use these, and may wait in the hub.
    Errors: those of `tunery.errors`, which go back to the agent.
    """

    agent_hub: AgentHub | None = None
    """None for a worker that has no agents."""
    people_start_agents: ClassVar[bool] = False
    """Whether people start the agents, with a token of their own. Otherwise the worker does, with an agent's token."""

    def archive_for_agent(self, digest: str) -> Path:
        """The archive of a job's `directory`, which an agent downloads."""
        raise NotFoundError("no job has a folder of this digest")


class ReuseCapability:
    """One platform job, an environment, runs many trials, one at a time.

    The manager gives this to any kind whose settings say `reuse`, by wrapping it in `agents.ReuseWorker`.
    Ownership: the worker starts environments and ends idle ones, but never one that only another manager has used.
    Threads: any thread may call these, and they contact no platform.
    """

    reuses_jobs: ClassVar[bool] = False
    """Whether each of its `machines` is an environment.

    An environment has the image and the GPUs that the platform gave it, so the manager claims no GPUs there. It
    exists only once a job is submitted to it, so `is_away` says nothing of a job that has not been submitted.
    """

    def claim_environment(self, machine: str) -> None:
        """Says that this manager has a run there."""

    def release_environments(self, study: str) -> bool:
        """Begins to end the idle environments whose `group` starts with this. True once they are gone."""
        return True
