"""What the `slurm` kind adds to its base: one host, with a queue behind it and a disk that all nodes share."""

import os
from pathlib import Path
from typing import Any

from tunery_workers.interface import Job, PendingError, WorkerContext
from tunery_workers.local.environment import values_to_mask
from tunery_workers.shell.worker import ShellWorker
from tunery_workers.slurm import request
from tunery_workers.slurm.host import SlurmHost
from tunery_workers.slurm.settings import SlurmSettings
from tunery_workers.wrapping import wrapped


class SlurmWorker(ShellWorker[SlurmSettings, SlurmHost]):
    """Runs each job as a batch job."""

    settings_type = SlurmSettings
    takes_replicas = True

    def __init__(self, settings: SlurmSettings, context: WorkerContext) -> None:
        self._login_node = SlurmHost(settings, context)
        super().__init__(settings, context, [self._login_node])

    def check(self, job: Job) -> list[str]:
        request.options(job, self.settings)
        if job.image and not self.settings.container:
            return [*super().check(job), f"worker `{self.context.name}` ignores `image`, since it has no `container`"]
        return super().check(job)

    def render(self, job: Job) -> dict[str, Any]:
        image = {"image": name} if (name := self.image_of(job)) else {}
        command = list(wrapped(job).command)
        return {"sbatch": request.options(job, self.settings), **image, **super().render(job), "command": command}

    def verify(self, job: Job) -> None:
        super().verify(job)
        self._loop.call(self._login_node.verify(job))

    def submit(self, job: Job) -> None:
        if job.env.get("TUNERY_OUTPUT_DIR", "").startswith("~"):  # It was built before the home folder was known.
            self.output_dir_on("", job.outputs)
            raise PendingError(f"logging in to {self._login_node.name}")
        super().submit(job)

    def output_dir(self, outputs: str) -> str:
        return self._output_path(self._login_node.connection.home or "~", outputs)

    def output_location(self, outputs: str, machine: str = "") -> str:
        host = self.settings.host
        return f"{host.bracketed}:{self.output_dir(outputs)}" if host else self.output_dir(outputs)

    def machines_share_outputs(self) -> bool:
        return True

    def path_in_job(self, folder: Path) -> str | None:
        # The manager's home may be on the login node's own disk, for the sake of SQLite.
        return None if folder.is_relative_to(self.context.home) else super().path_in_job(folder)

    def image_of(self, job: Job) -> str:
        return request.image(job, self.settings)

    def secret_values(self) -> list[str]:
        inherited = [] if self.settings.host else values_to_mask(os.environ, self.context)
        return [*super().secret_values(), *inherited]

    def _folder_on_host(self, job: Job) -> str | None:
        # With no code to bring, parallel trials must still not share their relative paths.
        return super()._folder_on_host(job) if job.workdir or job.directory else self.output_dir(job.outputs)
