"""Measures tunery beside a peer, in turns and in one run, and prints the medians with their ratio."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import optuna

import tunery

NAMES = [f"x{index}" for index in range(5)]
STUDY = {
    "objective": {"metric": "loss", "goal": "minimize"},
    "parameters": {name: {"type": "float", "min": -5, "max": 5} for name in NAMES},
    "algorithm": "random",
}
NO_OP = ["sh", "-c", "echo loss=1"]
TUNERY = str(Path(sys.executable).with_name("tunery"))


@contextmanager
def fresh_home() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as home:
        os.environ["TUNERY_HOME"] = home
        yield home


def seconds_each(action: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        action()
    return (time.perf_counter() - start) / count


def tunery_loop(trials: int) -> float:
    """The default client: over gRPC to a manager in another process, with leases and a synced commit a call."""
    with fresh_home(), tunery.connect() as client:
        study = client.create_study({"name": "loop", **STUDY})

        def one() -> None:
            trial = study.suggest()
            assert trial
            trial.complete({"loss": sum(value**2 for value in trial.parameters.values())})

        seconds = seconds_each(one, trials)
        assert study.status().counts["succeeded"] == trials
        return seconds


def optuna_loop(trials: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        study = optuna.create_study(storage=f"sqlite:///{folder}/optuna.db", sampler=optuna.samplers.RandomSampler())

        def one() -> None:
            trial = study.ask()
            study.tell(trial, sum(trial.suggest_float(name, -5, 5) ** 2 for name in NAMES))

        return seconds_each(one, trials)


def managed(trials: int) -> float:
    """One trial at a time, from creating the study until its last job is gone."""
    with fresh_home(), tunery.connect() as client:
        spec = {"name": "managed", **STUDY, "budget": {"max_trials": trials}, "run": {"command": NO_OP}}
        seconds = seconds_each(lambda: client.create_study(spec).wait(), 1)
        assert client.get_study("managed").status().counts["succeeded"] == trials
        return seconds / trials


def process(command: list[str], count: int) -> float:
    return seconds_each(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True), count)


def in_turns(rounds: int, ours: Callable[[], float], theirs: Callable[[], float]) -> tuple[float, float]:
    times = [(ours(), theirs()) for _ in range(rounds)]
    return statistics.median(pair[0] for pair in times), statistics.median(pair[1] for pair in times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--trials", type=int, default=300)
    args = parser.parse_args()
    os.environ.pop("TUNERY_ADDRESS", None)
    optuna.logging.set_verbosity(optuna.logging.WARNING)

    ours, theirs = in_turns(args.rounds, lambda: tunery_loop(args.trials), lambda: optuna_loop(args.trials))
    print(
        f"suggest and complete: tunery {1 / ours:.0f} trials/s, "
        f"Optuna {optuna.__version__} on SQLite {1 / theirs:.0f}: {theirs / ours:.1f} times as many"
    )
    few = max(args.trials // 5, 1)
    ours, theirs = in_turns(args.rounds, lambda: managed(few), lambda: process(NO_OP, few))
    print(
        f"a managed no-op trial: {ours * 1000:.0f} ms, its process alone {theirs * 1000:.1f} ms: "
        f"{(ours - theirs) * 1000:.0f} ms more"
    )
    import_grpc = [sys.executable, "-c", "import grpc"]
    ours, theirs = in_turns(args.rounds, lambda: process([TUNERY, "--help"], 5), lambda: process(import_grpc, 5))
    print(
        f"tunery --help: {ours * 1000:.0f} ms, importing grpc {theirs * 1000:.0f} ms: {ours / theirs:.1f} times as long"
    )


if __name__ == "__main__":
    main()
