"""The methods of `ManagerService` that follow a study or a log."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tunery.errors import NotFoundError, ResourceExhaustedError, UnavailableError
from tunery.v1 import manager_pb2 as pb
from tunery_server.api.methods import pagination, views
from tunery_server.api.methods.call import Call
from tunery_server.execution.driver import Driver
from tunery_server.store import logs, runs, trials
from tunery_server.store.engine.database import Transaction
from tunery_server.store.records import Holder, StudyRecord
from tunery_server.studies.repository import Repository
from tunery_server.studies.trials import run_logs
from tunery_server.tracking.trackers import Trackers

MAX_STREAMS = 400
POLL_INTERVAL = 0.25
"""For other managers' changes. This manager's own wake the stream."""
SHORTEST_GAP = 0.05
HEARTBEAT = 2.0
TRIALS_A_REPLY = 500
CHUNKS_A_READ = 16


class StreamMethods:
    def __init__(self, repository: Repository, driver: Driver, trackers: Trackers) -> None:
        self._repository = repository
        self._driver = driver
        self._trackers = trackers
        self._seats = threading.Semaphore(MAX_STREAMS)
        self._closing = False

    def close(self) -> None:
        """Ends every stream, so that its client looks for the next manager."""
        self._closing = True

    def WatchStudy(self, request: pb.WatchStudyRequest, call: Call) -> Iterator[pb.WatchStudyResponse]:
        uid, *after = pagination.decode(request.cursor, "", pagination.Long(0), 0, field="cursor")
        version, revision, sent = -1, 0, 0.0
        with self._following(request.study, uid, call) as (study_id, turns):
            if request.drive:
                self._driver.drive_study(study_id)
                self._trackers.follow(study_id)
            for _ in turns:
                more = True
                while more:
                    # The study first, so that one that has ended comes with all its trials' last changes.
                    with self._repository.database.read() as tx:
                        study, now = self._find(tx, study_id)
                        view = views.study(study, definition := self._repository.definition(tx, study), now)
                        changed = [] if request.omit_trials else trials.changed(tx, study_id, after, TRIALS_A_REPLY + 1)
                        show = views.trial_viewer(tx, study, definition, now, changed)
                    # A database that cannot be written cannot hold its own bad news. A study's last words stay its own.
                    if not study.ended:
                        view.message = self._repository.database.outages.present or view.message
                    page, last = pagination.fill(changed, TRIALS_A_REPLY, show)
                    more = last is not None
                    if page:
                        after = [changed[len(page) - 1].version, page[-1].number]
                    if page or study.version != version or time.monotonic() > sent + HEARTBEAT:
                        if request.omit_same_spec and study.revision == revision:
                            view.ClearField("spec")
                        version, revision, sent = study.version, study.revision, time.monotonic()
                        cursor = pagination.encode(study.uid, *after)
                        yield pb.WatchStudyResponse(study=view, trials=page, cursor=cursor, more=more)
                if study.ended and not study.jobs:
                    return

    def StreamLogs(self, request: pb.StreamLogsRequest, call: Call) -> Iterator[pb.StreamLogsResponse]:
        uid, *after = pagination.decode(request.cursor, "", 0, pagination.Long(-1), field="cursor")
        with self._following(request.study, uid, call) as (study_id, turns):
            for _ in turns:
                with self._repository.database.read() as tx:
                    self._find(tx, study_id)
                    study, trial = self._repository.find_trial(tx, study_id, request.trial)
                    on_workers = runs.of_trial(tx, study_id, trial.number) if request.replica else []
                last = not request.follow or (trial.holder != Holder.WORKER and (trial.ended or study.ended))
                replica = run_logs.stored_name(on_workers, request.replica, may_wait=not last)
                while replica is not None:
                    with self._repository.database.read() as tx:
                        chunks = logs.page(tx, study_id, trial.number, replica, after, CHUNKS_A_READ)
                    for chunk in chunks:
                        after = [chunk.run, chunk.position]
                        yield pb.StreamLogsResponse(
                            run=chunk.run, data=chunk.data, cursor=pagination.encode(study.uid, *after)
                        )
                    if len(chunks) < CHUNKS_A_READ:
                        break
                if last:
                    return

    def _find(self, tx: Transaction, study_id: int) -> tuple[StudyRecord, float]:
        study, now = self._repository.find(tx, study_id)
        if study.name is None:
            raise NotFoundError("the study has been deleted")
        return study, now

    @contextmanager
    def _following(self, name: str, uid: str, call: Call) -> Iterator[tuple[int, Iterator[None]]]:
        """The study's id, and an iterator that steps at once and then whenever the study may have changed."""
        with self._repository.database.read() as tx:
            study, _ = self._repository.find(tx, name)
        if uid and uid != study.uid:
            raise NotFoundError("the study has been deleted")
        # A stream holds a thread, and some threads must be left for other calls.
        if not self._seats.acquire(blocking=False):
            raise ResourceExhaustedError(f"the manager already serves {MAX_STREAMS} streams; try again later")
        try:
            with self._repository.watch(study.id) as changed:
                yield study.id, self._turns(changed, call)
        finally:
            self._seats.release()

    def _turns(self, changed: threading.Event, call: Call) -> Iterator[None]:
        while call.is_active():
            if self._closing:
                raise UnavailableError("the manager is shutting down")
            changed.clear()
            yield
            time.sleep(SHORTEST_GAP)
            changed.wait(POLL_INTERVAL - SHORTEST_GAP)
