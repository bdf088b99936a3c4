"""The `local` kind: jobs are processes on the manager's own machine."""

from tunery_workers.local.worker import LocalSettings, LocalWorker

__all__ = ["LocalSettings", "LocalWorker"]
