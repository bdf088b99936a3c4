"""What a job that does not start says, as the real cluster causes it."""

import os
import socket

import pytest

from tests import rig
from tests.cluster.access import job_template, study
from tunery_workers import JobState, Resources, WorkerError


def says(bench, job, text):
    return bench.until(lambda: status if text in (status := bench.status(job)).message else None, text)


def submitted(bench, script="true", **fields):
    bench.worker.submit(job := bench.job(script, **fields))
    return job


def add_quota(cluster, **hard):
    cluster.create("resourcequotas", {"metadata": {"name": "team"}, "spec": {"hard": hard}})
    rig.until(lambda: cluster.get("resourcequotas", "team")["status"].get("used"))


@pytest.mark.parametrize(
    ("settings", "fields", "words"),
    [
        ({}, {"image": "localhost/missing:1"}, "cannot pull the image localhost/missing:1: "),
        ({}, {"resources": Resources(cpu=10_000)}, "unschedulable: 0/1 nodes are available: 1 Insufficient cpu"),
        ({}, {"resources": Resources(gpu=1)}, "Insufficient nvidia.com/gpu"),
        ({"node_selector": {"pool": "none"}}, {}, "didn't match Pod's node affinity/selector"),
        ({"secrets": {"KEY": {"secret": "absent"}}}, {"secrets": ("KEY",)}, 'secret "absent" not found'),
        ({"volumes": [{"mount_path": "/s", "secret": {"secretName": "absent"}}]}, {}, 'secret "absent" not found'),
        ({"storage": {"claim": "absent"}}, {}, 'persistentvolumeclaim "absent" not found'),
        ({"service_account": "absent"}, {}, 'serviceaccount "absent" not found'),
    ],
)
def test_what_can_never_start_says_why_and_then_ends(bench_of, settings, fields, words):
    bench = bench_of(start_timeout=1, **settings)
    job = submitted(bench, **fields)
    assert says(bench, job, words).state is JobState.WAITING
    status = bench.wait(job)
    assert status.state is JobState.REFUSED
    assert status.message.startswith("did not start in 1s: ")
    assert words in status.message


def test_a_slow_pull_is_named_and_waited_for(bench_of):
    if not (host := os.environ.get("TUNERY_TEST_HOST_IP")):
        rig.missing("no route from the node to here: set TUNERY_TEST_HOST_IP")
    bench = bench_of(start_timeout=0.1)
    with socket.create_server((host, 0)) as silent_registry:
        image = f"{host}:{silent_registry.getsockname()[1]}/slow:1"
        job = submitted(bench, image=image)
        assert says(bench, job, "pulling").message == f"pulling image {image}"


def test_a_job_that_a_queue_holds_waits_until_it_is_let_in(bench_of, cluster):
    bench = bench_of(start_timeout=0.1)
    job = submitted(bench, template=job_template(suspend=True))
    assert says(bench, job, "waiting in the queue").state is JobState.WAITING
    cluster.patch("jobs", job.name, {"spec": {"suspend": False}})
    assert bench.wait(job).state is JobState.SUCCEEDED


def test_a_full_node_is_waited_for(bench_of, cluster):
    node = cluster.call("GET", "/api/v1/nodes")["items"][0]
    # No other test asks for this resource.
    most = {"resources": {"requests": {"ephemeral-storage": node["status"]["allocatable"]["ephemeral-storage"]}}}
    bench = bench_of(start_timeout=0.1, container_spec=most)
    first, second = bench.start(), submitted(bench)
    says(bench, second, "Insufficient ephemeral-storage")
    bench.worker.cancel(first.name)
    assert bench.wait(second).state is JobState.SUCCEEDED


def test_a_full_quota_waits_and_one_that_is_too_small_does_not(bench_of, own_cluster):
    add_quota(own_cluster, cpu="20m")
    bench, small = bench_of(on=own_cluster, start_timeout=0.5), Resources(cpu=0.015)
    first = bench.start(resources=small)
    second, large = submitted(bench, resources=small), submitted(bench, resources=Resources(cpu=1))
    assert "over quota `team` even when it is empty: needs cpu=1, and the limit is cpu=20m" in bench.wait(large).message
    assert (
        bench.status(second).message
        == "over quota `team`, waiting for room: needs cpu=15m, with cpu=15m of cpu=20m in use"
    )
    bench.worker.cancel(first.name)
    assert bench.wait(second).state is JobState.SUCCEEDED


def test_a_quota_on_jobs_makes_submit_wait(bench_of, own_cluster):
    add_quota(own_cluster, **{"count/jobs.batch": "1"})
    bench = bench_of(on=own_cluster)
    first, second = submitted(bench), bench.job()
    with pytest.raises(WorkerError, match="waiting for room") as error:
        bench.worker.submit(second)
    assert error.type is WorkerError
    assert bench.worker.poll().keys() == {first.name}
    bench.worker.clean_up(second.name)
    assert own_cluster.leftovers(f"tunery.dev/job={second.name}") == []


@pytest.mark.parametrize("kind", ["tfjob", "trainjob", "adaptdl"])
def test_a_full_quota_waits_under_an_operator_too(bench_of, own_cluster, crds, kind):
    from tests.cluster.operators import Operators, stock_runtime

    own_cluster.create("trainingruntimes", stock_runtime("stock", own_cluster.image))
    runtime = {"runtime": "stock", "runtime_kind": "TrainingRuntime"} if kind == "trainjob" else {}
    add_quota(own_cluster, pods="1")
    plain = bench_of(on=own_cluster)
    first = plain.start()
    with Operators(own_cluster.kubeconfig, own_cluster.namespace):
        bench = bench_of(kind, on=own_cluster, start_timeout=3, **runtime)
        job = submitted(bench)
        says(bench, job, "over quota `team`, waiting for room")
        plain.worker.cancel(first.name)
        assert bench.wait(job).state is JobState.SUCCEEDED


def test_replicas_that_cannot_fit_a_quota_together_do_not_wait_for_ever(bench_of, own_cluster):
    add_quota(own_cluster, cpu="20m")
    bench = bench_of(on=own_cluster, start_timeout=0.5)
    template = job_template(completionMode="Indexed", completions=2, parallelism=2)
    job = submitted(bench, "sleep 600", template=template, resources=Resources(cpu=0.015))
    assert "needs cpu=15m beside its other replicas" in bench.wait(job).message


def test_tight_quotas_neither_stall_a_study_nor_keep_its_outputs(client_of, own_cluster, tmp_path):
    add_quota(own_cluster, configmaps="4", cpu="1")
    (tmp_path / "code").mkdir()
    client = client_of(on=own_cluster, storage={"claim": own_cluster.add_claim(tmp_path / "volume")})
    run = {"directory": str(tmp_path / "code"), "resources": {"cpu": "10m"}}
    done = client.create_study(study("echo loss=1", 3, {"parallel": 3}, run)).wait()
    assert done.status().counts["succeeded"] == 3
    done.delete()
    rig.until(lambda: not list((tmp_path / "volume/tunery").iterdir()))


def test_an_operator_that_is_not_running_is_named(bench_of, own_cluster, crds):
    bench = bench_of("pytorchjob", on=own_cluster, start_timeout=0.5)
    assert "waiting for the PyTorchJob controller" in bench.wait(submitted(bench)).message
