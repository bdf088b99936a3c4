"""What a suggestion costs, and what it costs others. Run it as `python -m benchmarks.search.cost`."""

import multiprocessing
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from multiprocessing.synchronize import Event

import tunery
from benchmarks.search.own import Tunery
from benchmarks.search.peers import Optuna
from benchmarks.search.problems import bbob

PROBLEM = bbob(8, 10)
STUDY = {"objective": {"metric": "loss", "goal": "minimize"}, "parameters": PROBLEM.parameters}


def cpu_ms(tuner: Tunery | Optuna, function: Callable, rounds: int) -> float:
    """The mean for a suggestion and its result. A median would hide a slow one in three."""
    start = time.process_time()
    for _ in range(rounds):
        tuner.tell([function(point) for point in tuner.ask(1)])
    return (time.process_time() - start) * 1000 / rounds


def at_100_trials() -> None:
    times: dict[str, list[float]] = {"auto": [], "Optuna GP": []}
    for seed in range(3):
        tuners = Tunery("auto", PROBLEM.parameters, seed), Optuna("GPSampler", PROBLEM.parameters, seed)
        for each, tuner in zip(times.values(), tuners, strict=True):
            cpu_ms(tuner, PROBLEM.make(seed), 94)
            each.append(cpu_ms(tuner, PROBLEM.make(seed), 12))
    compare("100 trials", times)


def at_10_000_trials() -> None:
    function, rng = PROBLEM.make(0), random.Random(0)
    points = [{name: rng.uniform(-5, 5) for name in PROBLEM.parameters} for _ in range(10_000)]
    tuners = {"auto": Tunery("auto", PROBLEM.parameters, 0), "Optuna TPE": Optuna("TPESampler", PROBLEM.parameters, 0)}
    for tuner in tuners.values():
        tuner.add(points, list(map(function, points)))
        cpu_ms(tuner, function, 2)
    compare("10,000 trials", {name: [cpu_ms(tuner, function, 30)] for name, tuner in tuners.items()})


def compare(what: str, times: dict[str, list[float]]) -> None:
    (_, own), (peer, other) = ((name, statistics.mean(each)) for name, each in times.items())
    print(f"CPU for a suggestion at {what}: {own:.0f} ms; {peer} {other:.0f} ms; ratio {own / other:.2f}")


def keep_fitting(client: tunery.Client, ready: Event, stop: Event) -> None:
    function = PROBLEM.make(0)
    study = client.create_study(
        {**STUDY, "name": "fitting", "algorithm": {"name": "gp", "settings": {"handover": 10**6}}}
    )
    for trial in study.suggest_many(100):
        trial.complete(function(trial.parameters))
    while not stop.is_set():
        # A batch, so that the manager does nothing but fit and choose, and writes little.
        for trial in study.suggest_many(16):
            trial.complete(function(trial.parameters))
        ready.set()


def reports_beside_a_fit() -> None:
    with tempfile.TemporaryDirectory() as home:
        os.environ["TUNERY_HOME"] = home
        with tunery.connect() as client:
            trial = client.create_study({**STUDY, "name": "reporting"}).suggest()

            def report_ms() -> str:
                times = []
                for _ in range(500):
                    time.sleep(0.01)
                    start = time.perf_counter()
                    trial.report(1.0)
                    times.append((time.perf_counter() - start) * 1000)
                return f"median {statistics.median(times):.1f} ms, 99th percentile {sorted(times)[-5]:.1f} ms"

            print(f"A report, alone: {report_ms()}")
            context = multiprocessing.get_context("spawn")
            ready, stop = context.Event(), context.Event()
            (other := context.Process(target=keep_fitting, args=(client, ready, stop))).start()
            ready.wait()
            print(f"A report, while another study fits without a pause: {report_ms()}")
            stop.set()
            other.join()


if __name__ == "__main__":
    at_100_trials()
    at_10_000_trials()
    reports_beside_a_fit()
