"""Takes submitted jobs to their ends: stores each final status, stops what still runs, and removes what is left."""

import time
from dataclasses import replace
from functools import cache

from tunery_workers.interface import JobState, JobStatus, LogChunk
from tunery_workers.kubernetes import retention
from tunery_workers.kubernetes.client.api import REFUSALS, ApiError, KubernetesApi, ignore_status
from tunery_workers.kubernetes.kinds import WorkloadKind
from tunery_workers.kubernetes.logs.reader import PodLogReader
from tunery_workers.kubernetes.logs.secret_values import SecretValues
from tunery_workers.kubernetes.manifests.pod_spec import main_container
from tunery_workers.kubernetes.objects.fields import Json, key_of, owner_reference, pick
from tunery_workers.kubernetes.objects.labels import PART
from tunery_workers.kubernetes.objects.pod import Pod
from tunery_workers.kubernetes.objects.resources import CONFIG_MAPS, PODS
from tunery_workers.kubernetes.outputs.used_images import UsedImages
from tunery_workers.kubernetes.record import JobRecord
from tunery_workers.kubernetes.settings import KubernetesSettings
from tunery_workers.kubernetes.status.assessment import Assessment, assess
from tunery_workers.kubernetes.status.events import EventIndex
from tunery_workers.kubernetes.status.informers import InformerSet
from tunery_workers.kubernetes.status.snapshot import JobSnapshot

STOP_MARGIN = 30
"""Seconds past its grace period after which a Pod's node is taken to be dead."""


class JobLifecycle:
    """Not thread-safe."""

    def __init__(
        self,
        api: KubernetesApi,
        informers: InformerSet,
        images: UsedImages,
        secrets: SecretValues,
        settings: KubernetesSettings,
    ) -> None:
        self._api, self._informers, self._settings = api, informers, settings
        self._images, self._secrets = images, secrets
        self._logs = PodLogReader(api)
        self._since: dict[str, tuple[object, float]] = {}
        """For each job whose end is being delayed: the cause, and when it was first seen."""
        self._stopped_pods: dict[str, set[str]] = {}
        self._last: dict[str, JobStatus] = {}

    def poll(self) -> dict[str, JobStatus]:
        try:
            statuses = self._poll()
        except BaseException:
            # A delay must not count time in which the cluster could not be seen.
            self._since.clear()
            raise
        self._since = {job: since for job, since in self._since.items() if job in statuses}
        self._stopped_pods = {job: pods for job, pods in self._stopped_pods.items() if job in statuses}
        self._last = statuses
        self._logs.keep_only(statuses)
        self._secrets.keep_only(statuses)
        self._informers.forget_other_pods()
        return dict(statuses)

    def read_log(self, job: str, replica: str | None, cursor: str) -> LogChunk:
        if (record := self._informers.record(job)) is None:
            return LogChunk(b"", cursor)
        snapshot = self._informers.snapshot(record)
        self._read_secrets(record, snapshot)
        ended = self._has_ended(job) or bool(record.final_status and not any(each.running for each in snapshot.history))
        replica = snapshot.metrics_replica if replica is None else replica
        return self._logs.read(job, snapshot, replica, cursor, job_ended=ended)

    def cancel(self, job: str) -> None:
        if (record := self._informers.records().get(job)) is None:
            return
        snapshot = self._informers.snapshot(record)
        if record.final_status is None:
            status = assess(snapshot, EventIndex(None), self._settings).current
            status = status if status.state.ended else replace(status, state=JobState.CANCELLED, message="")
            record = self._store_final_status(record, snapshot, status)
        self._stop(record, snapshot)

    def clean_up(self, job: str) -> None:
        records = self._informers.records()
        if (record := records.pop(job, None)) is None:
            return
        tracking, final_status = record.tracking, record.final_status
        snapshot = JobSnapshot(tracking, None, ())
        with ignore_status(403):
            snapshot = self._informers.snapshot(record)
        archives_in_use = {each.tracking.archive for each in records.values() if each.namespace == record.namespace}
        if tracking.archive and tracking.archive not in archives_in_use:
            self._api.delete(CONFIG_MAPS, record.namespace, tracking.archive)
        if final_status and snapshot.body and retention.is_wanted(self._settings, final_status):
            self._keep(record, snapshot)
        else:
            # The record owns the workload, but the garbage collector is slow to learn of a new kind.
            if snapshot.body:
                self._api.delete(tracking.resource, record.namespace, tracking.name)
            self._api.delete(CONFIG_MAPS, record.namespace, record.name)
        self._informers.drop_record(record)
        # Where a quota on ConfigMaps was full, there is room now that the record has gone.
        self._store_used_image(record, snapshot)
        self._logs.keep_only(records)

    def close(self) -> None:
        self._logs.keep_only(())
        self._informers.close()

    def _poll(self) -> dict[str, JobStatus]:
        statuses, events = {}, cache(self._informers.events)
        for job, record in self._informers.records().items():
            try:
                snapshot = self._informers.snapshot(record)
                if not record.submitted and snapshot.body:
                    # A manager died between making the workload and marking the record.
                    record = self._informers.mark_submitted(record)
                if record.submitted:
                    statuses[job] = self._status(record, snapshot, events(record.namespace))
            except ApiError as error:
                if error.status not in REFUSALS:
                    raise
                # What the cluster refuses for one job must not keep the others from being seen.
                if record.submitted:
                    last = self._last.get(job) or JobStatus(state=JobState.WAITING)
                    statuses[job] = last if last.state.ended else replace(last, message=f"cannot follow it: {error}")
        return statuses

    def _status(self, record: JobRecord, snapshot: JobSnapshot, events: EventIndex) -> JobStatus:
        self._read_secrets(record, snapshot)
        if record.final_status is None:
            assessment = assess(snapshot, events, self._settings)
            status = assessment.current
            if self._is_due(record.job, assessment):
                snapshot = self._informers.fresh_snapshot(record)
                fresh = assess(snapshot, events, self._settings)
                status = fresh.final if fresh.final and _cause(fresh) == _cause(assessment) else fresh.current
                del self._since[record.job]
                if fresh.recreate:
                    self._recreate(record, snapshot)
            if not status.state.ended:
                return status
            record = self._store_final_status(record, snapshot, status)
        final = record.final_status
        assert final is not None
        if self._has_ended(record.job) or (
            self._stop(record, snapshot) and not self._awaits_condition(record, snapshot)
        ):
            return final
        return JobStatus(state=JobState.RUNNING, message="stopping", started=final.started, replicas=snapshot.replicas)

    def _awaits_condition(self, record: JobRecord, snapshot: JobSnapshot) -> bool:
        """A workload can be kept only once its controller has seen it end."""
        final = record.final_status
        assert final is not None
        is_worth_it = retention.is_wanted(self._settings, final) and retention.is_about_to_end(snapshot, final)
        return is_worth_it and self._seconds_in(record.job, "stopping") < retention.CONDITION_SECONDS

    def _has_ended(self, job: str) -> bool:
        return job in self._last and self._last[job].state.ended

    def _is_due(self, job: str, assessment: Assessment) -> bool:
        if assessment.final is None and not assessment.recreate:
            self._since.pop(job, None)
            return False
        return self._seconds_in(job, _cause(assessment)) >= assessment.delay

    def _seconds_in(self, job: str, cause: object) -> float:
        if self._since.get(job, (None,))[0] != cause:
            self._since[job] = (cause, time.monotonic())
        return time.monotonic() - self._since[job][1]

    def _read_secrets(self, record: JobRecord, snapshot: JobSnapshot) -> None:
        if record.tracking.secrets:
            starts = sum(1 + each.status.get("restartCount", 0) for each in snapshot.history if each.started)
            self._secrets.refresh(record.job, record.tracking.secrets, record.namespace, starts)

    def _store_used_image(self, record: JobRecord, snapshot: JobSnapshot) -> None:
        if started := next((each for each in snapshot.history if each.started), None):
            image = main_container(started.pod.spec, started.name)["image"]
            with ignore_status(403):
                self._images.store(record.study, record.namespace, image)

    def _store_final_status(self, record: JobRecord, snapshot: JobSnapshot, final_status: JobStatus) -> JobRecord:
        self._store_used_image(record, snapshot)
        while record.final_status is None:
            try:
                body = self._api.patch(CONFIG_MAPS, *key_of(record.body), record.final_status_patch(final_status))
            except ApiError as error:
                if error.status != 409:
                    raise
                body = self._api.get(CONFIG_MAPS, record.namespace, record.name)
            record = self._informers.put_record(body)
        return record

    def _stop(self, record: JobRecord, snapshot: JobSnapshot) -> bool:
        """Ends the programs of a job that has its final status. True once none runs."""
        running = [each.pod for each in snapshot.history if each.running]
        for pod in running:
            self._stop_pod(record, pod)
        if snapshot.body and not any(each.started or each.pod.ended for each in snapshot.history):
            # There is no log to keep, and it must not start after all.
            self._api.delete(record.tracking.resource, record.namespace, record.tracking.name)
            self._informers.workloads(record).drop(snapshot.body)
        grace = max((pod.spec.get("terminationGracePeriodSeconds", 30) for pod in running), default=0)
        return not running or self._seconds_in(record.job, "stopping") > grace + STOP_MARGIN

    def _stop_pod(self, record: JobRecord, pod: Pod) -> None:
        """A deadline that has passed stops a Pod as deleting it would, but keeps its log."""
        stopped, uid = self._stopped_pods.setdefault(record.job, set()), pod.uid
        if uid not in stopped and not pod.deleted:
            with ignore_status(404):
                self._api.patch(PODS, record.namespace, pod.name, {"spec": {"activeDeadlineSeconds": 1}})
            stopped.add(uid)

    def _recreate(self, record: JobRecord, snapshot: JobSnapshot) -> None:
        assert snapshot.body is not None
        resource, metadata = record.tracking.resource, snapshot.body["metadata"]
        kept = pick(metadata, "name", "namespace", "labels", "annotations", "ownerReferences")
        manifest = {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": kept}
        self._api.delete(resource, record.namespace, metadata["name"])
        if made := self._api.create(resource, manifest | {"spec": snapshot.body["spec"]}):
            self._informers.workloads(record).put(made)

    def _keep(self, record: JobRecord, snapshot: JobSnapshot) -> None:
        """The job stays for a person to look at, but nothing of it runs, or can be made to."""
        present = [each for each in snapshot.history if not each.pod.deleted]
        if not retention.makes_no_more_pods(snapshot):
            for each in present:
                if each.started or each.pod.ended:
                    self._adopt_pod(record, each.pod, snapshot.kind)
            self._api.delete(record.tracking.resource, record.namespace, record.tracking.name)
        for each in present:
            if not each.pod.ended and (len(each.pod.container_statuses) > 1 or not each.succeeded):
                self._stop_pod(record, each.pod)
        with ignore_status(404):
            self._api.patch(CONFIG_MAPS, record.namespace, record.name, {"metadata": {"labels": {PART: "kept"}}})

    def _adopt_pod(self, record: JobRecord, pod: Pod, kind: WorkloadKind) -> None:
        """With the record as a second owner, it outlives its workload."""
        ours = owner_reference(record.body)
        owners = [each for each in pod.body["metadata"].get("ownerReferences", []) if each["uid"] != ours["uid"]]
        metadata: Json = {"ownerReferences": [*owners, ours]}
        if kind.deletes_by_label:
            metadata["labels"] = {kind.pod_label: None}
        # On OpenShift this takes the right to delete Pods. Without that, the Pod goes with its workload.
        with ignore_status(403, 404):
            self._api.patch(PODS, record.namespace, pod.name, {"metadata": metadata})


def _cause(assessment: Assessment) -> object:
    """A message may change while the cause stays."""
    return assessment.final and assessment.final.state, assessment.delay, assessment.recreate
