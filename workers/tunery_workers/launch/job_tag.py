"""Tells one worker's jobs from the others on a platform that knows them only by name."""

import hashlib

from tunery_workers.interface import WorkerContext


def job_tag(context: WorkerContext) -> str:
    """It ends their names. Running jobs have it, so it must not change."""
    return hashlib.sha256(f"{context.scope}/{context.name}".encode()).hexdigest()[:9]
