"""Claims the studies that need a driver, and runs the threads that schedule and reconcile their trials."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent import futures
from contextlib import suppress

from tunery.errors import NotFoundError, UnavailableError
from tunery_server.config import ManagerSettings
from tunery_server.execution import gc, homes
from tunery_server.execution.expiry import Expiry
from tunery_server.execution.ownership import Ownership
from tunery_server.execution.pool.registry import WorkerPool
from tunery_server.execution.runs.reconciler import Reconciler
from tunery_server.execution.scheduling.fair_queue import FairQueue
from tunery_server.execution.scheduling.inputs import CLIENT_LAUNCHED_LOOKAHEAD
from tunery_server.execution.scheduling.move_trials import TrialMover
from tunery_server.execution.scheduling.start_trials import StartResult, start_next
from tunery_server.execution.threads import PeriodicThread, in_thread
from tunery_server.search import AlgorithmError
from tunery_server.store import runs, studies, trials
from tunery_server.store.engine.lock_breaker import LockBreaker
from tunery_server.store.engine.outages import DatabaseFullError
from tunery_server.store.records import StudyRecord, TrialRecord
from tunery_server.studies.repository import DeposedError, Repository
from tunery_server.studies.transaction import one_line
from tunery_workers import WorkerError

log = logging.getLogger(__name__)

TICK, LONGEST_TICK = 0.25, 1.0
REST_AFTER_TICK = 100
"""After a pass over all studies, the driver sleeps this many times as long as the pass took."""
EXPIRY_INTERVAL = 0.5
PAUSE_AFTER_ERROR = 2.0
STOP_SECONDS = 3.0
PROBE_SECONDS = 10.0
RESCHEDULE_INTERVAL = 0.5
MAX_SILENCE = 2.0
"""How long a frozen manager keeps its locks on PostgreSQL."""

Situation = tuple[object, ...]


def _situation(study: StudyRecord, only: frozenset[int] | None) -> Situation:
    """All that decides whether there is a trial to start. A metric point or a log chunk changes none of it."""
    unfinished = study.pending + study.running
    counts = (study.total, study.abandoned, unfinished, study.queued, study.client_launched, study.jobs)
    return (study.fence, study.revision, study.state, study.limit_reached, counts, only)


class Driver:
    def __init__(
        self, repository: Repository, pool: WorkerPool, settings: ManagerSettings, *, drives_all: bool
    ) -> None:
        """Without `drives_all`, it drives only what `drive_study` and `drive_trial` ask for."""
        self._repository = repository
        self._pool = pool
        self._settings = settings
        self._drives_all = drives_all
        self._ownership = Ownership(
            repository, settings.lease, pool.home, pool.installation.scope, is_driver=drives_all
        )
        self._expiry = Expiry(repository, pool.installation.place)
        self._silence = min(MAX_SILENCE, max(settings.lease / 2, 0.5))
        self._lock_breaker = LockBreaker(repository.database, self._silence)
        self._requested: dict[int, frozenset[int] | None] = {}
        """None for a whole study; otherwise the queued trials to run besides its client-launched ones."""
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._executor = futures.ThreadPoolExecutor(max_workers=32, thread_name_prefix="scheduler")
        self._threads: dict[str, PeriodicThread] = {}
        self._reconcilers: list[Reconciler] = []
        self._reconciled_since: dict[str, float] = {}
        self._rescheduler = TrialMover(repository, pool.members)
        self._busy: set[int] = set()
        self._settled: dict[int, Situation] = {}
        """The situation in which a study last had no trial to start."""
        self._reconciled_in: dict[int, Situation] = {}
        """The situation in which a study last woke the reconcilers."""
        self._fair_queue = FairQueue()
        self._again: set[int] = set()
        """Busy studies that are to be looked at again as soon as they are not."""
        self._stopping = False
        self._must_register = any(member.host for member in pool.members.values())

    def start(self) -> None:
        """What has expired is dealt with before it returns, so that no caller sees a dead driver or a lapsed lease."""
        if self._drives_all:
            self._register_home()
        if not self._repository.database.file:
            self._threads["lock breaker"] = PeriodicThread("lock breaker", self._break_locks)
        # On a full disk, studies can still be read.
        with suppress(UnavailableError):
            self._ownership.reap()
            self._expiry.catch_up()
        self._repository.listeners.append(self._on_change)
        for name in self._pool.members if self._drives_all else ():
            self._start_reconciler(name)
        self._threads["lease"] = PeriodicThread("lease", self._renew)
        self._threads["expiry"] = PeriodicThread("expiry", self._expire)
        self._threads["rescheduler"] = PeriodicThread("rescheduler", self._reschedule)
        self._threads["driver"] = PeriodicThread("driver", self._tick, self._wake)

    def drive_study(self, study_id: int) -> None:
        with self._lock:
            self._request(study_id, None)

    def drive_trial(self, trial: TrialRecord) -> None:
        """Runs this trial and the study's client-launched ones, and reconciles its jobs, but starts no other."""
        with self._lock:
            if (only := self._requested.get(trial.study_id, frozenset())) is not None:
                self._request(trial.study_id, only | {trial.number} if trial.queued else only - {trial.number})

    def probe(self, names: Sequence[str]) -> None:
        """Gives the workers that have never been polled a few seconds for that."""
        for name in names:
            self._start_reconciler(name)
        for name in names:
            deadline = self._reconciled_since[name] + PROBE_SECONDS
            self._pool.members[name].health.polled.wait(max(deadline - time.monotonic(), 0))

    def can_drive(self, study: StudyRecord) -> bool:
        workers = self._workers_needed(study, owned=False)
        return workers is not None and workers <= self._pool.members.keys()

    def stop(self) -> None:
        """Jobs carry on, and the studies are free at once for the next manager."""
        self._stopping = True
        deadline = time.monotonic() + STOP_SECONDS
        threads = list(self._threads.values())
        for thread in threads:
            thread.stop()
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        # An interrupt may have been stored a moment ago, and its jobs must not run on.
        cancels = [in_thread(reconciler.send_cancels) for reconciler in self._reconcilers]
        futures.wait(cancels, max(0, deadline - time.monotonic()))
        self._executor.shutdown(wait=False, cancel_futures=True)
        with suppress(UnavailableError):
            for study_id in list(self._ownership.fences):
                self._ownership.release(study_id)
        self._lock_breaker.close()

    def _request(self, study_id: int, only: frozenset[int] | None) -> None:
        if not self._drives_all and (study_id, only) not in self._requested.items():
            self._register_home()
            self._requested[study_id] = only
            self._wake.set()

    def _register_home(self) -> None:
        if self._must_register:
            with suppress(UnavailableError):
                homes.register(self._repository.database, self._pool.home)
                self._must_register = False

    def _is_settled(self, study: StudyRecord) -> bool:
        return self._settled.get(study.id) == _situation(study, self._requested.get(study.id))

    def _on_change(self, study: StudyRecord) -> None:
        owned = study.id in self._ownership.fences
        if (owned or study.needs_driver) and not self._is_settled(study):
            self._wake.set()
        # A metric point or a log chunk gives no reconciler anything to do.
        if owned and study.jobs and self._reconciled_in.get(study.id) != (now := _situation(study, None)):
            self._reconciled_in[study.id] = now
            for member in self._pool.members.values():
                member.wake.set()

    def _renew(self) -> float:
        self._ownership.renew()
        return min(self._settings.lease / 4, 1.0)

    def _break_locks(self) -> float:
        if ended := self._lock_breaker.evict():
            log.warning("a manager has fallen silent; ended %d of its transactions", ended)
        return self._silence / 4

    def _expire(self) -> float:
        self._expiry.notice_failover()
        self._ownership.reap()
        self._expiry.catch_up()
        self._expiry.prune()
        return EXPIRY_INTERVAL

    def _reschedule(self) -> float:
        started = time.thread_time()
        self._rescheduler.step(dict(self._ownership.fences))
        return max(RESCHEDULE_INTERVAL, REST_AFTER_TICK * (time.thread_time() - started))

    def _tick(self) -> float:
        if not (self._drives_all or self._requested):
            return 60
        started = time.thread_time()
        with self._repository.database.read() as tx:
            found = studies.needing_driver(tx)
        stored_fences = {study.id: study.fence for study in found}
        for study_id, fence in list(self._ownership.fences.items()):
            if stored_fences.get(study_id) != fence:
                with suppress(DatabaseFullError):
                    self._release(study_id)
        situations = [(study, _situation(study, self._requested.get(study.id))) for study in found]
        first_for_gpus = {member.gpu_queue.first for member in self._pool.members.values()}
        for study in self._fair_queue.due(situations, first_for_gpus):
            with suppress(NotFoundError, DatabaseFullError):
                self._consider(study)
        return min(max(TICK, REST_AFTER_TICK * (time.thread_time() - started)), LONGEST_TICK)

    def _consider(self, study: StudyRecord) -> None:
        owned = study.id in self._ownership.fences
        if not owned and (study.driver not in (None, self._ownership.id) or self._stopping or not self._wants(study)):
            return
        if study.id in self._busy:
            self._again.add(study.id)
            return
        if owned and self._is_settled(study):
            return
        workers = self._workers_needed(study, owned=owned)
        if workers is None or not workers <= self._pool.members.keys() or not self._wants(study):
            if owned:
                self._release(study.id)
            else:
                self._fair_queue.join(study.id, _situation(study, self._requested.get(study.id)), None)
            return
        if not owned and not self._ownership.claim(study.id):
            return
        for name in workers:
            self._start_reconciler(name)
        self._busy.add(study.id)
        self._executor.submit(self._drive, study, self._ownership.fences[study.id], frozenset(workers))

    def _wants(self, study: StudyRecord) -> bool:
        if study.id not in self._requested:
            return self._drives_all
        # Holding a study with nothing to do for it would keep out a manager that runs all of it.
        return self._runs_own_trials(study) or bool(study.jobs or study.client_launched)

    def _runs_own_trials(self, study: StudyRecord) -> bool:
        """Whether the study's `run` section is in use here."""
        return self._requested.get(study.id) != frozenset()

    def _workers_needed(self, study: StudyRecord, *, owned: bool) -> set[str] | None:
        """None for a study whose folder is on another manager's machine."""
        with self._repository.database.read() as tx:
            definition = self._repository.definition(tx, study)
            if study.name is None:
                return set() if study.original_scope else runs.workers_used(tx, study.id)
            workers = runs.workers_in_use(tx, study.id) if study.jobs else set()
            client_launched = (
                trials.waiting(tx, study.id, client_launched=True, limit=CLIENT_LAUNCHED_LOOKAHEAD)
                if study.client_launched
                else []
            )
        specs = [definition.run_spec_for(trial.run_spec) for trial in client_launched]
        if not study.ended and self._runs_own_trials(study):
            specs.append(definition.spec.run)
        if self._drives_all and not owned and not all(map(self._pool.directories.is_at_hand, specs)):
            return None
        return workers.union(*(spec.workers for spec in specs))

    def _start_reconciler(self, name: str) -> None:
        member, key = self._pool.members[name], f"worker {name}"
        with self._lock:
            if key not in self._threads:
                reconciler = Reconciler(
                    member, self._pool, self._repository, self._ownership, self._settings.max_log_size
                )
                self._reconcilers.append(reconciler)
                self._reconciled_since[name] = time.monotonic()
                self._threads[key] = PeriodicThread(key, reconciler.step, member.wake)
        member.wake.set()

    def _release(self, study_id: int) -> None:
        self._ownership.release(study_id)
        self._settled.pop(study_id, None)
        self._reconciled_in.pop(study_id, None)
        self._leave_gpu_queues(study_id)

    def _leave_gpu_queues(self, study_id: int) -> None:
        """Otherwise GPUs would stand idle for a few seconds when its turn came."""
        for member in self._pool.members.values():
            member.gpu_queue.leave(study_id)

    def _drive(self, study: StudyRecord, fence: int, workers: frozenset[str]) -> None:
        """In a thread of its own, since it may fit a model or delete many files."""
        try:
            if study.name is None and (study.original_scope or not study.jobs):
                gc.erase(self._repository, self._pool, study.id)
                return
            only = self._requested.get(study.id)
            result = start_next(self._repository, self._pool.members, study.id, fence, only)
            self._settled[study.id] = _situation(study, only) if result is StartResult.NOTHING_TO_DO else ()
            if result is StartResult.NOTHING_TO_DO:
                self._leave_gpu_queues(study.id)
            if result is StartResult.NO_SLOT:
                self._fair_queue.join(study.id, _situation(study, only), workers)
            if result is StartResult.STARTED:
                self._again.add(study.id)
        except (DeposedError, NotFoundError, UnavailableError):
            self._again.discard(study.id)
        except AlgorithmError:
            # The study's message says so.
            time.sleep(PAUSE_AFTER_ERROR)
        except WorkerError as error:
            # The worker's own reconciler has said so already.
            log.debug("cannot yet remove what study %s left: %s", study.uid, error)
            time.sleep(PAUSE_AFTER_ERROR)
        except Exception as error:
            log.exception("cannot drive study %s", study.name or study.uid, extra={"study": study.name or study.uid})
            with suppress(Exception), self._repository.transaction(study.id, fence=fence) as transaction:
                transaction.study.message = one_line(f"cannot start a trial: {error}")
            time.sleep(PAUSE_AFTER_ERROR)
        finally:
            self._busy.discard(study.id)
            if study.id in self._again:
                self._again.discard(study.id)
                self._wake.set()
