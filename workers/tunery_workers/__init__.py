"""The places where trials run: the interface that a worker implements, and one module or package a platform."""

from tunery_workers.interface import (
    Board,
    Job,
    JobState,
    JobStatus,
    LogChunk,
    Machine,
    PendingError,
    RefusedError,
    Replicas,
    Resources,
    SettingsError,
    Template,
    Worker,
    WorkerContext,
    WorkerError,
    WorkerSettings,
)

__all__ = [
    "Board",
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
    "Template",
    "Worker",
    "WorkerContext",
    "WorkerError",
    "WorkerSettings",
]
