"""What OpenShift's security context constraints ask for. Its admission plug-in itself is not run."""

import pytest
from ruamel.yaml import YAML

from tests import rig
from tests.cluster.access import folder_of, study
from tests.cluster.images import AS_OPENSHIFT_ADMITS
from tunery_workers.kubernetes.manifests.pod_spec import pod_templates

OBJECTS = [
    each
    for name in ("manager", "controller", "database", "rbac")
    for each in YAML(typ="safe").load_all(rig.ROOT / f"deploy/{name}.yaml")
]


def constraints_of(account):
    """Every account has `restricted-v2`, and may be given others."""
    bindings = [each for each in OBJECTS if account in [subject["name"] for subject in each.get("subjects", [])]]
    roles = [(each["roleRef"]["kind"], each["roleRef"]["name"]) for each in bindings]
    rules = [rule for each in OBJECTS if (each["kind"], each["metadata"]["name"]) in roles for rule in each["rules"]]
    return {name for rule in rules if rule["verbs"] == ["use"] for name in rule["resourceNames"]}


@pytest.mark.parametrize(
    "pod", [each["spec"] for each in pod_templates(OBJECTS)], ids=lambda pod: pod["containers"][0]["name"]
)
def test_each_pod_of_the_installation_would_be_admitted(pod):
    contexts = [pod["securityContext"], *(each["securityContext"] for each in pod["containers"])]
    fixes_ids = any(context.keys() & {"runAsUser", "fsGroup"} for context in contexts)
    assert constraints_of(pod.get("serviceAccountName")) == ({"nonroot-v2"} if fixes_ids else set())
    assert {key for each in pod.get("volumes", []) for key in each} <= {"name", "configMap", "emptyDir"}


def test_a_trial_and_the_pods_that_fetch_and_remove_its_outputs_run_as_any_user(client_of, cluster, tmp_path):
    (root := tmp_path / "volume").mkdir()
    root.chmod(0o2770)  # As `fsGroup` leaves it.
    rig.write_files(tmp_path / "code", {"lib/train.sh": "mkdir saved; id -u > saved/user; echo loss=1"})
    storage = {"claim": cluster.add_claim(root)}
    client = client_of(storage=storage, **AS_OPENSHIFT_ADMITS)
    done = client.create_study(study("sh lib/train.sh", run={"directory": str(tmp_path / "code")})).wait()
    (trial := done.best_trial()).fetch(tmp_path / "fetched")
    assert (tmp_path / "fetched/saved/user").read_text() == "1000680000\n"
    folder = folder_of(trial, (None, root))
    done.delete()
    rig.until(lambda: not folder.parent.exists())
