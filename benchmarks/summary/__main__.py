import argparse
import os
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from benchmarks.summary import claims
from benchmarks.summary.problems import FAMILIES

NOISE_STUDIES = 4
"""For each study of another family."""


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("families", nargs="*", metavar="FAMILY", default=list(FAMILIES))
    parser.add_argument("--studies", type=int, default=40, help="of each family")
    parser.add_argument("--first-seed", type=int, default=30_000)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    given = parser.parse_args()
    cases = [
        (family, given.first_seed + index)
        for family in given.families
        for index in range(given.studies * (NOISE_STUDIES if family == "noise" else 1))
    ]
    with ProcessPoolExecutor(given.jobs, get_context("spawn")) as pool:
        parts = pool.map(claims.judge, [cases[job :: given.jobs] for job in range(given.jobs)])
    found = [verdict for part in parts for verdict in part]
    for family, seed, claim, is_right in found:
        if not is_right:
            print(f"wrong in {family} {seed}: {claim}")
    made = Counter((claim, family == "real") for family, _, claim, _ in found)
    right = Counter((claim, family == "real") for family, _, claim, is_right in found if is_right)
    print("\n| claim | right | of which on real grids |\n|---|---|---|")
    for claim in sorted({claim for claim, _ in made}):
        hits, count = (tally[claim, False] + tally[claim, True] for tally in (right, made))
        on_grids = f"{right[claim, True]} of {made[claim, True]}" if made[claim, True] else ""
        print(f"| {claim} | {hits} of {count} ({hits / count:.0%}) | {on_grids} |")


if __name__ == "__main__":
    main()
