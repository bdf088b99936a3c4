"""Runs tuners on recorded training runs. Without `--tuner` it runs each of tunery's variants.

    python -m benchmarks.training --keep own.jsonl
    python -m benchmarks.training --tuner "Optuna GP" --suite grids
    python -m benchmarks.training.report own.jsonl

The peers' results go to `peers.jsonl`. A case that is already in its file is not run again, so a command resumes where
it stopped. Seeds are run in turn, so an interrupted command leaves each problem with about as many.
"""

import argparse
import itertools
import sys
import time
import traceback
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from benchmarks.training import results
from benchmarks.training.simulation import Score, Simulation
from benchmarks.training.suites import BATCHES, SUITES, Case, Setup
from benchmarks.training.tuners.registry import TUNERS

Job = tuple[Case, list[int]]
"""A case, and the budgets at which it lacks a score."""


def run(case: Case, budgets: list[int]) -> dict[int, Score]:
    entry = TUNERS[case.suite][case.tuner]
    scores = {}
    for together in [budgets] if entry.anytime else [[budget] for budget in budgets]:
        setup = Setup.of(case, max(together))
        with closing(entry.create(setup)) as tuner:
            scores |= Simulation(tuner, setup).scores(together)
    return scores


def _attempt(job: Job) -> dict[int, Score] | None:
    """One case that fails should not end hours of others."""
    try:
        return run(*job)
    except Exception:
        print(f"{job[0]} failed:\n{traceback.format_exc()}", file=sys.stderr)
        return None


def _selected_cases(options: argparse.Namespace) -> Iterator[Case]:
    for seed, batch, suite in itertools.product(range(options.seeds), options.batch, options.suite):
        own = [name for name, entry in TUNERS[suite].items() if not entry.is_peer]
        for problem, tuner in itertools.product(SUITES[suite].problems, options.tuner or own):
            is_named = any(text in problem.name for text in options.problem)
            if is_named and tuner in TUNERS[suite] and not (options.tuning_half and problem.held_out):
                yield Case(suite, tuner, problem.name, batch, seed)


def _missing_jobs(options: argparse.Namespace) -> Iterator[Job]:
    known = results.read(results.PEERS_FILE, *filter(None, [options.keep]))
    for case in _selected_cases(options):
        wanted = [each for each in SUITES[case.suite].budgets if not options.budget or each in options.budget]
        if missing := [each for each in wanted if each not in known.get(case, {})]:
            yield case, missing


def _parser() -> argparse.ArgumentParser:
    names = list(dict.fromkeys(name for tuners in TUNERS.values() for name in tuners))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--tuner", nargs="+", choices=names, metavar="NAME", help="; ".join(names))
    parser.add_argument("--problem", nargs="+", default=[""], metavar="TEXT", help="part of a name, such as FCNet")
    parser.add_argument("--seeds", type=int, default=5, help="how many (default: 5)")
    parser.add_argument("--batch", nargs="+", type=int, choices=BATCHES, default=BATCHES, help="trials at a time")
    parser.add_argument("--budget", nargs="+", type=int, help="only these of a suite's budgets")
    parser.add_argument("--tuning-half", action="store_true", help="leave out the held-out problems")
    parser.add_argument(
        "--keep", type=Path, metavar="FILE", help="holds tunery's results; without it they are printed only"
    )
    parser.add_argument("--processes", type=int, default=1)
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    jobs = list(_missing_jobs(options))
    entries = [TUNERS[case.suite][case.tuner] for case, _ in jobs]
    try:
        versions = {package: version(package) for package in {entry.package for entry in entries}}
    except PackageNotFoundError as error:
        parser.error(f"{error.name} is not installed in this environment")
    start, failures = time.monotonic(), 0
    with ProcessPoolExecutor(options.processes) as pool:
        outcomes = (pool.map if options.processes > 1 else map)(_attempt, jobs)
        for done, ((case, _), entry, scores) in enumerate(zip(jobs, entries, outcomes, strict=True), 1):
            if scores is None:
                failures += 1
                continue
            if path := results.PEERS_FILE if entry.is_peer else options.keep:
                results.append(path, case, versions[entry.package], scores)
            regrets = ", ".join(f"{score.regret:.3f} after {budget}" for budget, score in scores.items())
            label = " | ".join(map(str, case))
            print(f"{done}/{len(jobs)} {time.monotonic() - start:.0f}s {label}: {regrets}", flush=True)
    if failures:
        sys.exit(f"{failures} of {len(jobs)} cases failed")


if __name__ == "__main__":
    main()
