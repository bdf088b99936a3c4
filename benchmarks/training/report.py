"""Prints Markdown tables of whatever results there are, and draws the plot.

    python -m benchmarks.training.report [FILE ...] [--plot FILE]

A ratio is that of tunery's default to the row, on the problems that both have, so below 1 favours the default. A mean
regret is over all of the row's own problems.
"""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks.training import results, statistics
from benchmarks.training.problems import Problem
from benchmarks.training.results import Results
from benchmarks.training.statistics import Sample
from benchmarks.training.suites import BATCHES, SUITES
from benchmarks.training.tuners.registry import TUNERS

_TITLES = {
    "grids": "Grids with seed noise",
    "curves": "Learning curves",
    "schedules": "Learning-rate schedules",
    "cost": "A budget of training time",
    "defaults": "The user's own setting",
}


class Tables:
    """Those of one suite, at one batch size."""

    def __init__(self, known: Results, suite: str, batch: int, subject: str, problems: list[Problem]) -> None:
        self._known = known
        self._suite = suite
        self._batch = batch
        self._subject = subject
        self._problems = problems
        self._budgets = SUITES[suite].budgets
        self._unit = SUITES[suite].unit.value
        self.tuners = [name for name in TUNERS[suite] if any(self._sample(name, each) for each in self._budgets)]

    def overall(self) -> str:
        header = ["tuner", "problems, seeds"]
        for budget in self._budgets:
            header += [f"regret after {budget} {self._unit}", self._ratio_name]
        rows = []
        for tuner in self.tuners:
            samples = [self._sample(tuner, budget) for budget in self._budgets]
            row = [tuner, "; ".join(dict.fromkeys(map(_size, filter(None, samples))))]
            for budget, sample in zip(self._budgets, samples, strict=True):
                row += [_regret(sample), self._ratio(tuner, budget, self._problems)]
            rows.append(row)
        return _table(header, rows)

    def by_family(self) -> str:
        parts: dict[str, list[Problem]] = {}
        for problem in self._problems:
            parts.setdefault(problem.family, []).append(problem)
        if held_out := [problem for problem in self._problems if problem.held_out]:
            parts["held out"] = held_out
        rows = [
            [tuner, budget, *(self._regret_and_ratio(tuner, budget, part) for part in parts.values())]
            for tuner, budget in self._tuners_and_budgets()
        ]
        header = [f"regret; {self._ratio_name}", self._unit, *(f"{name} ({len(part)})" for name, part in parts.items())]
        return _table(header, rows)

    def claims(self) -> str:
        held_out = [problem for problem in self._problems if problem.held_out]
        rows = []
        for tuner, budget in self._tuners_and_budgets():
            rows.append(row := [tuner, budget])
            for problems in (self._problems, held_out):
                sample = self._sample(tuner, budget, problems)
                bias, coverage = statistics.bias(sample), statistics.coverage(sample)
                row.append("" if bias is None else "{:+.3f} ({:+.3f} to {:+.3f})".format(*bias))
                row.append("" if coverage is None else f"{coverage:.0%}")
        header = ["tuner", self._unit, "bias of the winner's result", "truth within its 90% interval"]
        return _table([*header, "bias, held out", "within, held out"], rows)

    def _tuners_and_budgets(self) -> Iterator[tuple[str, int]]:
        return ((tuner, budget) for budget in self._budgets for tuner in self.tuners if self._sample(tuner, budget))

    def _sample(self, tuner: str, budget: int, problems: list[Problem] | None = None) -> Sample:
        problems = self._problems if problems is None else problems
        return results.select(self._known, self._suite, tuner, self._batch, budget, problems)

    @property
    def _ratio_name(self) -> str:
        return "ratio to no default" if self._suite == "defaults" else f"ratio of {self._subject} to it"

    def _ratio(self, tuner: str, budget: int, problems: list[Problem]) -> str:
        if tuner == self._subject:
            return ""
        subject, row = self._sample(self._subject, budget, problems), self._sample(tuner, budget, problems)
        ratio = statistics.ratio(row, subject) if self._suite == "defaults" else statistics.ratio(subject, row)
        return str(ratio or "")

    def _regret_and_ratio(self, tuner: str, budget: int, problems: list[Problem]) -> str:
        parts = _regret(self._sample(tuner, budget, problems)), self._ratio(tuner, budget, problems)
        return "; ".join(filter(None, parts))


def _regret(sample: Sample) -> str:
    return f"{statistics.mean_regret(sample):.3f}" if sample else ""


def _size(sample: Sample) -> str:
    seeds = sorted(map(len, sample.values()))
    return f"{len(sample)}, {seeds[0]}" + (f" to {seeds[-1]}" if seeds[-1] > seeds[0] else "")


def _table(header: list[str], rows: Iterable[Iterable[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in [header, ["---"] * len(header), *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE", help="tunery's results, as written by --keep")
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--subject", default="tunery", metavar="NAME", help="the tuner to compare with the others")
    parser.add_argument("--tuning-half", action="store_true", help="leave out the held-out problems")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="where to write an SVG")
    options = parser.parse_args()
    for path in options.files:
        if not path.exists():
            parser.error(f"{path} does not exist")
    known = results.read(results.PEERS_FILE, *options.files)
    for suite in options.suite:
        problems = [each for each in SUITES[suite].problems if not (options.tuning_half and each.held_out)]
        for batch in BATCHES:
            tables = Tables(known, suite, batch, options.subject, problems)
            if not tables.tuners:
                continue
            print(f"## {_TITLES[suite]}, {batch} at a time\n", tables.overall(), tables.by_family(), sep="\n")
            if suite == "grids":
                print(tables.claims())
    if options.plot:
        from benchmarks.training.plot import plot

        plot(known, options.subject, options.plot)


if __name__ == "__main__":
    main()
