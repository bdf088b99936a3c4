"""One figure: regret by budget, on grids and on curves, one and eight trials at a time."""

import itertools
from pathlib import Path

from matplotlib import pyplot, ticker

from benchmarks.training import results, statistics
from benchmarks.training.results import Results
from benchmarks.training.suites import BATCHES, SUITES
from benchmarks.training.tuners.registry import TUNERS

_SUITES = ("grids", "curves")


def plot(known: Results, subject: str, path: Path) -> None:
    """A point is drawn only where the tuner has every problem of the suite, so that the lines can be compared."""
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tunery"})
    figure, panels = pyplot.subplots(2, 2, figsize=(9, 5.4), sharey="row", layout="constrained")
    peers = (name for suite in _SUITES for name, entry in TUNERS[suite].items() if entry.is_peer)
    tuners = list(dict.fromkeys([subject, *peers]))
    lines = {}
    for panel, (suite, batch) in zip(panels.flat, itertools.product(_SUITES, BATCHES), strict=True):
        problems, unit, budgets = SUITES[suite]
        for index, tuner in enumerate(tuners):
            samples = {budget: results.select(known, suite, tuner, batch, budget, problems) for budget in budgets}
            complete = {budget: sample for budget, sample in samples.items() if len(sample) == len(problems)}
            if complete:
                regrets = [statistics.geometric_regret(sample) for sample in complete.values()]
                style = {"color": f"C{index}", "linewidth": 2.5 if tuner == subject else 1.2, "markersize": 4}
                [lines[tuner]] = panel.plot(list(complete), regrets, "o-", **style)
        panel.set(title=f"{suite}, {batch} at a time", xlabel=unit.value, xticks=budgets)
        panel.yaxis.set_major_locator(ticker.MaxNLocator(5))
        panel.grid(alpha=0.3)
    figure.supylabel(f"true regret + {statistics.FLOOR}, geometric mean", fontsize="medium")
    figure.legend(lines.values(), lines.keys(), loc="outside right center")
    figure.savefig(path, metadata={"Date": None, "Creator": None} if path.suffix == ".svg" else None)
