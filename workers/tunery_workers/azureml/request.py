"""The command job that a `Job` becomes. Pure."""

import dataclasses
import hashlib
import math
import shlex
from typing import Any

from tunery_workers import portable
from tunery_workers.azureml.settings import SERVERLESS, AzureMlSettings
from tunery_workers.interface import Job, RefusedError, WorkerContext

ARCHIVE = ".tunery-code.tar.gz"
TIMEOUT_MARGIN = 1800
"""Azure's own limit is for when no manager is alive, and its clock also counts the image's pull."""


def owner_tag(context: WorkerContext) -> str:
    """A list is filtered by a tag's key alone, perhaps without regard to case."""
    return f"tunery-{context.scope}-{hashlib.sha256(context.name.encode()).hexdigest()[:8]}"


def output_dir(settings: AzureMlSettings, outputs: str) -> str:
    return f"{settings.output_root}/{outputs}"


def output_uri(settings: AzureMlSettings, outputs: str) -> str:
    return f"azureml://datastores/{settings.datastore}/paths/{settings.datastore_path}/{outputs}/"


def render(job: Job, settings: AzureMlSettings, context: WorkerContext) -> dict[str, Any]:
    """In the form of Azure's job YAML."""
    image, study = job.image or settings.image, job.outputs.partition("/")[0]
    if not (image or settings.environment):
        raise RefusedError("the job needs an `image`; give one, or set the worker's `image` or `environment`", "image")
    code = None if job.workdir else job.directory
    steps = [f"tar -xmzof {ARCHIVE} && rm -f {ARCHIVE}"] if code else []
    if settings.datastore:
        # Azure chooses the mount point when the job starts, but the path is in the job's arguments before then.
        root, link = shlex.quote(settings.output_root), shlex.quote(output_dir(settings, study))
        steps.append(f'mkdir -p {root} && ln -sfn "${{{{outputs.study}}}}" {link}')
    job = dataclasses.replace(job, env={**settings.env, **job.env})
    steps.append(portable.command(job, output_dir(settings, job.outputs), workdir=job.workdir))
    mount = {"type": "uri_folder", "mode": "rw_mount", "path": output_uri(settings, study)}
    request = {
        "name": job.name,
        "display_name": job.name,
        "experiment_name": settings.experiment,
        "tags": {owner_tag(context): context.name},
        "compute": None if settings.compute == SERVERLESS else settings.compute,
        "resources": settings.instance_type and {"instance_type": settings.instance_type},
        "environment": {"image": image} if image else settings.environment,
        "code": code and str(code),
        "command": " && ".join(steps),
        "environment_variables": {portable.PRIVATE: "***"} if job.secrets or job.private_env else None,
        "outputs": settings.datastore and {"study": mount},
        "limits": job.timeout and {"timeout": math.ceil(job.timeout) + TIMEOUT_MARGIN},
    }
    return {key: value for key, value in request.items() if value}
