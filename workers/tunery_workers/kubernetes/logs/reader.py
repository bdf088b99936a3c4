"""A replica's log: that of each Pod that it has had, one after the other."""

import json
from collections.abc import Collection

from tunery_workers.interface import LogChunk
from tunery_workers.kubernetes.client.api import KubernetesApi
from tunery_workers.kubernetes.logs import trainer_status
from tunery_workers.kubernetes.logs.positions import LogPosition
from tunery_workers.kubernetes.logs.tail import LogTail
from tunery_workers.kubernetes.status.snapshot import JobSnapshot

_STATUS = "status"
"""In a cursor, among the Pods that are done: the metrics in a TrainJob's status, which end its log."""


class PodLogReader:
    def __init__(self, api: KubernetesApi) -> None:
        self._api = api
        self._tails: dict[str, dict[str, LogTail]] = {}

    def read(self, job: str, snapshot: JobSnapshot, replica: str, cursor: str, *, job_ended: bool) -> LogChunk:
        """The cursor names the Pods that are done, the one that is being read, and the place in that."""
        done, current, place = json.loads(cursor) if cursor else ([], "", [])
        sources = {
            each.pod.uid[:13]: each
            for each in snapshot.history
            if each.replica == replica and (each.started or each.status.get("lastState"))
        }
        for uid in sorted(sources, key=lambda uid: uid != current):
            if uid in done:
                continue
            tails = self._tails.setdefault(job, {})
            tail = tails.get(uid) or tails.setdefault(uid, LogTail(self._api))
            position = LogPosition(*place) if uid == current else LogPosition()
            data, after = tail.read(sources[uid], position, job_ended=job_ended)
            if after is not None:
                return LogChunk(data, json.dumps([done, uid, after]) if data else cursor)
            done, current, place = [*done, uid], "", []
            cursor = json.dumps([done, current, place])
            if data:
                return LogChunk(data, cursor)
        is_status_due = job_ended and replica == snapshot.metrics_replica and _STATUS not in done
        report = is_status_due and trainer_status.is_wanted(snapshot) and trainer_status.as_report(self._api, snapshot)
        if report:
            return LogChunk(report, json.dumps([[*done, _STATUS], "", []]))
        return LogChunk(b"", cursor)

    def keep_only(self, jobs: Collection[str]) -> None:
        for job in self._tails.keys() - jobs:
            for tail in self._tails.pop(job).values():
                tail.close()
