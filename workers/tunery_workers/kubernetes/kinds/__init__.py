"""The kinds of workload that tunery knows. Any other is tracked by the conditions that its study gives."""

from tunery_workers.kubernetes.kinds.adaptdl import AdaptDLJob
from tunery_workers.kubernetes.kinds.batch import BarePod, BatchJob
from tunery_workers.kubernetes.kinds.kind import WorkloadKind
from tunery_workers.kubernetes.kinds.kubeflow import PyTorchJob, TFJob
from tunery_workers.kubernetes.kinds.trainjob import TrainJob

KNOWN: tuple[WorkloadKind, ...] = (BatchJob(), BarePod(), TFJob(), PyTorchJob(), TrainJob(), AdaptDLJob())
OTHER = WorkloadKind()


def kind_of(api_version: str, name: str) -> WorkloadKind:
    return next((kind for kind in KNOWN if (kind.api_version, kind.name) == (api_version, name)), OTHER)


__all__ = [
    "KNOWN",
    "OTHER",
    "AdaptDLJob",
    "BarePod",
    "BatchJob",
    "PyTorchJob",
    "TFJob",
    "TrainJob",
    "WorkloadKind",
    "kind_of",
]
