"""`keep_jobs` beside Kueue, which resumes any suspended job that it has admitted and that has not finished."""

import pytest

from tests.cluster.access import job_template
from tests.cluster.operators.controller import holds
from tests.rig import until
from tunery_workers import JobState
from tunery_workers.kubernetes import retention

pytestmark = pytest.mark.usefixtures("operators")

PLURALS = {"kubernetes": "jobs", "pytorchjob": "pytorchjobs", "trainjob": "trainjobs", "adaptdl": "adaptdljobs"}


def check_stays_ended(cluster, plural, job):
    """Returns whether its workload was kept. One that has not finished is what Kueue's reconciler would resume."""
    kept = [each for each in cluster.list(plural) if each["metadata"]["name"] == job.name]
    for status in (each["status"] for each in kept):
        assert holds(status, "Complete", "Succeeded", "Failed", "FailureTarget") or status.get("phase") == "Failed"

    def pods():
        return [each for each in cluster.list("pods") if each["metadata"]["name"].startswith(job.name)]

    until(lambda: all(each["status"]["phase"] in ("Succeeded", "Failed") for each in pods()))
    (record,) = cluster.list("configmaps", f"tunery.dev/job={job.name}")
    assert record["metadata"]["labels"]["tunery.dev/part"] == "kept"
    return bool(kept)


def check_pod_outlives_its_workload(cluster, job):
    def owners():
        pods = [each["metadata"] for each in cluster.list("pods") if each["metadata"]["name"].startswith(job.name)]
        return [(pod["name"], [each["kind"] for each in pod["ownerReferences"]]) for pod in pods]

    # The garbage collector has then dealt with it.
    name = until(lambda: next((name for name, kinds in owners() if kinds == ["ConfigMap"]), None))
    assert "ready" in cluster.kubectl("-n", cluster.namespace, "logs", name)


@pytest.mark.parametrize("kind", PLURALS)
def test_a_stopped_trial_is_kept_so_that_nothing_can_resume_it(bench_of, cluster, runtime, kind):
    bench = bench_of(kind, keep_jobs="all", **(runtime if kind == "trainjob" else {}))
    bench.worker.cancel((job := bench.start()).name)
    assert bench.wait(job).state is JobState.CANCELLED
    bench.worker.clean_up(job.name)
    check_stays_ended(cluster, PLURALS[kind], job)
    if kind == "trainjob":  # Its runtime would start a new Pod.
        check_pod_outlives_its_workload(cluster, job)


@pytest.mark.usefixtures("adaptdl")
def test_adaptdl_is_kept_from_deleting_the_pod_of_a_job_that_goes(bench_of, cluster):
    bench = bench_of("adaptdl", keep_jobs="failed", preemptible=True)
    bench.worker.submit(job := bench.job("echo ready; exit 1"))
    assert bench.wait(job).state is JobState.FAILED
    bench.worker.clean_up(job.name)
    assert not check_stays_ended(cluster, "adaptdljobs", job)
    # The controller deletes what this selects.
    until(lambda: not cluster.list("pods", f"adaptdl/job={job.name}"))
    check_pod_outlives_its_workload(cluster, job)


@pytest.mark.usefixtures("adaptdl")
def test_a_stopped_trial_does_not_wait_for_adaptdl_which_takes_that_for_a_rescale(bench_of, monkeypatch):
    monkeypatch.setattr(retention, "CONDITION_SECONDS", 3600)
    bench = bench_of("adaptdl", keep_jobs="all", preemptible=True)
    bench.worker.cancel((job := bench.start()).name)
    assert bench.wait(job).state is JobState.CANCELLED


def test_a_job_that_would_retry_goes_and_leaves_its_pod(bench_of, cluster):
    sidecar = {"name": "sidecar", "image": cluster.image, "command": ["sleep", "600"]}
    pod = {"containers": [{"name": "main"}, sidecar], "terminationGracePeriodSeconds": 1}
    bench = bench_of(keep_jobs="all", end_timeout=0.1)
    bench.worker.submit(job := bench.job("echo ready", template=job_template(pod, backoffLimit=4)))
    assert bench.wait(job).state is JobState.SUCCEEDED
    bench.worker.clean_up(job.name)
    assert not check_stays_ended(cluster, "jobs", job)
    check_pod_outlives_its_workload(cluster, job)


def test_a_job_that_its_queue_has_preempted_is_not_left_for_it_to_resume(bench_of, cluster):
    bench = bench_of(keep_jobs="all")
    cluster.patch("jobs", (job := bench.start()).name, {"spec": {"suspend": True}})
    assert bench.wait(job).state is JobState.LOST
    bench.worker.clean_up(job.name)
    check_stays_ended(cluster, "jobs", job)
