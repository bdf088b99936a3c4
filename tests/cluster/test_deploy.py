"""deploy/, the Dockerfile and the compose file, with their own commands and rights, in real Pods."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests import rig
from tests.cluster.images import AS_OPENSHIFT_ADMITS, as_postgres, as_tunery
from tests.installs import lend_dependencies
from tests.rig import ROOT, until


def documented(start):
    """The lines of the manual's shell block that begins so."""
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/operations/deployment.md").read_text(), re.DOTALL)
    return next(block for block in blocks if block.startswith(start)).replace("\\\n", "").splitlines()


@pytest.fixture
def installed(cluster, tmp_path):
    """Needs the namespaces `tunery` and `default` to itself."""
    (data := tmp_path / "data").mkdir()
    data.chmod(0o777)
    claim = {"namespace": "tunery", "name": "data-tunery-database-0"}
    spec = {"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": str(data)}}
    assert "NotFound" in cluster.kubectl("get", "namespace", "tunery", code=None), "tunery is installed here already"
    try:
        cluster.kubectl("apply", "-k", ROOT / "deploy")
        # They pass the namespace's Pod Security Standard, which the stand-ins' hostPath volumes do not.
        until(lambda: cluster.kubectl("-n", "tunery", "get", "pods", "-o", "name").count("pod/") == 3)
        cluster.kubectl("label", "namespace", "tunery", "pod-security.kubernetes.io/enforce-")
        for each in json.loads(cluster.kubectl("-n", "tunery", "get", "deployments,statefulsets", "-o", "json"))[
            "items"
        ]:
            pod, name = each["spec"]["template"]["spec"], each["metadata"]["name"]
            if "database" in name:
                as_postgres(pod, cluster.image, tmp_path)
            else:
                as_tunery(pod, cluster.image)["securityContext"] |= AS_OPENSHIFT_ADMITS["pod_spec"]["securityContext"]
            if "controller" in name:
                pod["containers"][0]["args"] += ["--namespace", "default"]  # Other tests have StudyJobs too.
            del each["metadata"]["resourceVersion"]
            cluster.kubectl("replace", "-f", "-", text=json.dumps(each))
        # The test cluster has no kube-proxy and no provisioner.
        service = json.loads(cluster.kubectl("-n", "tunery", "get", "service", "tunery-manager", "-o", "json"))
        service["spec"] |= {"clusterIP": "None", "clusterIPs": ["None"]}
        cluster.kubectl("replace", "--force", "-f", "-", text=json.dumps(service))
        cluster.kubectl("-n", "tunery", "delete", "pods", "--all", "--now", "--wait=false")
        volume = {"metadata": {"name": "tunery-test-database"}, "spec": spec | {"claimRef": claim}}
        cluster.call("POST", "/api/v1/persistentvolumes", volume)
        _, make_secret = documented("kubectl apply -k")
        words = subprocess.check_output(["sh", "-c", f"printf '%s\\n' {make_secret}"], text=True).splitlines()
        cluster.kubectl(*words[1:])
        yield
    finally:
        print(cluster.kubectl("-n", "tunery", "get", "pods,events", code=None))
        print(cluster.kubectl("-n", "tunery", "logs", "-l", "app.kubernetes.io/name", "--prefix", code=None))
        cluster.kubectl("-n", "default", "delete", "studyjob", "bowl", code=None)
        made = cluster.kubectl("kustomize", ROOT / "deploy").split("\n---\n")
        rest = "\n---\n".join(each for each in made if "CustomResourceDefinition" not in each)
        cluster.kubectl("delete", "--wait=false", "-f", "-", text=rest, code=None)
        cluster.kubectl("delete", "--wait=false", "persistentvolume", "tunery-test-database", code=None)


@pytest.mark.timeout(400)
def test_the_installed_controller_runs_the_example(cluster, installed):
    cluster.kubectl("-n", "default", "apply", "-f", ROOT / "examples/studyjob.yaml")
    cluster.kubectl("-n", "default", "wait", "--for=condition=Succeeded", "studyjob/bowl", "--timeout=300s")
    status = json.loads(cluster.kubectl("-n", "default", "get", "studyjob", "bowl", "-o", "json"))["status"]
    best = status["bestTrial"]
    loss = (best["parameters"]["a"] - 1) ** 2 + (best["parameters"]["b"] - 3) ** 2
    assert (best["metrics"]["loss"], status["trials"]["succeeded"]) == (pytest.approx(loss, rel=1e-4), 12)
    row = cluster.kubectl("-n", "default", "get", "studyjobs").splitlines()[1].split()
    assert row[:7] == ["bowl", "Succeeded", "12", "0", "12", "0", best["result"]]
    until(lambda: "No resources" in cluster.kubectl("-n", "default", "get", "jobs,pods"))
    for account, action in (
        ("controller", "create jobs -n default"),
        ("manager", "create jobs -n tunery"),
        ("manager", "get secrets -n default"),
    ):
        cluster.kubectl("auth", "can-i", *action.split(), f"--as=system:serviceaccount:tunery:tunery-{account}", code=1)


def compose_config(folder):
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(command[0]) or subprocess.run([*command, "version"], capture_output=True).returncode:
        rig.missing("no Docker Compose on PATH; it needs no engine")
    shutil.copy(ROOT / "docker-compose.yml", folder)
    return subprocess.run([*command, "config", "--format", "json"], cwd=folder, capture_output=True, text=True)


def test_the_compose_file_has_no_default_secret(tmp_path):
    done = compose_config(tmp_path)
    assert (done.returncode != 0, "in .env" in done.stderr) == (True, True)


def build(root):
    """Carries out the Dockerfile under `root`, with this machine's Python. Returns its last instructions by name."""
    last, env = {}, os.environ | {"PATH": f"{sys.base_prefix}/bin:{os.environ['PATH']}"}
    for line in (ROOT / "Dockerfile").read_text().splitlines():
        word, _, rest = line.partition(" ")
        last[word] = rest = re.sub(r"(?<![\w.])/(opt|var|source)\b", rf"{root}/\1", rest)
        if word == "WORKDIR":
            os.makedirs(rest, exist_ok=True)
        elif word == "RUN" and not rest.startswith(("apt-get", "useradd")):  # Those would change this machine.
            # A pip of its own would cost the environment more than all the rest does.
            rest = rest.replace("-m venv", "-m venv --without-pip")
            if installing := re.match(r"(\S+)/bin/pip install .*\[(.*)\]", rest):
                lend_dependencies(*installing.groups())
                rest = rest.replace(f"{installing[1]}/bin/pip", f"{sys.executable} -m pip --python {installing[1]}")
            subprocess.run(rest, shell=True, check=True, cwd=last["WORKDIR"], env=env, stdout=subprocess.DEVNULL)
        elif word == "COPY" and "--from" not in rest:
            *sources, target = rest.split()
            assert {f"!{each}" for each in sources} <= set((ROOT / ".dockerignore").read_text().split())
            subprocess.run(["cp", "-r", *(ROOT / each for each in sources), target], check=True, cwd=last["WORKDIR"])
    return last


@pytest.mark.timeout(600)
def test_the_readmes_team_manager_takes_a_study_from_another_network(own_cluster, tmp_path):
    if os.geteuid():
        rig.missing("the Dockerfile's commands need root")
    cluster, (make_secrets, *_) = (
        own_cluster,
        re.search(r"```sh\n(printf.*?)```", (ROOT / "README.md").read_text(), re.S)[1].splitlines(),
    )
    subprocess.run(make_secrets, shell=True, check=True, cwd=tmp_path)
    services, image = json.loads(compose_config(tmp_path).stdout)["services"], build(tmp_path)
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    assert int(image["USER"].split(":")[0]), "`runAsNonRoot` needs a number"
    # Not the image's own, since it must serve any.
    venv, user = tmp_path / "opt/tunery", AS_OPENSHIFT_ADMITS["pod_spec"]["securityContext"]["runAsUser"]

    def start(name, spec, variables, user, **metadata):
        spec["containers"][0]["env"] += [{"name": key, "value": value} for key, value in variables.items()]
        spec |= {"securityContext": {"runAsUser": user, "runAsNonRoot": True}, "restartPolicy": "Never"}
        cluster.create("pods", {"metadata": {"name": name, "labels": {"name": name}}, "spec": spec})
        cluster.create(
            "services", {"metadata": {"name": name}, "spec": {"clusterIP": "None", "selector": {"name": name}}}
        )

    def pod(name, volume, **container):
        probe = {
            "exec": {"command": services[name]["healthcheck"]["test"][1:]},
            "periodSeconds": 10,
            "timeoutSeconds": 20,
        }
        mounts = [{"name": "data", "mountPath": services[name]["volumes"][0]["target"]}]
        containers = [{"name": name, "readinessProbe": probe, "volumeMounts": mounts, **container}]
        return {"containers": containers, "volumes": [{"name": "data", **volume}]}

    database, manager = services["database"], services["manager"]
    start(
        "database",
        as_postgres(pod("database", {"emptyDir": {}}), cluster.image, tmp_path),
        database["environment"],
        999,
    )
    home = {"hostPath": {"path": image["WORKDIR"]}}
    spec = pod("manager", home, command=json.loads(image["ENTRYPOINT"]), args=manager["command"])
    variables = dict(each.replace(str(tmp_path), "").split("=") for each in shlex.split(image["ENV"])[1:])
    start("manager", as_tunery(spec, cluster.image, venv), variables | manager["environment"], user)
    cluster.kubectl("-n", cluster.namespace, "wait", "--for=condition=Ready", "pod/manager", "--timeout=120s")

    script = f"""
    cp -r {ROOT}/examples/digits /tmp/code; cd /tmp/code
    sed -i 's/max_trials: [0-9]*/max_trials: 1/; s/train.py,/& --epochs=1,/; s/name: auto/name: random/' study.yaml
    until tunery health --address manager:6789; do sleep 1; done; tunery run study.yaml --address manager:6789
    """
    spec = as_tunery({"containers": [{"name": "client", "command": ["sh", "-ec", script]}]}, cluster.image, venv)
    start("client", spec, {"TUNERY_TOKEN": manager["environment"]["TUNERY_TOKEN"]}, 1000)
    until(lambda: cluster.get("pods", "client")["status"]["phase"] != "Pending")
    assert "1 succeeded" in cluster.kubectl("-n", cluster.namespace, "logs", "--follow", "client")
    assert len(list(tmp_path.glob("var/lib/tunery/directories/*/*/train.py"))) == 1
