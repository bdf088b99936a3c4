"""Runs jobs on Kubernetes: as a Job, as any object from a template, or through an operator."""

from tunery_workers.kubernetes.worker import (
    AdaptDLWorker,
    KubernetesWorker,
    PyTorchJobWorker,
    TFJobWorker,
    TrainJobWorker,
)

__all__ = ["AdaptDLWorker", "KubernetesWorker", "PyTorchJobWorker", "TFJobWorker", "TrainJobWorker"]
