"""What it costs to launch a trial, and to start the command line, each beside the least that it could."""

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

import tunery
from benchmarks.service.contenders import STUDY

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
    parser.add_argument("--trials", type=int, default=60)
    args = parser.parse_args()
    os.environ.pop("TUNERY_ADDRESS", None)

    ours, theirs = in_turns(args.rounds, lambda: managed(args.trials), lambda: process(NO_OP, args.trials))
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
