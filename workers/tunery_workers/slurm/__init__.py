"""The `slurm` kind: each job is a batch job, submitted on this host or on a login node."""

from tunery_workers.slurm.settings import SlurmSettings
from tunery_workers.slurm.worker import SlurmWorker

__all__ = ["SlurmSettings", "SlurmWorker"]
