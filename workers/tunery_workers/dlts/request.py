"""A job as DLTS takes it. Pure."""

import math
import re
from typing import Any

from tunery_workers import portable
from tunery_workers.dlts.settings import DltsSettings
from tunery_workers.interface import Job, RefusedError


def request(job: Job, job_id: str, settings: DltsSettings, command: str, private: str) -> dict[str, Any]:
    if not job.image:
        raise RefusedError("a DLTS job needs an image; name one here, or in the worker's settings", "image")
    # DLTS pastes the image and `envs` into its pod's YAML as they are.
    if not re.fullmatch(r"\w([\w./:@-]*\w)?", job.image, re.ASCII):
        raise RefusedError(f"{job.image!r} is not the name of an image", "image")
    cpu = job.resources.cpu and f"{math.ceil(job.resources.cpu * 1000)}m"
    memory = job.resources.memory and f"{math.ceil(job.resources.memory / (1 << 20))}Mi"
    optional = {
        "gpuType": settings.gpu_type,
        "sku": settings.sku,
        "jobPriority": settings.priority,
        "cpurequest": cpu,
        "cpulimit": cpu,
        "memoryrequest": memory,
        "memorylimit": memory,
        "envs": private and [{"name": portable.PRIVATE, "value": private}],
    }
    return {
        "team": settings.team,
        "vcName": settings.team,
        "jobId": job_id,
        "jobName": job.name,
        "jobType": "training",
        "jobtrainingtype": "RegularJob",
        "image": job.image,
        "cmd": command,
        "resourcegpu": job.resources.gpu,
        "preemptionAllowed": str(settings.preemptible),
        "containerUserId": 0,
    } | {key: value for key, value in optional.items() if value}
