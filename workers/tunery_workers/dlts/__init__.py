"""The `dlts` kind: jobs on a DLTS cluster, through its dashboard's API."""

from tunery_workers.dlts.settings import DltsSettings
from tunery_workers.dlts.worker import DltsWorker

__all__ = ["DltsSettings", "DltsWorker"]
