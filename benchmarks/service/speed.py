"""Trials and points a second, for tunery and its peers, in turns and in one run."""

import argparse
import json
import socket
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack

IN_ONE_AND_EIGHT = [
    "Tunery",
    "Bare",
    "Vizier",
    "OptunaProxy",
    "OptunaSqlite",
    "OptunaJournal",
    "RustunaSqlite",
    "RustunaJournal",
]
WARM_UP = 1.5
CASES = [
    *((name, "trials", clients) for clients in (1, 8) for name in IN_ONE_AND_EIGHT),
    ("Tunery", "batched_trials", 1),
    ("Tunery", "points", 1),
    ("OptunaProxy", "points", 1),
    ("Tunery", "batched_points", 1),
]


def free_address() -> str:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def rate(python: str, name: str, role: str, clients: int, seconds: float) -> float:
    """On a new study, with each client in a process of its own."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as running:
        address = free_address()

        def start(own_role: str) -> "subprocess.Popen[str]":
            command = [python, "-W", "ignore", "-m", "benchmarks.service.contenders", name, own_role, folder, address]
            process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
            running.enter_context(process)
            running.callback(process.kill)
            return process

        def answer(process: "subprocess.Popen[str]") -> str:
            return process.stdout.readline() or sys.exit(f"{name} has ended")

        address = answer(start("serve")).strip()
        # The first makes the study alone.
        answer(first := start(role))
        others = [start(role) for _ in range(clients - 1)]
        list(map(answer, others))
        # A write-ahead log is slower until it has grown to its size.
        for length in WARM_UP, seconds:
            for process in first, *others:
                print(length, file=process.stdin)
            done, starts, ends = zip(*(json.loads(answer(process)) for process in (first, *others)), strict=True)
        return sum(done) / (max(ends) - min(starts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--vizier", metavar="PYTHON", help="the Python of an environment that has google-vizier[jax]")
    parser.add_argument("--only", nargs="+", default=IN_ONE_AND_EIGHT, choices=IN_ONE_AND_EIGHT)
    args = parser.parse_args()
    cases = {case: [] for case in CASES if case[0] in args.only and (args.vizier or case[0] != "Vizier")}
    for _ in range(args.rounds):
        for case, rates in cases.items():
            rates.append(rate(args.vizier if case[0] == "Vizier" else sys.executable, *case, args.seconds))
    for (name, role, clients), rates in cases.items():
        ours, theirs = statistics.median(cases.get(("Tunery", role, clients), rates)), statistics.median(rates)
        spread = f"({min(rates):,.0f} to {max(rates):,.0f})"
        print(f"{role:15} {clients} client(s) {name:15} {theirs:9,.0f}/s {spread:22} tunery: {ours / theirs:.2f} times")


if __name__ == "__main__":
    main()
