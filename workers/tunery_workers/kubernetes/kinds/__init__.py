"""The kinds of object that tunery knows. Any other is followed by the conditions that its study gives."""

from tunery_workers.kubernetes.kinds.adaptdl import AdaptDLJob
from tunery_workers.kubernetes.kinds.batch import BarePod, BatchJob
from tunery_workers.kubernetes.kinds.kind import Kind
from tunery_workers.kubernetes.kinds.kubeflow import PyTorchJob, TFJob
from tunery_workers.kubernetes.kinds.trainjob import TrainJob

KNOWN: tuple[Kind, ...] = (BatchJob(), BarePod(), TFJob(), PyTorchJob(), TrainJob(), AdaptDLJob())
OTHER = Kind()


def kind_of(api_version: str, name: str) -> Kind:
    return next((kind for kind in KNOWN if (kind.api_version, kind.name) == (api_version, name)), OTHER)


__all__ = ["KNOWN", "OTHER", "AdaptDLJob", "BatchJob", "Kind", "PyTorchJob", "TFJob", "TrainJob", "kind_of"]
