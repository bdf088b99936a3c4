import time
from pathlib import Path

import yaml

from tests.cluster.operators.api import Api

FILES = {
    "adaptdljobs.adaptdl.petuum.com": "adaptdl/adaptdl-crd.yaml",
    "clustertrainingruntimes.trainer.kubeflow.org": "kubeflow/trainer.kubeflow.org_clustertrainingruntimes.yaml",
    "pytorchjobs.kubeflow.org": "kubeflow/kubeflow.org_pytorchjobs.yaml",
    "tfjobs.kubeflow.org": "kubeflow/kubeflow.org_tfjobs.yaml",
    "trainingruntimes.trainer.kubeflow.org": "kubeflow/trainer.kubeflow.org_trainingruntimes.yaml",
    "trainjobs.trainer.kubeflow.org": "kubeflow/trainer.kubeflow.org_trainjobs.yaml",
}


def install_crds(kubeconfig, data_folder):
    """Creates the CRDs that are missing, and waits for all. Several processes may call this at once."""
    api = Api(kubeconfig)
    try:
        waiting = [name for name in FILES if not established(api, name)]
        for name in waiting:
            if not api.get("customresourcedefinitions", name):
                text = Path(data_folder, FILES[name]).read_bytes()
                api.create("customresourcedefinitions", yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
        deadline = time.monotonic() + 60
        while waiting := [name for name in waiting if not established(api, name)]:
            if time.monotonic() > deadline:
                raise TimeoutError(f"these CRDs were never established: {', '.join(waiting)}")
            time.sleep(0.1)
    finally:
        api.close()


def established(api, name):
    conditions = (api.get("customresourcedefinitions", name) or {}).get("status", {}).get("conditions") or []
    return any(each["type"] == "Established" and each["status"] == "True" for each in conditions)
