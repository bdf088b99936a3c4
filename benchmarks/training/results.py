"""Files of results. A line is `[suite, tuner, problem, batch, seed, version, {budget: [regret, claimed, error]}]`."""

import json
from collections.abc import Iterable
from pathlib import Path

from benchmarks.training.problems import Problem
from benchmarks.training.simulation import Score
from benchmarks.training.statistics import Sample
from benchmarks.training.suites import Case

PEERS_FILE = Path(__file__).with_name("peers.jsonl")

Results = dict[Case, dict[int, Score]]


def read(*paths: Path) -> Results:
    """A later line adds its budgets to an earlier one of the same case. A missing file is empty."""
    results: Results = {}
    for path in filter(Path.exists, paths):
        for *case, _version, scores in map(json.loads, path.read_text().splitlines()):
            results.setdefault(Case(*case), {}).update({int(budget): Score(*each) for budget, each in scores.items()})
    return results


def append(path: Path, case: Case, version: str, scores: dict[int, Score]) -> None:
    rounded = {budget: [round(x, 4) for x in score if x is not None] for budget, score in scores.items()}
    with path.open("a") as file:
        file.write(json.dumps([*case, version, rounded], separators=(",", ":")) + "\n")


def select(results: Results, suite: str, tuner: str, batch: int, budget: int, problems: Iterable[Problem]) -> Sample:
    names = {problem.name for problem in problems}
    sample: Sample = {}
    for case, scores in results.items():
        if (case.suite, case.tuner, case.batch) == (suite, tuner, batch) and case.problem in names and budget in scores:
            sample.setdefault(case.problem, []).append(scores[budget])
    return sample
