"""Sums the runs up."""

import math
import random
import statistics
from collections.abc import Callable, Iterable

from matplotlib import pyplot

from benchmarks.search.problems import BY_NAME, SUITE, Problem
from benchmarks.search.runs import Case, Curve, value_after

TRIALS = 100
EARLY = 25
SEEDS = range(5)
BATCHES = (1, 8)
FLOOR = 0.001
TUNERS = ("auto", "Optuna GP", "Optuna TPE", "Optuna CMA-ES", "random")


class Results:
    def __init__(self, curves: dict[Case, Curve]) -> None:
        self.curves = curves
        self._least: dict[tuple[str, int], float] = {}
        """A real model's least loss is unknown, so the least that any tuner found stands in."""
        for case, curve in curves.items():
            if BY_NAME[case.problem].group == "scikit-learn":
                key = case.problem, case.seed
                self._least[key] = min(self._least.get(key, math.inf), curve[-1][1])

    def cases(self, wanted: Callable[[Problem], bool] = bool, batches: Iterable[int] = BATCHES) -> list[Case]:
        own = (case for case in self.curves if case.tuner == "auto")
        return [case for case in own if wanted(BY_NAME[case.problem]) and case.batch in batches]

    def regret(self, case: Case, tuner: str, trials: int) -> float:
        value = value_after(self.curves[case._replace(tuner=tuner)], trials)
        return value - self._least.get((case.problem, case.seed), 0) + FLOOR

    def ratios(self, cases: list[Case], peer: str, trials: int = TRIALS) -> list[float]:
        return [self.regret(case, "auto", trials) / self.regret(case, peer, trials) for case in cases]

    def ratio(self, cases: list[Case], peer: str, trials: int = TRIALS) -> str:
        return f"{statistics.geometric_mean(self.ratios(cases, peer, trials)):.2g}"

    def ratio_with_range(self, cases: list[Case], peer: str, trials: int = TRIALS) -> str:
        """With the middle 90% of what other seeds might give, by resampling the runs."""
        ratios, rng = self.ratios(cases, peer, trials), random.Random(0)
        means = sorted(statistics.geometric_mean(rng.choices(ratios, k=len(ratios))) for _ in range(400))
        return f"{self.ratio(cases, peer, trials)} ({means[20]:.2g} to {means[-21]:.2g})"

    def trials_to_match(self, cases: list[Case], peer: str) -> float:
        def needed(case: Case) -> float:
            goal = self.regret(case, peer, TRIALS)
            return next((n for n, _ in self.curves[case] if self.regret(case, "auto", n) <= goal), math.inf)

        return statistics.median(map(needed, cases))


def _table(header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    header = list(header)
    print("\n".join(f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows]), end="\n\n")


def print_tables(results: Results) -> None:
    parts = {
        "the whole suite": results.cases(),
        "one at a time": results.cases(batches=[1]),
        "eight at a time": results.cases(batches=[8]),
        "held out": results.cases(lambda problem: problem.held_out),
        "without f9 and f19": results.cases(lambda problem: problem.name.split()[0] not in ("f9", "f19")),
        "the reference seven": results.cases(lambda problem: problem.reference),
    }
    _table(
        ["`auto` to", *TUNERS[1:], f"Optuna GP, after {EARLY}", "trials to match TPE"],
        (
            [
                name,
                *(results.ratio(cases, peer) for peer in TUNERS[1:]),
                results.ratio(cases, "Optuna GP", EARLY),
                f"{results.trials_to_match(cases, 'Optuna TPE'):g}",
            ]
            for name, cases in parts.items()
        ),
    )
    groups = {each.group: results.cases(lambda problem, each=each: problem.group == each.group) for each in SUITE}
    _table(
        ["group", "problems", "Optuna TPE", "Optuna GP", f"Optuna GP, after {EARLY}"],
        (
            [
                name,
                len({case.problem for case in cases}),
                results.ratio_with_range(cases, "Optuna TPE"),
                results.ratio_with_range(cases, "Optuna GP"),
                results.ratio(cases, "Optuna GP", EARLY),
            ]
            for name, cases in groups.items()
        ),
    )
    for peer, trials in [*((peer, TRIALS) for peer in TUNERS[1:4]), ("Optuna GP", EARLY)]:
        ratios = {each.name: results.ratio(results.cases(each.__eq__), peer, trials) for each in SUITE}
        losses = sorted(((float(ratio), name) for name, ratio in ratios.items() if float(ratio) > 1), reverse=True)
        print(f"Behind {peer} after {trials} on: {'; '.join(f'{name} ({ratio})' for ratio, name in losses)}\n")
    if shared := [case for case in results.cases() if case._replace(tuner="Vizier") in results.curves]:
        rows = [
            [case.problem, *(f"{results.regret(case, t, EARLY):.3g}" for t in ("auto", "Vizier"))] for case in shared
        ]
        _table([f"after {EARLY} trials", "auto", "Vizier"], rows)
        print(f"auto to Vizier: {results.ratio_with_range(shared, 'Vizier', EARLY)}")


def plot(results: Results, path: str) -> None:
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tunery"})
    figure, panels = pyplot.subplots(1, 2, figsize=(9, 3.6), sharey=True, layout="constrained")
    counts = [*range(1, 10), *range(10, TRIALS + 1, 3)]
    for panel, batch in zip(panels, BATCHES, strict=True):
        cases = results.cases(batches=[batch])
        unit = statistics.geometric_mean(results.regret(case, "Optuna TPE", TRIALS) for case in cases)
        for tuner in TUNERS:
            means = [statistics.geometric_mean(results.regret(case, tuner, n) for case in cases) / unit for n in counts]
            panel.semilogy(counts, means, label=tuner, linewidth=2.5 if tuner == "auto" else 1.2)
        panel.set(xlabel="trials", title=f"{batch} at a time", xlim=(0, TRIALS))
        panel.grid(alpha=0.3)
    panels[0].set_ylabel("regret, where TPE's final regret is 1")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, metadata={"Date": None, "Creator": None})
