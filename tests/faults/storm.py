"""Runs studies on several managers while a seeded series of faults hits them, and then says what went wrong."""

import contextlib
import random
import time
from collections import Counter
from dataclasses import dataclass

import tunery
from tests import rig
from tests.faults import checks, postgres
from tests.faults.copies import use_a_copy
from tests.faults.hosts import WORKERS, Hosts
from tests.faults.managers import TOKEN, ManagerProcess, set_trap, sprung
from tests.faults.proxy import Drops, Proxy
from tests.faults.users import Programs, Users
from tests.links import ProxyLink

LEASE = 1.0
GAP = 0.2
"""The mean pause after a fault. Freezes and restarts last beyond it, so faults overlap."""
WEIGHTS = {
    "kill a manager": 18,
    "freeze a manager": 12,
    "freeze before a commit": 9,
    "freeze before a submit": 7,
    "restart PostgreSQL": 4,
    "crash PostgreSQL": 6,
    "drop a reply": 26,
    "kill a program": 12,
    "kill a supervisor": 6,
    "kill the agent": 2,
    "cut a link to PostgreSQL": 5,
    "fill a disk": 6,
    "freeze a host": 5,
    "use a restored copy": 1,
}


def plan(count, seed):
    """Every kind comes once before any comes again."""
    rng = random.Random(seed)
    return (rng.sample(list(WEIGHTS), len(WEIGHTS)) + rng.choices(*zip(*WEIGHTS.items(), strict=True), k=count))[:count]


@dataclass
class Report:
    faults: Counter
    work: dict
    breaches: dict
    """For each promise that was broken, how."""


class Storm:
    def __init__(self, server, folder, seed, without="", managers=3, workers=("local", *WORKERS)):
        """It keeps one study running for each of `workers`."""
        self._server, self._folder, self._without, self._workers = server, folder, without, workers
        self._rng, self._size = random.Random(seed), managers
        # Short programs seldom overlap enough to need more slots than there are.
        self._drops, self._programs = Drops(), Programs(folder, seconds=4 if without == "slots" else 0.4)
        self._frozen = {}
        """For each frozen manager, what says that it is time to wake it."""
        self._lasting = {}
        """For each link, disk or host with a fault, what says that it is time to end that, and what does."""

    def run(self, faults):
        """Without fencing, it ends at the first write that fencing would have refused. Not every fault causes one."""
        with contextlib.ExitStack() as parts:
            self._start(parts)
            done = Counter()
            for fault in faults:
                # Where a client has given up, or nothing moves any more, the checks say why.
                if self._users.has_given_up or not self._strike(fault):
                    break
                done[fault] += 1
                if self._without == "fencing" and postgres.trespasses(self._url):
                    return self._judge(done, done.total())
                self._wait(lambda: False, self._rng.uniform(0, 2 * GAP))
            return self._judge(done, len(faults))

    def _start(self, parts):
        self._url = self._server.new_database()
        self._runs = parts.enter_context(contextlib.closing(postgres.Runs(self._url)))
        self._hosts = Hosts(self._folder, parts)
        self._config = {"manager": {"lease": LEASE}, "workers": self._hosts.workers}
        self._managers, self._links, self._addresses = [], [], []
        addresses = self._addresses
        parts.callback(lambda: [process.kill() for _, process in self._programs.running()])
        for number in range(self._size):
            self._links.append(link := parts.enter_context(contextlib.closing(ProxyLink(self._url))))
            manager = ManagerProcess(self._folder, link.url, self._config, hides_pid=number == 2, without=self._without)
            parts.callback(manager.kill)
            self._managers.append(manager)
            addresses.append(parts.enter_context(contextlib.closing(Proxy(manager, self._drops))).address)
        rig.until(lambda: all(manager.port for manager in self._managers))
        postgres.add_witness(self._url)
        if "agents" in self._workers:
            self._hosts.start_agent(addresses)
        parts.callback(lambda: [end() for _, end in self._lasting.values()])
        self._users = parts.enter_context(contextlib.closing(Users(addresses, self._programs, self._workers)))
        self._client = parts.enter_context(tunery.connect(addresses, token=TOKEN))
        self._wait(lambda: self._users.told.added and self._users.told.completed)
        self._wait(lambda: {entry.worker for entry in self._programs.entries()} == set(self._workers))

    def _strike(self, fault):
        """True once the fault has happened."""
        match fault.split():
            case ["kill", _, "manager"]:
                if manager := self._wait(self._victim):
                    manager.kill()
                    manager.start()
                return manager
            case ["freeze", _, "manager"]:
                if manager := self._wait(self._victim):
                    manager.freeze()
                    self._frozen[manager] = self._in_a_while()
                return manager
            case ["freeze", "before", _, place]:
                return self._freeze_before(place)
            case [how, "PostgreSQL"]:
                self._server.restart("fast" if how == "restart" else "immediate")
                return True
            case ["drop", *_]:
                self._drops.drop_one()
                return self._wait(lambda: self._drops.is_done)
            case ["kill", _, "agent"]:
                if is_awake := self._wait(lambda: ("host", "agents") not in self._lasting):
                    self._hosts.start_agent(self._addresses)
                return is_awake
            case ["cut", *_]:
                return self._begin("link", range(self._size), self._cut_link, seconds=[2, 4, 8, 14])
            case ["fill", *_]:
                return self._begin("disk", WORKERS, lambda name: self._hosts.disks[name].full(), seconds=[1, 2, 4, 12])
            case ["freeze", _, "host"]:
                return self._begin("host", WORKERS, self._freeze_host, seconds=[2, 4, 6, 12])
            case ["use", *_]:
                # The copy's own studies need room, and hosts that answer.
                self._wait(lambda: not (self._lasting or self._frozen))
                promoted = self._without == "read-only-copies"
                return self._wait(lambda: use_a_copy(self._url, self._folder, self._config, promoted=promoted))
            case ["kill", _, what]:
                return self._wait(lambda: self._programs.kill(self._rng, supervisor=what == "supervisor"))
        raise ValueError(fault)

    def _begin(self, kind, targets, fault, seconds):
        """Begins a fault that lasts. Of a disk or a host, only while it has a program running."""

        def choose():
            busy = {entry.worker for entry, _ in self._programs.running()}
            free = [each for each in targets if (kind, each) not in self._lasting and (kind == "link" or each in busy)]
            return free and [self._rng.choice(free)]

        if not (chosen := self._wait(choose)):
            return False
        (stack := contextlib.ExitStack()).enter_context(fault(chosen[0]))
        end = time.monotonic() + self._rng.choice(seconds)
        self._lasting[kind, chosen[0]] = lambda: time.monotonic() > end, stack.close
        return True

    @contextlib.contextmanager
    def _cut_link(self, number):
        """Sometimes the connections that were open never come back."""
        link = self._links[number]
        link.cut()
        yield
        if self._rng.random() < 0.3:
            link.forget()
        link.mend()

    @contextlib.contextmanager
    def _freeze_host(self, name):
        """The managers' own host freezes as a laptop sleeps, with all of them."""
        for manager in self._managers if name == "local" else ():
            if manager not in self._frozen:
                manager.freeze()
                self._frozen[manager] = lambda: ("host", "local") not in self._lasting
        with self._hosts.frozen(name):
            yield

    def _victim(self):
        """One manager is always left awake."""
        awake = [manager for manager in self._managers if manager not in self._frozen]
        return self._rng.choice(awake) if len(awake) > 1 else None

    def _freeze_before(self, place):
        if not self._wait(self._victim):
            return False
        set_trap(self._folder, place)
        if not (found := self._wait(lambda: sprung(self._folder, place))):
            return False
        pid, job = found
        manager = next(each for each in self._managers if each.pid == pid)
        rig.until(lambda: manager.is_frozen)
        # The worst moment to wake is when another manager has run the same job, and removed it.
        self._frozen[manager] = self._in_a_while() if place == "commit" else lambda: self._runs.is_closed(job)
        return True

    def _in_a_while(self):
        """Mostly past its lease, and now and then until its clients have left it."""
        end = time.monotonic() + self._rng.choice([0.5, 1.5, 2, 2, 2.5, 3, 6]) * LEASE
        return lambda: time.monotonic() > end

    def _wait(self, condition, seconds=rig.PATIENCE):
        """Ends the faults that are due meanwhile."""
        end = time.monotonic() + seconds
        for manager in self._managers:
            assert manager.exit_code is None, f"manager {manager.pid} ended unasked, with {manager.exit_code}"
        while not (value := condition()) and time.monotonic() < end:
            for key in [key for key, (is_due, _) in self._lasting.items() if is_due()]:
                self._lasting.pop(key)[1]()
            for manager in [each for each, is_due in self._frozen.items() if is_due() and each.exit_code is None]:
                manager.wake()
                del self._frozen[manager]
            time.sleep(0.05)
        return value

    def _judge(self, done, planned):
        users, client, told, hosts = self._users, self._client, self._users.told, self._hosts
        calmed = self._wait(lambda: not (self._frozen or self._lasting))
        for manager in self._managers:
            manager.wake()
        users.stop()
        stuck = [] if calmed and self._wait(lambda: users.have_stopped) else ["the studies did not end"]
        if done.total() < planned and not users.has_given_up:
            stuck.append(f"fault {done.total() + 1} found nothing to hit")
        users.finish_asked_studies()
        self._wait(lambda: stuck or not any(checks.jobs_left(client, self._programs, hosts)))
        if self._without == "fencing":
            self._wait(lambda: postgres.trespasses(self._url))  # The last manager to wake may not have written yet.
        entries = self._programs.entries()
        breaches = {
            "no call fails": told.errors,
            "no acknowledged write or output is lost or doubled": list(checks.lost_writes(client, told, entries)),
            "no run starts twice": list(checks.second_starts(told, entries)),
            "no training is wasted": list(checks.needless_runs(entries)),
            "no trial is stuck": [*stuck, *checks.stuck_trials(client)],
            "no budget is exceeded": list(checks.exceeded_budgets(client, told, entries)),
            "no job is left": list(checks.jobs_left(client, self._programs, hosts)),
            "only a study's driver writes its runs": postgres.trespasses(self._url),
        }
        reports = sum(map(len, told.reported.values()))
        work = {
            "acknowledged writes": len(told.granted) + reports + len(told.completed) + len(told.added),
            "client-driven studies": len(told.asked_studies),
            "managed studies": len(told.watched),
            "programs started": sum(entry.event == "start" for entry in entries),
        }
        return Report(done, work, {promise: lines for promise, lines in breaches.items() if lines})
