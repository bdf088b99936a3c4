"""How long others wait when a manager dies or freezes, at default settings: `python -m tests.faults.takeover`."""

import contextlib
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg

import tunery
from tests.faults.managers import TOKEN, ManagerProcess, set_trap, sprung
from tests.faults.postgres import Postgres, query
from tests.rig import gated, managed, open_gate, spec, starts, until

WAITERS = 8


@contextlib.contextmanager
def pair(folder, url, config, host=""):
    """A manager that drives study `s`, in which one trial runs, and a second manager that stands by."""
    with contextlib.ExitStack() as parts:
        parts.callback(open_gate, folder)
        parts.callback((first := ManagerProcess(folder, url, config, host=host)).kill)
        with tunery.connect(first.address, token=TOKEN) as client:
            study = client.create_study(managed(gated(folder), 2))
            until(lambda: starts(folder) and study.list_trials()[0].metrics)
        parts.callback((second := ManagerProcess(folder, url, config)).kill)
        yield first, second


def drives(manager, study):
    return study.status().driver.endswith(f":{manager.pid}")


def freeze_with_a_line(manager, url, study, pool):
    """Freezes it inside a transaction on a study, with more of its own in line for that lock. Returns the calls."""
    waiting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
    with psycopg.connect(url) as holder:
        holder.execute("SELECT FROM studies WHERE name = %s FOR UPDATE", [study.name])
        calls = [pool.submit(study.add_trial, {"x": n / 100}, n) for n in range(WAITERS)]
        until(lambda: query(url, waiting)[0][0] >= WAITERS)
        manager.freeze()
    return calls


def _seconds(action):
    start = time.monotonic()
    action()
    return time.monotonic() - start


def _takeover(folder, url, host, fault):
    with pair(folder, url, {}, host) as (first, second), tunery.connect(second.address, token=TOKEN) as client:
        study = client.get_study("s")
        if fault == "commit":
            set_trap(folder, "commit")
            open_gate(folder)
            until(lambda: sprung(folder, "commit"))
        else:
            getattr(first, fault)()
        seconds = _seconds(lambda: until(lambda: drives(second, study)))
        open_gate(folder)
        study.wait(60)
        return seconds


def _blocked(folder, url, own):
    with (
        pair(folder, url, {}) as (first, second),
        tunery.connect([first.address, second.address], token=TOKEN) as client,
        tunery.connect(second.address, token=TOKEN) as other,
        ThreadPoolExecutor(WAITERS) as pool,
    ):
        calls = freeze_with_a_line(first, url, client.create_study(spec(name="shared")), pool)
        if own:
            return _seconds(lambda: [call.result() for call in calls])
        return _seconds(lambda: other.get_study("shared").add_trial({"x": 1}, 1))


CASES = {
    "killed, on the same host: another drives": (_takeover, "", "kill"),
    "killed, on another host: another drives": (_takeover, "elsewhere", "kill"),
    "frozen: another drives": (_takeover, "elsewhere", "freeze"),
    "frozen before a commit: another drives": (_takeover, "elsewhere", "commit"),
    f"frozen with {WAITERS} transactions on one study: a write to it through another is answered": (_blocked, False),
    "frozen: its own clients' calls are answered by another": (_blocked, True),
}

if __name__ == "__main__":
    with contextlib.closing(Postgres()) as server:
        for name, (case, *arguments) in CASES.items():
            times = []
            for _ in range(3):
                with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
                    times.append(case(Path(folder), server.new_database(), *arguments))
                    time.sleep(0.3)  # Its trial has yet to see the gate.
            print(f"{min(times):4.1f} to {max(times):4.1f} s  {name}", flush=True)
