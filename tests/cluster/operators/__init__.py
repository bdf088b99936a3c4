"""Stand-ins for the operators of TFJob, PyTorchJob and TrainJob, which make real Pods on a real cluster."""

import threading

from tests.cluster.operators.api import Api
from tests.cluster.operators.crds import install_crds
from tests.cluster.operators.pytorchjob import PyTorchJobs
from tests.cluster.operators.tfjob import TFJobs
from tests.cluster.operators.trainjob import TrainJobs, stock_runtime

__all__ = ["Operators", "install_crds", "stock_runtime"]


class Operators:
    """Runs every stand-in for one namespace, and raises at the end whatever one of them did not expect.

    A job that a real webhook would have refused gets no Pods, and a sentence in `violations`.
    """

    def __init__(self, kubeconfig, namespace):
        self.violations, self._errors = [], []
        self._api = Api(kubeconfig, namespace)
        self._controllers = [
            kind(self._api, self.violations, self._errors) for kind in (TFJobs, PyTorchJobs, TrainJobs)
        ]

    def __enter__(self):
        loops = [loop for controller in self._controllers for loop in controller.loops()]
        self._threads = [threading.Thread(target=loop, name="stand-in operator", daemon=True) for loop in loops]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._api.close()
        for controller in self._controllers:
            controller.wake()
        for thread in self._threads:
            thread.join(0.05)
        if self._errors:
            raise ExceptionGroup("a stand-in operator failed", self._errors)
