"""Decides a job's status from a snapshot, and whether a failure is the program's or the cluster's. Pure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tunery.studyfile.durations import format_duration
from tunery_workers.interface import JobState, JobStatus
from tunery_workers.kubernetes.kinds.kind import TerminalCondition
from tunery_workers.kubernetes.manifests.pod_spec import main_container
from tunery_workers.kubernetes.objects.fields import Json, dig
from tunery_workers.kubernetes.settings import KubernetesSettings
from tunery_workers.kubernetes.status import pending_reasons
from tunery_workers.kubernetes.status.events import EventIndex
from tunery_workers.kubernetes.status.main_container import MainContainer
from tunery_workers.kubernetes.status.snapshot import JobSnapshot

SETTLE_SECONDS = 1.0
"""A watch may report a cause, such as an eviction or a deadline, this long after its effect."""
RECREATE_SECONDS = 15.0


@dataclass(frozen=True)
class Assessment:
    current: JobStatus
    final: JobStatus | None = None
    """How the job ends if this lasts for `delay` seconds, and a fresh read from the API server agrees."""
    delay: float = 0
    recreate: bool = False
    """After `delay`, the workload is to be made again."""


def assess(snapshot: JobSnapshot, events: EventIndex, settings: KubernetesSettings) -> Assessment:
    rules = _Rules(snapshot, settings)
    assessment = rules.by_conditions() if snapshot.workload_decides and snapshot.body else rules.by_exit_codes()
    return assessment or rules.unfinished(events)


class _Rules:
    def __init__(self, snapshot: JobSnapshot, settings: KubernetesSettings) -> None:
        self._job, self._settings = snapshot, settings
        self._primary = primary = snapshot.container_of(snapshot.primary)
        self._current = JobStatus(
            state=JobState.RUNNING if primary and (primary.running or primary.succeeded) else JobState.WAITING,
            started=primary.started if primary else None,
            ended=primary.ended if primary else None,
            replicas=snapshot.replicas,
        )
        self._success = self._ended(JobState.SUCCEEDED, exit_code=0)
        self._is_evicted = any(each.pod.eviction for each in snapshot.containers)

    def by_exit_codes(self) -> Assessment | None:
        """For a workload that does not retry: the primary's success ends the job, and so does any failure."""
        job, terminal = self._job, self._job.terminal_condition
        if self._primary and self._primary.succeeded:
            reporter = job.container_of(job.metrics_replica)
            if job.metrics_replica != job.primary and not (reporter and reporter.succeeded):
                if reporter and (failure := self._first_failure([reporter])):
                    return Assessment(failure)
                return self._after_end_timeout(self._success, f"waiting for {job.metrics_replica} to end")
            exited = {each.replica for each in job.containers if each.exit}
            if terminal or job.body is None or (job.expected_replicas and exited.issuperset(job.expected_replicas)):
                return Assessment(self._success)
            return self._after_end_timeout(self._success, "waiting for its other replicas to end")
        if terminal and terminal.timed_out:
            return Assessment(self._ended(JobState.FAILED, terminal.message))
        if failure := self._first_failure(job.containers):
            is_deletion = failure.state is JobState.LOST and not self._is_evicted
            if is_deletion and job.kind.replaces_pods and job.body and not terminal:
                # AdaptDL replaces a Pod only once all are gone.
                is_stuck = any(not each.pod.deleted for each in job.containers)
                return self._after_end_timeout(failure, "rescaling") if is_stuck else None
            is_certain = len(job.containers) == 1 and failure.state is JobState.FAILED
            return Assessment(failure) if is_certain else self._once_settled(failure)
        if terminal and job.body and not job.kind.pending_reason(job.body):
            return self._without_pods(terminal)
        return None

    def by_conditions(self) -> Assessment | None:
        """For a workload that retries, or whose study gives its conditions: its own status ends the job."""
        job, primary, terminal = self._job, self._primary, self._job.terminal_condition
        if terminal and terminal.timed_out:
            return Assessment(self._ended(JobState.FAILED, terminal.message))
        if terminal and terminal.succeeded:
            if primary is None:
                return self._without_pods(terminal)
            reporter = job.container_of(job.metrics_replica)
            if job.metrics_replica != job.primary and reporter and reporter.running:
                return self._after_end_timeout(self._success, f"waiting for {job.metrics_replica} to end")
            return Assessment(self._success) if primary.exit else self._once_settled(self._success)
        failure = self._first_failure(job.containers)
        if terminal:
            # At its limit of restarts, a controller deletes the Pod whose program kept crashing.
            crashes = [dig(each.status, "lastState", "terminated", "exitCode") for each in job.containers]
            if failure and failure.state is JobState.LOST and any(crashes) and not self._is_evicted:
                failure = self._ended(JobState.FAILED, exit_code=next(filter(None, crashes)))
            return self._once_settled(failure or self._ended(JobState.FAILED, terminal.message))
        # A workload never ends while a Pod outlives its program.
        pods = [each.pod for each in job.containers]
        is_held_open = any(not pod.ended and pod.spec["restartPolicy"] == "Never" for pod in pods)
        is_primary_open = primary and not primary.pod.ended and not failure
        if all(each.exit for each in job.containers) and (is_held_open or is_primary_open):
            has_sidecar = any(len(pod.container_statuses) > 1 for pod in pods)
            return self._after_end_timeout(failure or self._success, "a sidecar keeps it open" if has_sidecar else "")
        return None

    def unfinished(self, events: EventIndex) -> Assessment:
        """Nothing has ended the job: it runs, or waits to start, or someone has deleted its workload."""
        job, current, timeout = self._job, self._current, self._settings.start_timeout
        if job.body is None:
            return Assessment(current, self._ended(JobState.LOST, f"its {job.tracking.resource.kind} was deleted"))
        if job.containers and all(each.pod.deleted for each in job.containers):
            current = replace(current, state=JobState.WAITING)
        if (reason := pending_reasons.find(job, events)) is None:
            return Assessment(current)
        current = replace(current, message=reason.message)
        if job.terminal_condition:
            # Its operator gave up at the first refusal.
            if reason.permanent:
                return Assessment(self._ended(JobState.REFUSED, reason.message))
            return Assessment(current, delay=min(RECREATE_SECONDS, timeout), recreate=True)
        if not reason.permanent:
            return Assessment(current)
        message = f"did not start in {format_duration(timeout)}: {reason.message}"
        return Assessment(current, self._ended(JobState.REFUSED, message), timeout)

    def _without_pods(self, terminal: TerminalCondition) -> Assessment:
        """The workload has ended, and no Pod says how."""
        kind, rules, pods = self._job.tracking.resource.kind, self._job.tracking.rules, self._job.pods
        if rules.primary_labels and terminal.succeeded and pods and not any(pod.deleted for pod in pods):
            message = f"none of its Pods has the labels {dict(rules.primary_labels)}; mend `template.primary_labels`"
            return self._once_settled(self._ended(JobState.REFUSED, message))
        if rules.pod_label and not pods:
            message = f"its {kind} has ended, and no Pod had its name in the label `{rules.pod_label}`"
        elif terminal.succeeded:
            message = f"its {kind} succeeded, but its Pod was gone before the log could be read"
        else:
            message = f"its {kind} failed, and the Pod that would say why is gone: {terminal.message}"
        return self._once_settled(self._ended(JobState.LOST, message))

    def _first_failure(self, containers: Sequence[MainContainer]) -> JobStatus | None:
        """The first is the cause: replicas crash when a peer is evicted, and are deleted when a peer has crashed."""
        failures: list[tuple[float, str, JobStatus]] = []
        for container in containers:
            pod, replica, exit = container.pod, container.replica, container.exit
            exit_version = pod.exit_versions.get(container.name, 0)
            if pod.exceeded_limit:
                failures.append((exit_version, replica, self._ended(JobState.FAILED, pod.exceeded_limit)))
            elif container.interrupted:
                lost = self._ended(JobState.LOST, pod.eviction or "its Pod was deleted")
                failures.append((0 if pod.eviction else pod.disrupted_version or 0, replica, lost))
            elif exit and exit["exitCode"]:
                failed = self._ended(JobState.FAILED, _explain_exit(container, exit), exit["exitCode"])
                failures.append((exit_version, replica, failed))
        if not failures:
            return None
        _, replica, status = min(failures, key=lambda each: each[0])
        return status if replica == self._job.metrics_replica else replace(status, culprit=replica)

    def _once_settled(self, final: JobStatus) -> Assessment:
        return Assessment(self._current, final, SETTLE_SECONDS)

    def _after_end_timeout(self, final: JobStatus, message_until_then: str) -> Assessment:
        return Assessment(replace(self._current, message=message_until_then), final, self._settings.end_timeout)

    def _ended(self, state: JobState, message: str = "", exit_code: int | None = None) -> JobStatus:
        return replace(self._current, state=state, message=" ".join(message.split()), exit_code=exit_code)


def _explain_exit(container: MainContainer, exit: Json) -> str:
    """What the exit code alone does not say."""
    if exit.get("reason") == "OOMKilled":
        limit = dig(main_container(container.pod.spec, container.name), "resources", "limits", "memory")
        return "out of memory" + (f": its limit is {limit}; raise `resources.memory`" if limit else "")
    if exit.get("reason") in ("StartError", "ContainerCannotRun"):
        cause = exit.get("message", "").rpartition("container process: ")[2]
        advice = "; an image with no shell needs a `template`" if '"sh"' in cause else ""
        return f"cannot start its container: {cause}{advice}"
    if container.name == container.pod.failed_init:
        return f"the init container `{container.name}` ended with exit code {exit['exitCode']}; see its log"
    return ""
