"""Adds Vizier's results to the peers'. It needs an environment of its own, and minutes for each case."""

from benchmarks.search import runs
from benchmarks.search.peers import Vizier
from benchmarks.search.problems import BY_NAME, SUITE

TRIALS = 25
PROBLEMS = [*(each.name for each in SUITE if each.reference), "f9 10D", "boosting, cancer", "f18 3D", "network noisy"]

if __name__ == "__main__":
    for name in PROBLEMS:
        if (case := runs.Case("Vizier", name, 0, 1)) not in runs.remembered(only="Vizier"):
            runs.remember(case, runs.run(Vizier(BY_NAME[name].parameters, case.seed), BY_NAME[name], 0, 1, TRIALS))
            print(name, flush=True)
