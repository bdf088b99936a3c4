"""The container of a Pod that runs the trial's program."""

from dataclasses import dataclass

from tunery_workers.kubernetes.objects.fields import Json, dig, seconds
from tunery_workers.kubernetes.objects.pod import Pod


@dataclass(frozen=True)
class MainContainer:
    """Only this container says how a replica is doing. Its sidecars do not."""

    pod: Pod
    replica: str
    name: str
    may_restart: bool
    """Whether to ignore an exit after which the kubelet restarts the container."""

    @property
    def status(self) -> Json:
        return self.pod.container_status(self.name)

    @property
    def exit(self) -> Json | None:
        now, before = dig(self.status, "state", "terminated"), dig(self.status, "lastState", "terminated")
        if not self.may_restart:
            return before or now  # type: ignore[no-any-return]
        return (now or before) if self.pod.ended else now  # type: ignore[no-any-return]

    @property
    def started(self) -> float | None:
        return seconds((self.exit or dig(self.status, "state", "running") or {}).get("startedAt"))

    @property
    def ended(self) -> float | None:
        """At the latest, since the cluster's times are cut to whole seconds."""
        finished = seconds((self.exit or {}).get("finishedAt"))
        return finished + 1 if finished else None

    @property
    def running(self) -> bool:
        return not self.pod.ended and not self.exit and dig(self.status, "state", "running") is not None

    @property
    def interrupted(self) -> bool:
        """Whether the Pod was deleted or evicted before the program had exited by itself."""
        pod, exit = self.pod, self.exit
        if pod.disrupted_version is None:
            return False
        if exit is None:
            return True
        if pod.disrupted_version != pod.exit_versions[self.name]:
            return pod.disrupted_version < pod.exit_versions[self.name]
        # One update brought both, as it does for a new manager, so only the timestamps can tell.
        disrupted, finished = pod.disrupted_time, seconds(exit.get("finishedAt"))
        if disrupted is None or finished is None or disrupted == finished:
            return bool(exit["exitCode"] or pod.eviction)
        return disrupted < finished

    @property
    def succeeded(self) -> bool:
        return bool(self.exit and not self.exit["exitCode"] and not self.interrupted and not self.pod.exceeded_limit)
