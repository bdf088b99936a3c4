"""Runs each job under a supervisor process of its own, and learns of it from the job's folder."""

import contextlib
import dataclasses
import marshal
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import pydantic

from tunery_workers import parents
from tunery_workers.errors import DiskFullError
from tunery_workers.gpus import Gpus
from tunery_workers.interface import (
    WORKING_SUFFIX,
    Job,
    JobStatus,
    LogChunk,
    Machine,
    Worker,
    WorkerContext,
    WorkerError,
    WorkerSettings,
)
from tunery_workers.launch.checks import JOB_NAME, check_job
from tunery_workers.local import disk, output_claim, supervisor
from tunery_workers.local.environment import inherited_variables, own_python_folder, program_environment, values_to_mask
from tunery_workers.local.folder import JobFolder
from tunery_workers.local.gpus import LocalGpus
from tunery_workers.local.outputs import delete_output, output_path
from tunery_workers.local.removed_jobs import RemovedJobs
from tunery_workers.local.status import describe_shortfall
from tunery_workers.reading import OutputReader
from tunery_workers.reading.folder import open_folder
from tunery_workers.secrets import Secrets, known_values, read_secrets
from tunery_workers.units import Count, Seconds, SecondsOrZero

STALE_SECONDS = 3600
"""Seconds after which a half-made or half-removed job folder is surely one that a crash left."""


class LocalSettings(WorkerSettings):
    model_config = pydantic.ConfigDict(hide_input_in_errors=True)

    slots: Count | None = max(os.cpu_count() or 1, 4)
    poll_interval: Seconds = 0.1
    grace: SecondsOrZero = 10.0
    """Seconds between SIGTERM and SIGKILL."""
    secrets: Secrets = pydantic.Field(default_factory=dict)
    """The secrets that a job may ask for."""
    gpus: Gpus = None
    trials_per_gpu: Count = 1


class LocalWorker(Worker[LocalSettings]):
    """Runs jobs as processes of the manager's own user, on its machine."""

    settings_type = LocalSettings
    on_manager_host = enforces_timeout = makes_working_folders = True

    def __init__(self, settings: LocalSettings, context: WorkerContext) -> None:
        super().__init__(settings, context)
        self._home = context.home.absolute()
        self._jobs = self._home / "jobs" / context.scope / context.name
        self._removed = RemovedJobs(self._home / "removed-jobs" / context.scope / context.name)
        self._outputs = self._home / "outputs"
        self._shares_outputs = False
        self._folders: dict[str, JobFolder] = {}
        self._closed = False
        self._gpus = LocalGpus(settings.gpus, context.notify)

    def discover(self) -> None:
        """Looks for the GPUs now. Raises `SettingsError` if `gpus` cannot work."""
        self._gpus.verify()

    def keep_outputs_in(self, shared_folder: Path | None) -> None:
        """From now on, in a folder that other machines use too, or else in its home."""
        self._outputs, self._shares_outputs = (shared_folder or self._home) / "outputs", shared_folder is not None

    def machines(self, group: str = "") -> Sequence[Machine]:
        found, share = self._gpus, self.settings.trials_per_gpu
        return [Machine(name="", slots=None, gpus=found.gpus, trials_per_gpu=share, gpus_problem=found.problem)]

    def verify(self, job: Job) -> None:
        self.discover()

    def check(self, job: Job) -> list[str]:
        check_job(job)
        read_secrets(self.settings.secrets, job.secrets)
        return []

    def render(self, job: Job) -> dict[str, Any]:
        return {
            "name": job.name,
            "command": list(job.command),
            "directory": str(_directory(job)),
            **({"working_folder": job.working_folder.path} if job.working_folder else {}),
            "env": {**job.env, **dict.fromkeys([*job.secrets, *job.private_env], "***")},
            "output_dir": self.output_dir(job.outputs),
            "timeout": job.timeout,
        }

    def submit(self, job: Job) -> None:
        with _system_errors(f"start the job {job.name}"):
            if JOB_NAME.fullmatch(job.name) and (self._jobs / job.name).exists():
                return
            self.check(job)
            for folder in (self._home, self._home / "jobs", self._jobs.parent, self._jobs, self._outputs):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._removed.folder.mkdir(parents=True, exist_ok=True)
            (outputs := output_path(self._outputs, job.outputs)).mkdir(parents=True, exist_ok=True)
            self._require_room(outputs)
            directory = _directory(job)
            inherited = inherited_variables(os.environ, self.settings.secrets, self.context)
            secrets = read_secrets(self.settings.secrets, job.secrets)
            env = program_environment(job, inherited, secrets, own_python_folder(self._home))
            env |= self._gpus.variables(job.gpus)
            masked = [
                *secrets.values(),
                *job.private_env.values(),
                *values_to_mask({**os.environ, **secrets}, self.context, secrets),
            ]
            request = {
                "copy_of_parent": list(map(os.fsencode, parents.copy_command(job, self.output_dir))),
                "probe": list(map(os.fsencode, job.probe)),
                "command": list(map(os.fsencode, job.command)),
                "directory": os.fsencode(directory),
                "working_folder": job.working_folder and dataclasses.asdict(job.working_folder),
                "env": {os.fsencode(name): os.fsencode(value) for name, value in env.items()},
                "timeout": None if job.timeout is None else float(job.timeout),
                "grace": self.settings.grace,
                "outputs": [os.fsencode(outputs), os.fsencode(f"{outputs}{WORKING_SUFFIX}")],
                "claim_path": os.fsencode(f"{outputs}{output_claim.SUFFIX}") if self._shares_outputs else b"",
                "removed": os.fsencode(self._removed.folder / job.name),
                "secrets": list(map(os.fsencode, masked)),
            }
            self._start_supervisor(job.name, request, inherited)

    def poll(self) -> dict[str, JobStatus]:
        self._gpus.refresh()
        with _system_errors("read the local jobs"):
            try:
                names = os.listdir(self._jobs)
            except FileNotFoundError:
                names = []
            for name in names:
                if name.startswith((".new-", ".old-")):
                    _remove_if_stale(self._jobs / name)
            self._folders = {name: folder for name in names if (folder := self._folder(name))}
            return {name: status for name, folder in self._folders.items() if (status := folder.status())}

    def read_log(self, name: str, cursor: str) -> LogChunk:
        with _system_errors(f"read the log of the job {name}"):
            return folder.read_log(cursor) if (folder := self._folder(name)) else LogChunk(b"", cursor)

    def skip_log(self, name: str, cursor: str) -> str:
        with _system_errors(f"read the log of the job {name}"):
            return folder.skip_log(cursor) if (folder := self._folder(name)) else cursor

    def cancel(self, name: str) -> None:
        with _system_errors(f"cancel the job {name}"):
            if folder := self._folder(name):
                folder.cancel()

    def clean_up(self, name: str) -> None:
        with _system_errors(f"remove the job {name}"):
            if not (folder := self._folder(name)):
                return
            if not (status := folder.status()):
                with contextlib.suppress(OSError):
                    self._removed.note(name)
                return
            if not status.state.ended:
                raise WorkerError(f"cannot remove the job {name}: it has not ended; cancel it first")
            self._note_removed(name)
            folder.remove()
            self._folders.pop(name, None)

    def output_dir(self, outputs: str) -> str:
        return str(output_path(self._outputs, outputs))

    def output_folder(self, outputs: str) -> Path:
        return output_path(self._outputs, outputs)

    def path_in_job(self, folder: Path) -> str:
        return str(folder)

    def lent_python(self) -> str:
        return str(own_python_folder(self._home))

    def image_of(self, job: Job) -> str:
        return ""

    def why_no_parents(self) -> str:
        return ""

    def open_outputs(
        self, outputs: str, machine: str, is_wanted: Callable[[], bool]
    ) -> AbstractContextManager[OutputReader]:
        return open_folder(self.output_folder(outputs))

    def delete_outputs(self, outputs: str) -> None:
        with _system_errors(f"delete the outputs of {outputs}"):
            delete_output(self._outputs, outputs)
            if "/" in outputs:
                delete_output(self._outputs, outputs + WORKING_SUFFIX)
                delete_output(self._outputs, outputs + output_claim.SUFFIX)

    def secret_values(self) -> list[str]:
        return [*known_values(self.settings.secrets), *values_to_mask(os.environ, self.context)]

    def close(self) -> None:
        # The threads that wait for supervisors stay, in silence: without them each would end as a zombie.
        self._closed = True

    def _require_room(self, outputs: Path) -> None:
        has_run_out = (note := outputs / disk.RAN_OUT).exists()
        for folder, level in (outputs, disk.AMPLE if has_run_out else disk.FULL), (self._jobs, disk.FULL):
            if shortfall := disk.shortfall(str(folder), level):
                own = disk.used_by([str(outputs), f"{outputs}{WORKING_SUFFIX}"]) if folder == outputs else 0
                raise DiskFullError(describe_shortfall(str(folder), shortfall, own))
        if has_run_out:
            note.unlink(missing_ok=True)

    def _note_removed(self, name: str) -> None:
        """Until its name is noted, an ended job itself keeps it used. Its log may hold the room for that."""
        try:
            self._removed.note(name, self._jobs / name / "lock")
        except OSError:
            for segment in (self._jobs / name).glob("log*"):
                segment.unlink(missing_ok=True)
            self._removed.note(name)

    def _folder(self, name: str) -> JobFolder | None:
        return self._folders.get(name) or (JobFolder(self._jobs / name) if JOB_NAME.fullmatch(name) else None)

    def _start_supervisor(self, name: str, request: dict[str, Any], env: dict[str, str]) -> None:
        """The supervisor makes the job's folder itself, so there is never a job without one that started."""
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", os.path.abspath(supervisor.__file__), name],  # The name is for `ps`.
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd="/",
            env=env,
            start_new_session=True,
        )
        threading.Thread(target=self._wait_for, args=(process,), name=f"tunery-job-{name}", daemon=True).start()
        assert process.stdin is not None
        assert process.stdout is not None
        with process.stdout as answer:
            with contextlib.suppress(BrokenPipeError), process.stdin as stdin:
                stdin.write(marshal.dumps((os.fsencode(self._jobs / name), request)))
            last_line = b"its supervisor was killed"
            for last_line in answer:
                if last_line == supervisor.ACCEPTED:
                    return
        kind = DiskFullError if disk.complains(last_line) else WorkerError
        raise kind(f"cannot start the job {name}: {last_line.decode(errors='replace').strip()}")

    def _wait_for(self, process: subprocess.Popen[bytes]) -> None:
        process.wait()
        if not self._closed:
            self.context.notify()


def _directory(job: Job) -> Path:
    return Path(job.workdir or job.directory or "").absolute()


def _remove_if_stale(path: Path) -> None:
    with contextlib.suppress(OSError):
        if time.time() - path.stat().st_mtime > STALE_SECONDS:
            shutil.rmtree(path)


@contextlib.contextmanager
def _system_errors(action: str) -> Iterator[None]:
    """A full disk, or too many processes, may pass."""
    try:
        yield
    except OSError as error:
        kind = DiskFullError if error.errno in disk.NO_ROOM else WorkerError
        raise kind(f"cannot {action}: {error}") from error
