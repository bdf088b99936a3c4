"""Credentials that fail, expire and come back. The API server takes a caller with none for `system:anonymous`."""

import json
import os
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import tunery_controller
from tests import rig
from tests.cluster.access import first_trial, study
from tests.cluster.test_access import documented_rules
from tests.cluster.test_studyjob import RULES, studyjob_crd  # noqa: F401
from tunery_workers import WorkerError
from tunery_workers.kubernetes.client import exec_plugin
from tunery_workers.kubernetes.client.api import ApiError, KubernetesApi
from tunery_workers.kubernetes.client.credentials import ClusterCredentials
from tunery_workers.kubernetes.client.exec_stream import shell_in
from tunery_workers.kubernetes.objects.resources import PODS
from tunery_workers.kubernetes.settings import KubernetesSettings

VERSION = "client.authentication.k8s.io/v1"


class Plugin:
    """An exec plug-in beside its kubeconfig, which fails until someone logs in."""

    def __init__(self, cluster, folder):
        self.folder = folder
        self.write('echo "$WHO" >> runs; echo "refresh token hunter2 has expired" >&2; cat answer')
        settings = {"apiVersion": VERSION, "command": "./plugin", "env": [{"name": "WHO", "value": "me"}]}
        self.kubeconfig = cluster.write_kubeconfig(folder / "kubeconfig", exec=settings)

    def write(self, script):
        (self.folder / "plugin").write_text(f'#!/bin/sh\ncd "$(dirname "$0")"; {script}\n')
        (self.folder / "plugin").chmod(0o755)

    def log_in(self, seconds=3600, **status):
        status["expirationTimestamp"] = (datetime.now(UTC) + timedelta(seconds=seconds)).strftime("%FT%TZ")
        (self.folder / "new").write_text(
            json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": status})
        )
        (self.folder / "new").replace(self.folder / "answer")

    def log_out(self):
        (self.folder / "answer").unlink()

    @property
    def runs(self):
        return (self.folder / "runs").read_text().count("me")


@pytest.fixture
def plugin(cluster, tmp_path):
    return Plugin(cluster, tmp_path)


@pytest.fixture(scope="module")
def token(cluster):
    return cluster.token(cluster.account(documented_rules("kubernetes.md")))


def api_of(kubeconfig):
    return KubernetesApi(ClusterCredentials(KubernetesSettings(kubeconfig=kubeconfig)))


def problem_of(api, cluster):
    try:
        api.list(PODS, cluster.namespace, "a=b")
    except ApiError:
        raise
    except WorkerError as error:
        return str(error)
    return ""


def test_a_study_waits_out_a_failing_plugin_and_loses_no_run_or_line(client_of, cluster, plugin, token, caplog):
    client = client_of(kubeconfig=plugin.kubeconfig)
    script = "echo ready; until [ -e /tmp/gate ]; do sleep 0.1; done; echo loss=1"
    running = client.create_study(study(script))
    first_trial(running, lambda trial: "log in again" in trial.message)
    plugin.log_in(1, token=token)
    trial = first_trial(running)
    (pod,) = rig.until(lambda: cluster.pods_of(trial))

    plugin.log_out()
    runs = plugin.runs
    cluster.kubectl("-n", cluster.namespace, "exec", pod, "--", "touch", "/tmp/gate")
    rig.until(lambda: plugin.runs > runs or trial.refresh().state.ended)
    plugin.log_in(token=token)
    assert (trial.wait().state, trial.run_number, trial.logs()) == ("succeeded", 1, "ready\nloss=1\n")
    assert "hunter2" not in caplog.text


def test_a_plugin_runs_once_for_many_calls_whether_it_works_or_not(cluster, plugin, token):
    plugin.log_in(200, token=token)
    api = api_of(plugin.kubeconfig)
    assert ({problem_of(api, cluster) for _ in range(20)}, plugin.runs) == ({""}, 1)
    plugin.log_in(token="revoked")
    api = api_of(plugin.kubeconfig)
    assert all("log in again" in problem_of(api, cluster) for _ in range(20))
    assert plugin.runs < 10


@pytest.mark.parametrize(
    ("script", "words"),
    [("exec sleep 600", "did not answer"), ("echo hunter2", "printed no credentials"), (None, "cannot be run")],
)
def test_a_broken_plugin_is_named_and_not_quoted(cluster, plugin, monkeypatch, script, words):
    monkeypatch.setattr(exec_plugin, "TIMEOUT", 1 if "sleep" in str(script) else rig.PATIENCE)
    plugin.write(script) if script else (plugin.folder / "plugin").unlink()
    problem = problem_of(api_of(plugin.kubeconfig), cluster)
    assert ("`plugin`" in problem, words in problem, "hunter2" in problem) == (True, True, False), problem


def test_a_plugin_may_give_a_certificate_whose_temporary_file_is_cleaned_away(cluster, plugin):
    own = cluster.configuration
    if not own.cert_file:
        rig.missing("the test cluster's admin has no client certificate")
    # The library keeps one file for each content, and the tests' own client needs its files.
    certificate, key = (Path(each).read_text() + "\n" for each in (own.cert_file, own.key_file))
    plugin.log_in(clientCertificateData=certificate, clientKeyData=key)
    api = api_of(plugin.kubeconfig)
    assert problem_of(api, cluster) == ""
    os.remove(api.session.call(lambda login: login.configuration.key_file))
    api.close()
    rig.until(lambda: problem_of(api, cluster) == "")


def test_a_kubeconfig_that_was_logged_out_is_read_again_but_not_for_another_server(cluster, tmp_path, token):
    api = api_of(cluster.write_kubeconfig(tmp_path / "kubeconfig"))
    assert "log in again" in problem_of(api, cluster)
    cluster.write_kubeconfig(tmp_path / "kubeconfig", "http://127.0.0.1:1", token=token)
    rig.until(lambda: "now names another server" in problem_of(api, cluster))
    cluster.write_kubeconfig(tmp_path / "kubeconfig", token=token)
    rig.until(lambda: problem_of(api, cluster) == "")


@pytest.mark.parametrize("stale", [{}, {"token": "revoked"}], ids=["anonymous", "revoked"])
def test_an_exec_stream_logs_in_again(cluster, tmp_path, token, stale):
    api = api_of(cluster.write_kubeconfig(tmp_path / "kubeconfig", **stale))
    api.session.call(lambda _: None)
    cluster.write_kubeconfig(tmp_path / "kubeconfig", token=token)
    # Only a caller who is let in learns that there is no such Pod.
    with pytest.raises(WorkerError, match="answered 404"), shell_in(api, cluster.namespace, "absent", "main"):
        pass


@pytest.mark.usefixtures("studyjob_crd")
def test_the_controller_waits_for_a_login(client_of, own_cluster, tmp_path, caplog, monkeypatch):
    plugin, stopping, client = Plugin(own_cluster, tmp_path), threading.Event(), client_of()
    spec = {key: value for key, value in rig.spec().items() if key != "name"}
    body = {"apiVersion": "tunery.dev/v1", "kind": "StudyJob", "metadata": {"name": "late"}, "spec": spec}
    own_cluster.create("studyjobs", body)
    options = (client.address, plugin.kubeconfig, None, [own_cluster.namespace], "kubernetes", stopping)
    (controller := threading.Thread(target=tunery_controller.run, args=options)).start()
    try:
        rig.until(lambda: "log in again" in caplog.text)
        plugin.log_in(token=own_cluster.token(own_cluster.account(RULES["tunery-controller"])))
        rig.until(lambda: own_cluster.get("studyjobs", "late").get("status", {}).get("study"))
    finally:
        stopping.set()
        controller.join()
