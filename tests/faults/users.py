"""The clients and the trial program. Each keeps its own ledger of what it did, and of what it was told."""

import contextlib
import itertools
import threading
from collections import defaultdict
from dataclasses import dataclass, field

import psutil

import tunery
from tests.faults.managers import TOKEN
from tests.rig import managed, spec, write_files
from tunery.errors import FailedPreconditionError

ASKED_TRIALS = 12
MANAGED_TRIALS = 4
PARALLEL = 2
SLOTS = 3
"""Of each worker. Fewer than the two studies on `local` would use together."""
PAUSE = 0.1

# Its job's name stands for the run. Over ssh that begins its mark, and elsewhere it ends its supervisor's arguments.
PROGRAM = """\
case $TUNERY_JOB_MARK in
*.*) job=${TUNERY_JOB_MARK%%.*} ;;
*) job=$(tr '\\0' '\\n' < /proc/$PPID/cmdline | tail -n 1) ;;
esac
echo "start $job $TUNERY_STUDY $TUNERY_TRIAL $$" >> "$1"
echo loss=0
sleep $2
if ! echo $$ > "$TUNERY_OUTPUT_DIR/model"; then
    echo "crash $job $TUNERY_STUDY $TUNERY_TRIAL $$" >> "$1"
    echo "No space left on device"
    exit 1
fi
echo "end $job $TUNERY_STUDY $TUNERY_TRIAL $$" >> "$1"
echo loss=$$
"""


@dataclass(frozen=True)
class Entry:
    event: str
    job: str
    study: str
    trial: int
    pid: int

    @property
    def worker(self):
        return self.study.split("-")[1]


class Programs:
    """The trial program's ledger. Appends to one file are in the order in which they happened."""

    def __init__(self, folder, seconds):
        self._ledger = folder / "programs.ledger"
        self._ledger.touch()
        self.directory = str(write_files(folder / "code", {"trial.sh": PROGRAM}))
        self.command = ["sh", "trial.sh", str(self._ledger), str(seconds)]

    def entries(self):
        rows = map(str.split, self._ledger.read_text().rpartition("\n")[0].splitlines())
        return [Entry(event, job, study, int(trial), int(pid)) for event, job, study, trial, pid in rows]

    def running(self):
        found = []
        last = {entry.pid: entry for entry in self.entries()}
        for entry in (entry for entry in last.values() if entry.event == "start"):
            with contextlib.suppress(psutil.Error):
                if (process := psutil.Process(entry.pid)).cmdline()[1:] == self.command[1:]:
                    found.append((entry, process))
        return found

    def kill(self, rng, *, supervisor):
        """False if none was running. One whose supervisor is killed runs on until a manager ends it."""
        if not (running := self.running()):
            return False
        entry, process = rng.choice(running)
        with contextlib.suppress(psutil.Error):
            victim = process.parent() if supervisor else process
            if victim and (victim is process or any(word.endswith(entry.job) for word in victim.cmdline())):
                with self._ledger.open("a") as ledger:
                    ledger.write(f"kill {entry.job} {entry.study} {entry.trial} {entry.pid}\n")
                victim.kill()
                return True
        return False


@dataclass
class Told:
    """What the managers acknowledged. A run is a study's name, a trial's number and the run's."""

    asked_studies: set = field(default_factory=set)
    granted: list = field(default_factory=list)
    reported: dict = field(default_factory=lambda: defaultdict(list))
    completed: dict = field(default_factory=dict)
    added: list = field(default_factory=list)
    watched: dict = field(default_factory=dict)
    """For each managed study, the last state of each trial that its stream gave."""
    errors: list = field(default_factory=list)


class Users:
    def __init__(self, addresses, programs, workers):
        self.told = Told()
        self.has_given_up = False
        self._programs = programs
        self._values = itertools.count(1)
        self._stopping = threading.Event()
        habits = [(self._ask, None), (self._ask, "2s"), (self._add,)]
        habits += [(self._manage, worker, letter) for worker, letter in zip(workers, "abcd", strict=False)]
        self._clients = [
            tunery.connect(addresses[n % len(addresses) :] + addresses, token=TOKEN, patience=600)
            for n in range(len(habits))
        ]
        self._threads = [
            threading.Thread(target=self._live, args=(client, *habit), daemon=True)
            for client, habit in zip(self._clients, habits, strict=True)
        ]
        for thread in self._threads:
            thread.start()

    def stop(self):
        """They finish the trials and the managed studies that they have begun."""
        self._stopping.set()

    @property
    def have_stopped(self):
        return not any(thread.is_alive() for thread in self._threads)

    def finish_asked_studies(self):
        for name in self.told.asked_studies:
            study = self._clients[0].get_study(name)
            while self._run_one(study, None):
                pass

    def close(self):
        self.stop()
        for client in self._clients:
            client.close()

    def _live(self, client, habit, *arguments):
        try:
            habit(client, *arguments)
        except Exception as error:
            self.has_given_up = True
            self.told.errors.append(f"{habit.__name__[1:]}: {error!r}")

    def _ask(self, client, lease):
        """Two of these share each study."""
        for number in itertools.count(1):
            study = client.create_study(spec(name=f"asked-{number}", budget={"max_trials": ASKED_TRIALS}))
            self.told.asked_studies.add(study.name)
            while self._run_one(study, lease):
                if self._stopping.wait(2 * PAUSE):
                    return

    def _run_one(self, study, lease):
        if not (trial := study.suggest(lease=lease)):
            return False
        self.told.granted.append(run := (study.name, trial.number, trial.run_number))
        try:
            for _ in range(2):
                # With no step, a report that counted twice would make two points.
                trial.report({"progress": (value := next(self._values))})
                self.told.reported[run].append(value)
            trial.complete(value := next(self._values))
            self.told.completed[run] = value
        except FailedPreconditionError as error:
            # Only a run whose lease has lapsed may be refused.
            if not lease:
                self.told.errors.append(f"{run}: {error}")
        return True

    def _add(self, client):
        study = client.create_study(spec(name="added"))
        while not self._stopping.wait(PAUSE):
            trial = study.add_trial({"x": 1 / (value := next(self._values))}, value)
            self.told.added.append((trial.number, value))

    def _manage(self, client, worker, letter):
        for number in itertools.count(1):
            if self._stopping.is_set():
                return
            name, budget = f"managed-{worker}-{letter}{number}", {"parallel": PARALLEL, "max_failed": MANAGED_TRIALS}
            run = {"retries": 3, "workers": [worker], "directory": self._programs.directory}
            study = client.create_study(managed(self._programs.command, MANAGED_TRIALS, budget, run, name=name))
            seen = self.told.watched[name] = {}
            for _, trials in study.watch():
                seen.update({trial.number: trial.state for trial in trials})
