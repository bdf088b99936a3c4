"""Runs `auto`, `random` and Optuna's samplers on the suite, prints the tables, and draws the plot.

    python -m benchmarks.search [--plot FILE] [--keep FILE]

A peer runs only where `peers.jsonl` lacks its result; delete that file to run them all.
"""

import argparse
import itertools
import json
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.search import report, runs
from benchmarks.search.own import Tunery
from benchmarks.search.problems import BY_NAME
from benchmarks.search.runs import Case, Curve


def run(case: Case) -> Curve:
    problem = BY_NAME[case.problem]
    if case.tuner in runs.PEERS:
        tuner = runs.PEERS[case.tuner][1](problem.parameters, case.seed)
    else:
        tuner = Tunery(case.tuner, problem.parameters, case.seed)
    return runs.run(tuner, problem, case.seed, case.batch, report.TRIALS)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--plot", default="search.svg")
    parser.add_argument("--keep", type=Path, help="holds tunery's own results, so that a run can be resumed")
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    curves = runs.remembered()
    if options.keep and options.keep.exists():
        curves |= {Case(*case): curve for case, curve in map(json.loads, options.keep.read_text().splitlines())}
    cases = itertools.starmap(Case, itertools.product(report.TUNERS, BY_NAME, report.SEEDS, report.BATCHES))
    missing = [case for case in cases if case not in curves]
    with ProcessPoolExecutor(options.processes) as pool:
        for case, curve in zip(missing, pool.map(run, missing), strict=True):
            curves[case] = curve
            if case.tuner in runs.PEERS:
                runs.remember(case, curve)
            elif options.keep:
                with options.keep.open("a") as file:
                    print(json.dumps([case, curve]), file=file)
    results = report.Results(curves)
    report.print_tables(results)
    report.plot(results, options.plot)


if __name__ == "__main__":
    main()
