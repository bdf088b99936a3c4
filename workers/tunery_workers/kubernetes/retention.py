"""What `keep_jobs` may leave in the cluster. Pure.

A workload stays only once it has ended by its own account. Suspending one is not enough: a queue such as Kueue resumes
any suspended workload that it has admitted, and no manager would watch it then.
"""

from tunery_workers.interface import JobState, JobStatus
from tunery_workers.kubernetes import kinds
from tunery_workers.kubernetes.settings import KubernetesSettings
from tunery_workers.kubernetes.status.snapshot import JobSnapshot

CONDITION_SECONDS = 10
"""How long a controller may take to mark a workload as ended, after its programs have exited."""


def is_wanted(settings: KubernetesSettings, final_status: JobStatus) -> bool:
    choice = settings.keep_jobs
    return choice == "all" or (choice == "failed" and final_status.state is JobState.FAILED)


def makes_no_more_pods(snapshot: JobSnapshot) -> bool:
    assert snapshot.body is not None
    if isinstance(snapshot.kind, kinds.BarePod) or snapshot.kind.terminal_condition(snapshot.body):
        return True
    # Of an unknown kind there is only the study's word.
    is_idle = all(pod.ended for pod in snapshot.pods)
    return snapshot.kind is kinds.OTHER and snapshot.terminal_condition is not None and is_idle


def is_about_to_end(snapshot: JobSnapshot, final_status: JobStatus) -> bool:
    """Whether its controller is likely to mark it as ended soon, and to start nothing again meanwhile."""
    if snapshot.body is None or makes_no_more_pods(snapshot) or snapshot.kind.pending_reason(snapshot.body):
        return False
    if any(len(pod.container_statuses) > 1 and not pod.ended for pod in snapshot.pods):
        return False  # A sidecar holds it open.
    kubelet_restarts = any(pod.spec["restartPolicy"] != "Never" for pod in snapshot.pods)
    restarts = snapshot.workload_decides or snapshot.kind.replaces_pods or kubelet_restarts
    was_ended_by_exit = final_status.state in (JobState.FAILED, JobState.CANCELLED)
    return final_status.state is JobState.SUCCEEDED or (was_ended_by_exit and not restarts)
