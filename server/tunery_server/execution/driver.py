"""Takes on the studies that need a driver, and keeps the threads that do their work."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from tunery.errors import NotFoundError, UnavailableError
from tunery_server.config import Settings
from tunery_server.execution import cleaning
from tunery_server.execution.fleet import Fleet
from tunery_server.execution.follower import Follower
from tunery_server.execution.housekeeping import Housekeeping
from tunery_server.execution.launching import STEERED_LOOKAHEAD, Launched, launch_next
from tunery_server.execution.loop import Loop
from tunery_server.execution.ownership import Ownership
from tunery_server.store import runs, studies, trials
from tunery_server.store.records import StudyRecord
from tunery_server.studies.change import one_line
from tunery_server.studies.ledger import DeposedError, Ledger

log = logging.getLogger(__name__)

TICK = 0.25
HOUSEKEEPING_INTERVAL = 0.5
PAUSE_AFTER_ERROR = 2.0
STOP_SECONDS = 3.0

Situation = tuple[object, ...]


def _situation(study: StudyRecord) -> Situation:
    """All that decides whether there is something to launch. A metric point or a log chunk changes none of it."""
    unfinished = study.pending + study.running
    return (study.fence, study.revision, study.state, study.total, unfinished, study.queued, study.steered, study.jobs)


class Driver:
    def __init__(self, ledger: Ledger, fleet: Fleet, settings: Settings, *, drives_all: bool) -> None:
        """Without `drives_all`, it drives only the studies that it is asked to `attend`."""
        self._ledger = ledger
        self._fleet = fleet
        self._settings = settings
        self._drives_all = drives_all
        self._ownership = Ownership(ledger, settings.lease)
        self._housekeeping = Housekeeping(ledger)
        self._attended: set[int] = set()
        self._wake = threading.Event()
        self._pool = ThreadPoolExecutor(max_workers=32, thread_name_prefix="launch")
        self._loops: dict[str, Loop] = {}
        self._busy: set[int] = set()
        self._settled: dict[int, Situation] = {}
        """The situation in which a study last had nothing to launch."""
        self._again: set[int] = set()
        """Busy studies that are to be looked at again as soon as they are not."""
        self._stopping = False

    def start(self) -> None:
        """The first housekeeping is done on return, so that no caller sees a dead driver or a lapsed lease."""
        self._ownership.reap()
        self._housekeeping.catch_up()
        self._ledger.listener = self._on_change
        for name in self._fleet.members if self._drives_all else ():
            self._follow(name)
        self._loops["lease"] = Loop("lease", self._renew)
        self._loops["housekeeping"] = Loop("housekeeping", self._keep_house)
        self._loops["driver"] = Loop("driver", self._tick, self._wake)

    def attend(self, study_id: int) -> None:
        if not self._drives_all and study_id not in self._attended:
            self._attended.add(study_id)
            self._wake.set()

    def can_drive(self, study: StudyRecord) -> bool:
        workers = self._workers_needed(study, owned=False)
        return workers is not None and workers <= self._fleet.members.keys()

    def stop(self) -> None:
        """Jobs carry on, and the studies are free at once for the next manager."""
        self._stopping = True
        deadline = time.monotonic() + STOP_SECONDS
        loops = list(self._loops.values())
        for loop in loops:
            loop.stop()
        for loop in loops:
            loop.join(max(0, deadline - time.monotonic()))
        self._pool.shutdown(wait=False, cancel_futures=True)
        with suppress(UnavailableError):
            for study_id in list(self._ownership.fences):
                self._ownership.release(study_id)

    def _on_change(self, study: StudyRecord) -> None:
        owned = study.id in self._ownership.fences
        if (owned or study.needs_driver) and self._settled.get(study.id) != _situation(study):
            self._wake.set()
        if owned and study.jobs:
            for member in self._fleet.members.values():
                member.wake.set()

    def _renew(self) -> float:
        self._ownership.renew()
        return min(self._settings.lease / 4, 1.0)

    def _keep_house(self) -> float:
        self._ownership.reap()
        self._housekeeping.catch_up()
        self._housekeeping.prune()
        return HOUSEKEEPING_INTERVAL

    def _tick(self) -> float:
        if not (self._drives_all or self._attended):
            return 60
        fences = self._ownership.fences
        with self._ledger.database.read() as tx:
            needy = {study.id: study for study in studies.needing_driver(tx)}
        for study_id in [id_ for id_, fence in fences.items() if id_ not in needy or needy[id_].fence != fence]:
            self._let_go(study_id)
        for study in needy.values():
            try:
                self._consider(study)
            except NotFoundError:
                continue
        return TICK

    def _consider(self, study: StudyRecord) -> None:
        owned = study.id in self._ownership.fences
        if not owned and (study.driver not in (None, self._ownership.id) or not self._wants(study.id)):
            return
        if study.id in self._busy:
            self._again.add(study.id)
            return
        if owned and self._settled.get(study.id) == _situation(study):
            return
        workers = self._workers_needed(study, owned=owned)
        if workers is None or not workers <= self._fleet.members.keys():
            if owned:
                self._let_go(study.id)
            return
        if not owned and not self._ownership.claim(study.id):
            return
        for name in workers:
            self._follow(name)
        self._busy.add(study.id)
        self._pool.submit(self._work, study, self._ownership.fences[study.id])

    def _wants(self, study_id: int) -> bool:
        return not self._stopping and (self._drives_all or study_id in self._attended)

    def _workers_needed(self, study: StudyRecord, *, owned: bool) -> set[str] | None:
        """None for a study whose folder is on another manager's machine."""
        with self._ledger.database.read() as tx:
            definition = self._ledger.definition(tx, study)
            if study.name is None:
                return runs.workers_used(tx, study.id)
            workers = runs.workers_in_use(tx, study.id) if study.jobs else set()
            steered = trials.waiting(tx, study.id, steered=True, limit=STEERED_LOOKAHEAD) if study.steered else []
        specs = [definition.run_spec_for(trial.run_spec) for trial in steered]
        if not study.ended:
            specs.append(definition.spec.run)
        if self._drives_all and not owned and not all(map(self._fleet.directories.is_at_hand, specs)):
            return None
        return workers.union(*(spec.workers for spec in specs))

    def _follow(self, name: str) -> None:
        member, key = self._fleet.members[name], f"worker {name}"
        if key not in self._loops:
            follower = Follower(member, self._fleet, self._ledger, self._ownership, self._settings.max_log_size)
            self._loops[key] = Loop(key, follower.step, member.wake)
        member.wake.set()

    def _let_go(self, study_id: int) -> None:
        self._ownership.release(study_id)
        self._settled.pop(study_id, None)

    def _work(self, study: StudyRecord, fence: int) -> None:
        """In a thread of its own, since it may fit a model or delete many files."""
        try:
            if study.name is None and not study.jobs:
                cleaning.erase(self._ledger, self._fleet, study.id)
                return
            launched = launch_next(self._ledger, self._fleet, study.id, fence)
            self._settled[study.id] = _situation(study) if launched == Launched.NOTHING_TO_DO else ()
            if launched == Launched.ONE:
                self._again.add(study.id)
        except (DeposedError, NotFoundError, UnavailableError):
            self._again.discard(study.id)
        except Exception as error:
            log.exception("cannot drive study %s", study.name or study.uid)
            with suppress(Exception), self._ledger.change(study.id, fence=fence) as change:
                change.study.message = one_line(f"cannot start a trial: {error}")
            time.sleep(PAUSE_AFTER_ERROR)
        finally:
            self._busy.discard(study.id)
            if study.id in self._again:
                self._again.discard(study.id)
                self._wake.set()
