"""Compares the ledgers with what a client now reads. Each check yields a line for every breach that it finds."""

from collections import Counter
from pathlib import Path

from tests.faults.users import ASKED_TRIALS, MANAGED_TRIALS, PARALLEL, SLOTS


def lost_writes(client, told, entries):
    """Lost, or made twice."""
    for name in sorted(told.asked_studies):
        for trial in client.get_study(name).list_trials():
            points = trial.metric_log("progress")
            for number in range(1, trial.run_number + 1):
                run = name, trial.number, number
                if (stored := [point.value for point in points if point.run == number]) != told.reported[run]:
                    yield f"{run} reported {told.reported[run]}, and has {stored}"
    stored = {
        (study.name, trial.number, trial.run_number): trial.metrics["loss"]
        for study in map(client.get_study, told.asked_studies)
        for trial in study.list_trials("succeeded")
    }
    for run in stored.keys() | told.completed.keys():
        if stored.get(run) != told.completed.get(run):
            yield f"{run} was completed with {told.completed.get(run)}, and has {stored.get(run)}"
    added = {(trial.number, trial.metrics["loss"]) for trial in client.get_study("added").list_trials()}
    for number, value in added ^ set(told.added):
        yield f"added trial {number}, of {value}, is {'one too many' if (number, value) in added else 'missing'}"
    yield from _wrong_results(client, told, entries)


def _wrong_results(client, told, entries):
    printed = {(entry.study, entry.trial, entry.job.rpartition("-")[2]): entry.pid for entry in entries}
    killed = {(entry.study, entry.trial) for entry in entries if entry.event == "kill"}
    for name, seen in told.watched.items():
        for trial in client.get_study(name).list_trials():
            what, pid = f"trial {trial.number} of {name}", printed.get((name, trial.number, str(trial.run_number)))
            if trial.state.ended and seen.get(trial.number) != trial.state:
                yield f"{what} has {trial.state}, and its stream said {seen.get(trial.number)}"
            if trial.state == "succeeded":
                log = b"".join(data for run, data in trial.stream_logs() if run == trial.run_number).decode()
                if (log, trial.metrics) != (f"loss=0\nloss={pid}\n", {"loss": pid}):
                    yield f"{what} printed {pid}, and has {trial.metrics} and the log {log!r}"
                model = Path(trial.outputs.rpartition(":")[2], "model")
                if not (model.exists() and model.read_text() == f"{pid}\n"):
                    yield f"{what} wrote {model}, which is gone or wrong"
            elif trial.state.ended and (name, trial.number) not in killed:
                yield f"{what} was never killed, and has {trial.state}: {trial.message}"


def second_starts(told, entries):
    starts = Counter([*told.granted, *(entry.job for entry in entries if entry.event == "start")])
    return (f"{run} started {count} times" for run, count in starts.items() if count > 1)


def needless_runs(entries):
    """Only a kill, or its own failure to write to a full disk, may cost a trial its training."""
    events = Counter((entry.study, entry.trial, entry.event) for entry in entries)
    for (study, trial, event), count in events.items():
        if event == "start" and count > 1 + (causes := events[study, trial, "kill"] + events[study, trial, "crash"]):
            yield f"trial {trial} of {study} started {count} times, and had cause to start again {causes} times"


def stuck_trials(client):
    for study in client.list_studies():
        for trial in study.list_trials(["pending", "running"]):
            yield f"trial {trial.number} of {study.name} is {trial.state}: {trial.message}"
        if study.name != "added" and not study.state.ended:
            yield f"{study.name} has not ended"


def exceeded_budgets(client, told, entries):
    for names, limit in (told.asked_studies, ASKED_TRIALS), (told.watched, MANAGED_TRIALS):
        for name in names:
            given = {trial for study, trial, _ in told.granted if study == name}
            started = {entry.trial for entry in entries if entry.study == name}
            if (count := max(len(given | started), client.get_study(name).status().counts["total"])) > limit:
                yield f"{name} has {count} trials, and max_trials is {limit}"
    ending = {(entry.job, entry.pid) for entry in entries if entry.event != "start"}
    running = {}
    for entry in entries:
        if entry.event != "start":
            running.pop((entry.job, entry.pid), None)
            continue
        at_once = [each.study for each in (*running.values(), entry) if each.worker == entry.worker]
        if len(at_once) > SLOTS or at_once.count(entry.study) > PARALLEL:
            yield f"when {entry.job} started, programs of {at_once} were running"
        # Of one that a manager cancelled, only the start is known.
        if (entry.job, entry.pid) in ending:
            running[entry.job, entry.pid] = entry


def jobs_left(client, programs, hosts):
    yield from (f"{entry.job} still runs" for entry, _ in programs.running())
    yield from (f"{job} is still on its worker" for job in hosts.jobs_kept())
    yield from (f"{study.name} still counts jobs" for study in client.list_studies() if study.last_status.jobs)
    yield from (f"{worker.used} slots are still used" for worker in client.list_workers() if worker.used)
