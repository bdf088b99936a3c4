"""Which GPUs a machine can hand out, and how a job is given its share."""

from tunery_workers.gpus.discovery import VARIABLES, WAIT_SECONDS, GpuDiscovery, gpus_problem
from tunery_workers.gpus.setting import Gpus

__all__ = ["VARIABLES", "WAIT_SECONDS", "GpuDiscovery", "Gpus", "gpus_problem"]
