"""Pod states that the test cluster cannot cause, written out as a kubelet reports them."""

import pytest

from tunery_workers import JobState, Template
from tunery_workers.kubernetes.objects.labels import JOB
from tunery_workers.kubernetes.objects.pod import Pod
from tunery_workers.kubernetes.objects.resources import JOBS
from tunery_workers.kubernetes.record import TrackingSpec
from tunery_workers.kubernetes.settings import KubernetesSettings
from tunery_workers.kubernetes.status.assessment import assess
from tunery_workers.kubernetes.status.events import EventIndex
from tunery_workers.kubernetes.status.snapshot import JobSnapshot

TRACKING = TrackingSpec(
    resource=JOBS,
    name="j",
    pod_label=JOB,
    rules=Template(),
    metrics_replica="",
    secrets=(),
    archive="",
    containers=("c",),
)
BODY = {"metadata": {"name": "j", "namespace": "n"}, "spec": {"backoffLimit": 0}, "status": {"active": 1}}


def at(second):
    return f"2025-01-01T00:00:{second:02}Z"


def exited(code, reason="Error", **more):
    state = {"exitCode": code, "reason": reason, "startedAt": at(1), "finishedAt": at(10), **more}
    return {"containerStatuses": [{"name": "c", "state": {"terminated": state}}]}


def assessment(status, events=(), sidecars=(), **metadata):
    spec = {
        "restartPolicy": "Never",
        "containers": [*sidecars, {"name": "c", "resources": {"limits": {"memory": "1Gi"}}}],
    }
    body = {"metadata": {"name": "p", "uid": "u", "resourceVersion": "1", **metadata}, "spec": spec, "status": status}
    return assess(
        JobSnapshot(TRACKING, BODY, [Pod(body).updated(body, False)]), EventIndex(events), KubernetesSettings()
    )


PREEMPTED = {
    "type": "DisruptionTarget",
    "status": "True",
    "reason": "PreemptionByScheduler",
    "lastTransitionTime": at(5),
}


@pytest.mark.parametrize(
    ("status", "state", "words"),
    [
        (exited(137, "OOMKilled"), JobState.FAILED, "out of memory: its limit is 1Gi"),
        (exited(128, "StartError", message='container process: exec: "sh": not found'), JobState.FAILED, "no shell"),
        (
            exited(137) | {"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory."},
            JobState.LOST,
            "evicted",
        ),
        (
            exited(137) | {"phase": "Failed", "reason": "Evicted", "message": "Usage exceeds the limit."},
            JobState.FAILED,
            "limit",
        ),
        ({"phase": "Failed", "reason": "OutOfcpu", "message": "no room"}, JobState.LOST, "OutOfcpu"),
        (exited(0) | {"conditions": [PREEMPTED]}, JobState.LOST, "preempted"),
        (exited(0) | {"conditions": [PREEMPTED | {"lastTransitionTime": at(20)}]}, JobState.SUCCEEDED, ""),
        (exited(137, "ContainerStatusUnknown", startedAt=None) | {"phase": "Failed"}, JobState.LOST, "node"),
    ],
)
def test_whose_fault_it_is(status, state, words):
    found = assessment(status)
    final_status = found.final or found.current
    assert (final_status.state, words in final_status.message) == (state, True), final_status


@pytest.mark.parametrize(("deleted", "state"), [(5, JobState.LOST), (15, JobState.FAILED)])
def test_a_new_manager_tells_an_exit_from_the_deletion_that_caused_it(deleted, state):
    found = assessment(exited(1), deletionTimestamp=at(deleted + 30), deletionGracePeriodSeconds=30)
    assert (found.final or found.current).state is state


def unschedulable(preemption):
    message = f"0/2 nodes are available: 2 Insufficient gpu. preemption: 0/2 nodes are available: {preemption}."
    return {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}


def test_one_node_that_is_only_busy_is_waited_for():
    assert assessment(unschedulable("1 Insufficient gpu, 1 Preemption is not helpful for scheduling")).final is None


def test_a_sidecar_that_a_mesh_puts_first_is_not_the_program():
    assert assessment(exited(0), sidecars=[{"name": "linkerd-proxy"}]).current.state is JobState.SUCCEEDED


def test_a_node_that_an_autoscaler_is_adding_is_waited_for():
    status = unschedulable("2 Preemption is not helpful for scheduling")
    event = {"reason": "TriggeredScaleUp", "involvedObject": {"uid": "u"}, "metadata": {"resourceVersion": "1"}}
    assert assessment(status).final.state is JobState.REFUSED
    assert assessment(status, [event]).final is None


def test_an_ended_job_says_for_how_long_it_ran_at_most():
    final = assessment(exited(0) | {"conditions": [PREEMPTED]}).final
    assert final.ended - final.started == 10
