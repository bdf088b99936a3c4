"""What differs between kinds of workload. A workload is the object that makes a job's Pods, such as a Job."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tunery.errors import hint
from tunery_workers.interface import Job, RefusedError
from tunery_workers.kubernetes.manifests.pod_spec import PodSpecBuilder, pod_templates
from tunery_workers.kubernetes.objects.fields import Json, condition, dig
from tunery_workers.kubernetes.objects.pod import PendingReason, Pod
from tunery_workers.kubernetes.objects.resources import Resource
from tunery_workers.kubernetes.settings import KubernetesSettings

QUEUED = PendingReason("waiting in the queue")


@dataclass(frozen=True)
class TerminalCondition:
    """A workload's own statement that it has ended."""

    succeeded: bool
    message: str = ""
    timed_out: bool = False


class WorkloadKind:
    """Pure. The base class is a kind of which nothing is known."""

    api_version = ""
    name = ""
    container = ""
    """The main container's name. Default: the first."""
    pod_label = ""
    """The label in which its operator gives Pods the object's name."""
    role_field = ""
    rank_field = ""
    """The paths of the fields of a Pod that say which replica it is."""
    replaces_pods = False
    """Whether its operator routinely deletes Pods and makes new ones."""
    deletes_by_label = False
    """Whether its operator deletes every Pod whose `pod_label` names a workload that is gone, whoever else owns it."""

    def default_spec(self, job: Job, settings: KubernetesSettings) -> Json:
        """The `spec` for a job that has no template."""
        raise NotImplementedError

    def runtime_of(self, manifest: Json) -> tuple[Resource, str, str] | None:
        """The object that holds its Pods' templates, where it does not itself: its resource, namespace and name."""
        return None

    def complete(self, manifest: Json, pod_builder: PodSpecBuilder, container: str) -> bool:
        """Completes a default spec or a template in place. False if tunery's labels will not reach its Pods."""
        templates = list(pod_templates(manifest))
        for template in templates:
            pod_builder.complete(template, container)
        return bool(templates)

    def warnings(self, manifest: Json) -> list[str]:
        return []

    def replicas(self, body: Json) -> Sequence[str]:
        """The names of all that it will have, the primary first. Empty where that is not known."""
        return ()

    def replica(self, pod: Pod) -> str:
        """The name of a Pod's replica. A replica's Pods replace each other, and share a log."""
        return ""

    def primary(self, body: Json, seen: Collection[str]) -> str:
        return next(iter(self.replicas(body)), "")

    def current(self, pods: Sequence[Pod]) -> Sequence[Pod]:
        """The Pods, without those of an earlier attempt."""
        return pods

    def retries(self, body: Json) -> bool:
        """Whether it carries on after a Pod has ended, so that only its own status says when it has ended."""
        return True

    def terminal_condition(self, body: Json) -> TerminalCondition | None:
        if condition(body, "Complete", "Succeeded"):
            return TerminalCondition(True)
        if failed := condition(body, "Failed", "FailureTarget"):
            message = str(failed.get("message") or failed.get("reason"))
            return TerminalCondition(False, message, timed_out="deadline" in message.lower())
        return None

    def pending_reason(self, body: Json) -> PendingReason | None:
        """What the workload itself says about having no Pods."""
        return QUEUED if dig(body, "spec", "suspend") or dig(body, "spec", "runPolicy", "suspend") else None

    def counts(self, job: Job, roles: Collection[str]) -> dict[str, int]:
        """The job's replicas by role, each of which must be one of these."""
        for role in job.replicas:
            if role.lower() not in roles:
                raise RefusedError(f"a {self.name} has no role `{role}`; {hint(role, roles)}", "replicas")
        return {role.lower(): each.count for role, each in job.replicas.items()}


def find_replica(wanted: str, names: Collection[str]) -> str | None:
    """A role stands for its first replica."""
    return next((name for name in (wanted.lower(), f"{wanted.lower()}-0") if name in names), None)
