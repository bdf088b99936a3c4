"""Runs trials as command jobs in an Azure Machine Learning workspace."""

from importlib.util import find_spec

from tunery_workers.azureml.settings import AzureMlSettings
from tunery_workers.azureml.worker import AzureMlWorker

__all__ = ["AzureMlSettings", "AzureMlWorker"]

# The SDK takes seconds to import, so that waits for the first call; a missing extra is still reported now.
for _package in ("azure.ai.ml", "azure.identity"):
    if find_spec(_package) is None:
        raise ModuleNotFoundError(f"No module named {_package!r}", name=_package)
