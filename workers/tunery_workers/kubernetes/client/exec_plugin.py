"""Runs a kubeconfig's exec plug-in, such as `aws eks get-token`.

The client library would do so with no time limit, and carry on with no credentials if the plug-in failed.
"""

import base64
import json
import math
import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from tunery_workers.interface import WorkerError
from tunery_workers.kubernetes.objects.fields import Json, seconds

TIMEOUT = 30
"""Seconds. One that takes longer is waiting for a person, in a browser."""
_EXTENSION = "client.authentication.k8s.io/exec"


@dataclass(frozen=True)
class ExecCredential:
    user: Json = field(repr=False)
    """As a kubeconfig's `user` would hold it."""
    expiry: float


def run(plugin: Json, folder: Path, cluster: Json) -> ExecCredential:
    """`plugin` and `cluster` are those parts of the kubeconfig in `folder`. No error quotes the plug-in's output."""
    command = str(folder / plugin["command"]) if os.sep in plugin["command"] else plugin["command"]
    spec = {"interactive": False} | ({"cluster": _cluster_info(cluster)} if plugin.get("provideClusterInfo") else {})
    request = {"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec}
    variables = {each["name"]: str(each["value"]) for each in plugin.get("env") or ()}
    advice = "log in again (`kubectl version` shows what it needs)"
    try:
        done = subprocess.run(
            [command, *map(str, plugin.get("args") or ())],
            cwd=folder,
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=TIMEOUT,
            check=True,
        )
        return _parse(done.stdout)
    except subprocess.TimeoutExpired:
        problem = f"did not answer in {TIMEOUT} seconds"
    except subprocess.CalledProcessError as error:
        problem = f"ended with exit code {error.returncode}"
    except OSError as error:
        problem, advice = f"cannot be run: {error.strerror}", "install it where the manager finds it"
    except (ValueError, LookupError, TypeError, AttributeError):
        problem = "printed no credentials"
    raise WorkerError(f"the kubeconfig's plug-in `{Path(command).name}` {problem}; {advice}")


def _cluster_info(cluster: Json) -> Json:
    own = [each["extension"] for each in cluster.get("extensions") or () if each["name"] == _EXTENSION]
    return {key: value for key, value in cluster.items() if key != "extensions"} | ({"config": own[0]} if own else {})


def _parse(output: bytes) -> ExecCredential:
    status = json.loads(output)["status"]
    user = {"token": status["token"].strip()} if status.get("token") else {}
    if status.get("clientCertificateData") or not user:
        for key, given in ("client-certificate-data", "clientCertificateData"), ("client-key-data", "clientKeyData"):
            user[key] = base64.b64encode(status[given].encode()).decode()
    return ExecCredential(user, seconds(status.get("expirationTimestamp")) or math.inf)
