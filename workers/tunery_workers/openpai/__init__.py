"""The `openpai` kind: jobs on an OpenPAI cluster, through its REST API v2."""

from tunery_workers.openpai.settings import OpenPaiSettings
from tunery_workers.openpai.worker import OpenPaiWorker

__all__ = ["OpenPaiSettings", "OpenPaiWorker"]
