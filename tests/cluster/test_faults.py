"""Whole studies, while Pods, managers and the API server come and go."""

import json
import threading
from contextlib import closing

import grpc
import psutil
import pytest

import tunery
from tests.cluster.access import first_trial, folder_of, gated, job_template, maker, study
from tests.rig import TUNERY, Raw, cli, until, write_study
from tunery_workers import JobState, SettingsError
from tunery_workers.kubernetes.client import api

pytestmark = pytest.mark.usefixtures("migrated_home")

SLOW_TO_STOP = "trap 'echo saved; exit 0' TERM; echo run >> $TUNERY_OUTPUT_DIR/runs; cat $TUNERY_OUTPUT_DIR/runs"


@pytest.mark.parametrize(
    ("harm", "words"), [("delete", "its Pod was deleted"), ("evict", "its Pod was evicted"), ("job", "was deleted")]
)
def test_a_pod_that_is_taken_away_retries_the_run_with_its_checkpoint(client_of, cluster, volume, home, harm, words):
    client = client_of(storage={"claim": volume[0]})
    running = client.create_study(study(gated(f"echo loss=5; {SLOW_TO_STOP}")))
    trial = first_trial(running)
    (pod,) = cluster.pods_of(trial)
    if harm == "evict":
        cluster.evict(pod)
    else:
        cluster.delete(*(("pods", pod) if harm == "delete" else ("jobs", pod[:-6])))
    until(lambda: trial.logs().count("ready") == 2)
    (folder_of(trial, volume) / "gate").touch()
    assert (trial.wait().state, trial.run_number, trial.metrics) == ("succeeded", 2, {"loss": 1})
    assert "loss=5\nrun\nrun\nready\n" in trial.logs().partition("saved\n")[2]
    with grpc.insecure_channel(client.address) as channel:
        assert words in Raw(channel, (home / "token").read_text().strip()).GetTrial(study="s", trial=1).runs[0].message


def test_exit_code_1_fails_the_trial_with_its_last_error_line(client_of):
    script = "echo loss=3; echo 'ValueError: the batch is too large' >&2; exit 1"
    trial = client_of().create_study(study(script)).wait().get_trial(1)
    assert (trial.state, trial.run_number) == ("failed", 1)
    assert trial.message == "exit code 1: ValueError: the batch is too large"


def test_a_timeout_fails_the_trial(client_of):
    trial = client_of().create_study(study("echo ready; sleep 600", run={"timeout": "1s"})).wait().get_trial(1)
    assert (trial.state, trial.message, trial.logs()) == ("failed", "timed out after 1s", "ready\n")


def test_an_api_server_that_is_away_changes_no_state_and_no_line(proxy, client_of, volume):
    counting = 'i=0; until [ -e "$TUNERY_OUTPUT_DIR/gate" ]; do i=$((i+1)); echo "step=$i loss=1"; sleep 0.01; done'
    client = client_of(kubeconfig=proxy.kubeconfig, storage={"claim": volume[0]}, start_timeout=5, poll_interval=0.02)
    running = client.create_study(study(f"{counting}; echo lines=$i"))
    trial = first_trial(running, lambda trial: trial.step)
    for _ in range(3):
        proxy.cut()
        step = trial.refresh().step
        until(lambda step=step: trial.refresh().step > step + 20)
    proxy.away = True
    proxy.cut()
    assert "cannot reach http://127.0.0.1" in until(lambda: client.list_workers()[0].error)
    (folder_of(trial, volume) / "gate").touch()
    tries = len(proxy.calls)
    until(lambda: len(proxy.calls) > tries + 8)
    assert (trial.refresh().state, trial.run_number) == ("running", 1)
    proxy.away = False
    assert (trial.wait().state, trial.run_number) == ("succeeded", 1)
    lines = int(trial.metrics["lines"])
    assert trial.logs().splitlines() == [f"step={step} loss=1" for step in range(1, lines + 1)] + [f"lines={lines}"]


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_api_server_is_asked_again(proxy, bench_of, status):
    refused = set()

    def refuse_once(method, path):
        is_first = (method, path) not in refused
        refused.add((method, path))
        return status if is_first else None

    proxy.intercept = refuse_once
    ended, log = bench_of(kubeconfig=proxy.kubeconfig).run("echo through")
    assert (ended.state, log) == (JobState.SUCCEEDED, b"through\n")


@pytest.mark.parametrize("moment", ["POST configmaps", "POST jobs", "PATCH configmaps"])
def test_kill_9_while_submitting_and_while_running_makes_no_job_twice(
    spawn, home, cluster, proxy, volume, tmp_path, moment
):
    worker = {"kind": "kubernetes", **cluster.settings(kubeconfig=proxy.kubeconfig, storage={"claim": volume[0]})}
    (home / "config.yaml").write_text(json.dumps({"workers": {"cluster": worker}}))
    script = gated("echo start >> $TUNERY_OUTPUT_DIR/starts")
    file = write_study(tmp_path / "code", study(script, 3, {"parallel": 3}))
    reached, killed = threading.Event(), threading.Event()

    def hold(method, path):
        verb, plural = moment.split()
        if method == verb and f"/{plural}" in path and "dryRun" not in path and not reached.is_set():
            reached.set()
            killed.wait(60)
            return 400
        return None

    def kill_when(condition):
        running = spawn(TUNERY, "run", file)
        until(condition)
        for process in (*psutil.Process(running.pid).children(), running):
            process.kill()
        running.communicate()

    proxy.intercept = hold
    kill_when(reached.is_set)
    killed.set()
    with tunery.connect() as client:
        watched = client.get_study("s")
        kill_when(lambda: watched.status().counts["running"] == 3)
        folders = [folder_of(each, volume) for each in watched.list_trials()]
        for folder in folders:
            (folder / "gate").touch()
        cli("run", file)
        trials = watched.list_trials()
        assert [(each.state, each.run_number) for each in trials] == [("succeeded", 1)] * 3
        assert trials[0].logs() == "ready\nloss=1\n"
    assert [(folder / "starts").read_text() for folder in folders] == ["start\n"] * 3


def test_status_costs_no_call_however_many_jobs_are_alive(proxy, bench_of, monkeypatch):
    monkeypatch.setattr(api, "PAGE", 30)
    bench = bench_of(kubeconfig=proxy.kubeconfig)
    # Both wait in the queue, but only the first has a Pod, which costs the cluster far more.
    with_pod, suspended = job_template({"schedulingGates": [{"name": "example.com/queue"}]}), job_template(suspend=True)
    running = bench.start()
    for template in [with_pod] * 5 + [suspended] * 44:
        bench.worker.submit(bench.job(template=template))
    bench.until(
        lambda: [each.message for each in bench.worker.poll().values()].count("waiting in the queue") == 49, "Pods"
    )
    for restart in (False, True):
        before = len(proxy.calls)
        if restart:
            bench.restart()
        for _ in range(20):
            assert len(bench.worker.poll()) == 50
        # A watch may be renewed meanwhile. Lists come in pages.
        lists = [path for _, path in proxy.calls[before:] if "watch=true" not in path and "continue=" not in path]
        assert len(lists) == (4 if restart else 0)
        assert any("/jobs?" in path and "continue=" in path for _, path in proxy.calls[before:]) == restart
        assert sum("continue=" not in path for _, path in proxy.calls[before:]) <= 12
    assert bench.status(running).state is JobState.RUNNING


def test_a_worker_that_is_pointed_elsewhere_does_not_give_its_jobs_up(bench_of, cluster):
    bench = bench_of()
    job = bench.start()
    with closing(maker("kubernetes", cluster.settings(namespace="default"))(bench.context)) as moved:
        with pytest.raises(SettingsError, match=f"its jobs are in the namespace {cluster.namespace}"):
            moved.poll()
        bench.worker.cancel(job.name)
        bench.wait(job)
        bench.worker.clean_up(job.name)
        assert moved.poll() == {}
