"""Sends one tracker what has changed in its studies.

A study's row in `tracked_studies` says how far that has come, and leases the study to one manager. Whatever was sent
after that row's last write is sent again, and the tracker's process leaves out what the tracker has.
"""

import logging
import secrets
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tunery.errors import UnavailableError
from tunery.transport.backoff import Backoff
from tunery.v1.spec_pb2 import METRICS_SOURCE_MLFLOW
from tunery_server.config import TrackerSettings
from tunery_server.execution import gc
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.store import points, tracked_studies, trials
from tunery_server.store import runs as stored_runs
from tunery_server.store.records import StudyRecord, TrialRecord
from tunery_server.store.tracked_studies import Progress
from tunery_server.studies.repository import Repository
from tunery_server.studies.spec.definition import Definition
from tunery_server.studies.trials import run_names
from tunery_server.tracking import runs
from tunery_server.tracking.download import download_store
from tunery_server.tracking.messages import PrivateStore, Request, Run, RunName
from tunery_server.tracking.process import RejectedError, TrackerError, TrackerProcess
from tunery_workers import WorkerError

log = logging.getLogger(__name__)

TRIALS_A_PASS = 50
STORES_A_PASS = 5
"""So that one large study keeps no other waiting."""
STORE_PAUSES = 5.0, 600.0
"""The first and the longest, for a store that its worker will not give or the tracker will not take."""


class InterruptedPass(Exception):
    """The manager stops, or another has taken the study."""


@dataclass
class _Pass:
    study: StudyRecord
    definition: Definition
    name: RunName
    progress: Progress
    renewed_at: float = field(default_factory=time.monotonic)


class Sender:
    """For one thread."""

    def __init__(
        self,
        name: str,
        settings: TrackerSettings,
        repository: Repository,
        pool: WorkerPool,
        lease: float,
        is_stopping: Callable[[], bool],
    ) -> None:
        self._name = name
        self._settings = settings
        self._repository = repository
        self._database = repository.database
        self._pool = pool
        self._lease = lease
        self._is_stopping = is_stopping
        self._holder = secrets.token_hex(8)
        self._process = TrackerProcess(settings, pool.home)
        self._must_forget = False
        self._sent_until: dict[tuple[str, str], float] = {}
        """By the key and the edition of an unfinished trial's run, the time of its latest point that was sent."""
        self._failed_stores: defaultdict[str, Backoff] = defaultdict(lambda: Backoff(*STORE_PAUSES))
        """By the key of a trial's run."""
        self._idle: dict[int, tuple[int, float]] = {}
        """For a study that lacks only stores which have failed: its version, and when the next try is due."""

    def close(self) -> None:
        self._process.close()

    def send(self, study_id: int) -> bool:
        """One pass. True if another has work to do at once, or another manager holds the study.

        Raises TrackerError, InterruptedPass, and what the repository does.
        """
        with self._database.read() as tx:
            study, _ = self._repository.find(tx, study_id)
            definition = self._repository.definition(tx, study)
        idle_version, idle_until = self._idle.get(study_id, (0, 0))
        if study.version == idle_version and time.monotonic() < idle_until:
            return False
        with self._database.write() as tx:
            claimed = tracked_studies.claim(tx, study_id, self._name, self._holder, self._lease)
        if claimed is None:
            return True
        progress, last_holder = claimed
        self._must_forget |= last_holder != self._holder
        now = _Pass(study, definition, runs.study_name(study, definition, self._settings.experiment), progress)
        try:
            self._send_study(now)
            if self._send_trials(now):
                return True
            pauses = self._send_stores(now)
            if not pauses:
                now.progress = now.progress._replace(version=study.version)
                return False
            self._idle[study_id] = study.version, time.monotonic() + min(pauses)
            return min(pauses) == 0
        finally:
            with suppress(UnavailableError), self._database.write() as tx:
                tracked_studies.renew(tx, study_id, self._holder, 0, now.progress)

    def _send_study(self, now: _Pass) -> None:
        with self._database.read() as tx:
            best = trials.find(tx, now.study.id, now.study.best_trial)
        url = self._request(now, runs.study_run(now.name, now.study, now.definition, best))
        if url != now.study.tracker_url:
            with self._repository.transaction(now.study.id, catch_up=False) as transaction:
                transaction.study.tracker_url = url

    def _send_trials(self, now: _Pass) -> bool:
        """True if there may be more."""
        after = now.progress.trial_version, now.progress.trial_number
        with self._database.read() as tx:
            changed = trials.changed(tx, now.study.id, after, TRIALS_A_PASS)
        for trial in changed:
            if trial.run or trial.ended:
                self._send_trial(now, trial)
            now.progress = now.progress._replace(trial_version=trial.version, trial_number=trial.number)
        return len(changed) == TRIALS_A_PASS

    def _send_trial(self, now: _Pass, trial: TrialRecord) -> None:
        name = runs.trial_name(now.name, trial)
        since = self._sent_until.pop((name.key, name.edition), 0)
        with self._database.read() as tx:
            # Points from the private store go as they were logged, so that copying the store doubles none.
            own_steps = _reads_store(self._repository.definition(tx, now.study, trial.revision), trial)
            new_points = points.stored_since(tx, trial, 0 if trial.ended else since, own_steps=own_steps)
        try:
            url = self._request(now, runs.trial_run(name, trial, now.definition, new_points, now.study.update_time))
        except RejectedError as error:
            log.warning("tracker `%s` refuses trial %d of `%s`: %s", self._name, trial.number, now.name.title, error)
            return
        if not trial.ended:
            self._sent_until[name.key, name.edition] = max((point.time for point in new_points), default=since)
        if url != trial.tracker_url:
            with self._repository.transaction(now.study.id, catch_up=False) as transaction:
                linked = transaction.trial(trial.number)
                linked.tracker_url, linked.tracked_run = url, 0

    def _send_stores(self, now: _Pass) -> list[float]:
        """For each that is left, the seconds until it is due."""
        with self._database.read() as tx:
            waiting = trials.with_untracked_outputs(tx, now.study.id)
        named = [(trial, runs.trial_name(now.name, trial)) for trial in waiting]
        due = [(trial, name) for trial, name in named if not self._failed_stores[name.key].remaining]
        sent = {name.key for trial, name in due[:STORES_A_PASS] if self._send_store(now, trial, name)}
        if sent:
            gc.trim_outputs(self._repository, self._pool, now.study.id)
        return [self._failed_stores[name.key].remaining for _, name in named if name.key not in sent]

    def _copy_store(self, now: _Pass, trial: TrialRecord, name: RunName) -> None:
        with self._database.read() as tx:
            run = stored_runs.find(tx, now.study.id, trial.number, trial.run)
            ran_under = self._repository.definition(tx, now.study, trial.revision)
        was_read = _reads_store(ran_under, trial)
        if not (run and (was_read or ran_under.spec.track)):
            return
        outputs = run_names.outputs_key(now.name.title, now.study.uid, trial.number, trial.timeline)
        with tempfile.TemporaryDirectory(prefix="tunery-mlflow-") as target:
            if folder := download_store(self._pool, run, outputs, Path(target), lambda: self._renew(now)):
                objective, taken = (ran_under.objectives[0].metric, []) if was_read else ("", list(trial.metrics))
                self._request(now, PrivateStore(name=name, folder=str(folder), objective=objective, taken=taken))

    def _send_store(self, now: _Pass, trial: TrialRecord, name: RunName) -> bool:
        """False if it has failed, which holds up no other. The trial's outputs are then kept."""
        try:
            self._copy_store(now, trial, name)
        except (WorkerError, OSError, RejectedError, TrackerError) as error:
            if isinstance(error, TrackerError):
                self._send_study(now)  # This raises if the whole tracker is down.
            if not self._failed_stores[name.key].failures:
                what = f"what trial {trial.number} of `{now.name.title}` logged"
                log.warning("tracker `%s` lacks %s, which stays in its outputs: %s", self._name, what, error)
            self._failed_stores[name.key].fail()
            return False
        del self._failed_stores[name.key]
        with self._repository.transaction(now.study.id, catch_up=False) as transaction:
            transaction.trial(trial.number).tracked_run = trial.run
        return True

    def _request(self, now: _Pass, item: Run | PrivateStore) -> str:
        self._renew(now)
        request, self._must_forget = Request(item=item, forget=self._must_forget), False
        return self._process.send(request, lambda: self._renew(now))

    def _renew(self, now: _Pass) -> None:
        if self._is_stopping():
            raise InterruptedPass
        if time.monotonic() > now.renewed_at + self._lease / 4:
            with self._database.write() as tx:
                if not tracked_studies.renew(tx, now.study.id, self._holder, self._lease, now.progress):
                    raise InterruptedPass
            now.renewed_at = time.monotonic()


def _reads_store(ran_under: Definition, trial: TrialRecord) -> bool:
    metrics = ran_under.metrics_on(ran_under.run_spec_for(trial.run_spec), trial.worker)
    return metrics.source == METRICS_SOURCE_MLFLOW
