"""How soon the manager stores what real local trials print: with 1,000 running, and beside one that prints 1 GB."""

import argparse
import random
import threading
import time

import tunery
from benchmarks.service.contenders import STUDY
from benchmarks.service.rig import Served, median_and_worst, seconds_of, served

# bash can wait and tell the time with no other process.
TICKER = "exec 9<> <(:); while :; do echo step=$((++n)) loss=1 at=$EPOCHREALTIME; read -t $PAUSE -u 9; done"
LINE = "2026-01-01 12:00:00 INFO loader: read another shard of the training set, and found nothing to say about it"


def tickers(manager: Served, count: int, pause: float) -> tunery.Study:
    run = {"command": ["bash", "-c", TICKER], "env": {"PAUSE": str(pause)}}
    budget = {"max_trials": count, "parallel": count}
    study = manager.client.create_study(
        {"name": "tick", **STUDY, "early_stopping": "median", "budget": budget, "run": run}
    )
    while study.status().counts["running"] < count:
        time.sleep(0.5)
    return study


def delays(study: tunery.Study, since: float) -> str:
    trials = study.list_trials()
    points = [point for trial in random.sample(trials, min(100, len(trials))) for point in trial.metric_log("at")]
    found = median_and_worst([point.time.timestamp() - point.value for point in points if point.value > since])
    return "a line is stored in {:.2f} s (95%: {:.2f})".format(*found)


def many(count: int, seconds: float) -> None:
    with served(slots=count) as manager:
        start = time.time()
        study = tickers(manager, count, 10)
        since, share = time.time(), manager.share_of_a_core(seconds)
        said = f"{delays(study, since)}, {share:.0%} of a core, {manager.peak_megabytes():.0f} MB"
        print(f"{count:,} running, all started in {since - start:.0f} s: {said}")


def beside_a_flood(gigabytes: float) -> None:
    with served(slots=11) as manager:
        ticking = tickers(manager, 10, 0.47)
        own = manager.client.create_study({"name": "own", **STUDY}).suggest()

        def watch(over: threading.Event) -> str:
            since, times = time.time(), []
            while not over.wait(0.02):
                times.append(1000 * seconds_of(lambda: own.report(1.0)))
            calls = "a client's report takes {:.1f} ms (95%: {:.1f})".format(*median_and_worst(times))
            return f"{delays(ticking, since)}; {calls}; {manager.peak_megabytes():.0f} MB; {time.time() - since:.0f} s"

        threading.Timer(10, (over := threading.Event()).set).start()
        print("alone:", watch(over))
        command = f"yes '{LINE}' | head -c {int(gigabytes * 1e9)}; printf '\\nloss=7\\n'"
        flood = manager.client.create_study(
            {"name": "flood", **STUDY, "budget": {"max_trials": 1}, "run": {"command": command}}
        )
        over.clear()
        threading.Thread(target=lambda: (flood.wait(), over.set())).start()
        print(f"beside a trial that prints {gigabytes:g} GB:", watch(over))
        assert flood.best_trial().metrics == {"loss": 7}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--running", type=int, nargs="*", default=[10, 1000])
    parser.add_argument("--gigabytes", type=float, default=1)
    args = parser.parse_args()
    for count in args.running:
        many(count, 25)
    if args.gigabytes:
        beside_a_flood(args.gigabytes)


if __name__ == "__main__":
    main()
