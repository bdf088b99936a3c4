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
                crd = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
                api.create("customresourcedefinitions", without_descriptions(crd))
        deadline = time.monotonic() + 60
        while waiting := [name for name in waiting if not established(api, name)]:
            if time.monotonic() > deadline:
                raise TimeoutError(f"these CRDs were never established: {', '.join(waiting)}")
            time.sleep(0.3)
    finally:
        api.close()


def without_descriptions(tree):
    """They are most of a CRD, which the API server decodes many times over, and play no part in validation."""
    if isinstance(tree, list):
        return list(map(without_descriptions, tree))
    if not isinstance(tree, dict):
        return tree
    kept = {key: value for key, value in tree.items() if not (key == "description" and isinstance(value, str))}
    return {key: without_descriptions(value) for key, value in kept.items()}


def established(api, name):
    conditions = (api.get("customresourcedefinitions", name) or {}).get("status", {}).get("conditions") or []
    return any(each["type"] == "Established" and each["status"] == "True" for each in conditions)
