"""What the manager asks of a platform. A worker knows no SQL and no study: only jobs."""

from tunery_workers.errors import PendingError, RefusedError, SettingsError, WorkerError
from tunery_workers.interface.capabilities import AgentHub, Board, CodeLimit, Machine
from tunery_workers.interface.jobs import (
    MAX_CHUNK,
    MAX_UNSTORED,
    MOUNT_ROOT,
    WORKING_SUFFIX,
    Job,
    JobState,
    JobStatus,
    LogChunk,
    Replicas,
    Resources,
    Template,
    WorkingFolder,
)
from tunery_workers.interface.settings import WorkerContext, WorkerSettings
from tunery_workers.interface.worker import SettingsT, Worker

__all__ = [
    "MAX_CHUNK",
    "MAX_UNSTORED",
    "MOUNT_ROOT",
    "WORKING_SUFFIX",
    "AgentHub",
    "Board",
    "CodeLimit",
    "Job",
    "JobState",
    "JobStatus",
    "LogChunk",
    "Machine",
    "PendingError",
    "RefusedError",
    "Replicas",
    "Resources",
    "SettingsError",
    "SettingsT",
    "Template",
    "Worker",
    "WorkerContext",
    "WorkerError",
    "WorkerSettings",
    "WorkingFolder",
]
