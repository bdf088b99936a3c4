"""The regret of each sampler's best trial."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import optuna
from optuna.samplers import BaseSampler, TPESampler

from benchmarks.optuna_sampler import real, synthetic
from benchmarks.optuna_sampler.synthetic import Objective
from tunery.integrations.optuna import TunerySampler

TRIALS = 50
SYNTHETIC = {
    make.__name__: make
    for make in (synthetic.classifiers, synthetic.layers, synthetic.ranges, synthetic.jenatton, synthetic.rugged)
}
REAL: dict[str, Callable[[int], Objective]] = {"digits": lambda _: real.digits, "diabetes": lambda _: real.diabetes}
OBJECTIVES = SYNTHETIC | REAL
_RESAMPLES = 2000


def table(names: Sequence[str], seeds: int) -> Iterator[str]:
    """Its lines, each as soon as it is known."""
    yield "| objective | Optuna | tunery | ratio of means | 90% interval | ratio of medians | seeds won, lost |"
    yield "|---|---|---|---|---|---|---|"
    rng, ratios, resampled = np.random.default_rng(0), [], []
    for name in names:
        theirs, ours = _regrets(name, seeds)
        picks = rng.integers(seeds, size=(_RESAMPLES, seeds))
        ratios.append(ours.mean() / theirs.mean())
        resampled.append(ours[picks].mean(1) / theirs[picks].mean(1))
        yield (
            f"| `{name}` | {theirs.mean():.4f} | {ours.mean():.4f} | {ratios[-1]:.2f} | {_interval(resampled[-1])} "
            f"| {np.median(ours) / np.median(theirs):.2f} | {(ours < theirs).sum()}, {(ours > theirs).sum()} |"
        )
    yield f"| mean of the ratios | | | {np.mean(ratios):.2f} | {_interval(np.mean(resampled, axis=0))} | | |"


def _regrets(name: str, seeds: int) -> np.ndarray:
    """A row for Optuna's default and one for tunery. On real data, the optimum is the lowest value of any run."""
    make = OBJECTIVES[name]
    samplers = (TPESampler, TunerySampler)
    best = np.array([[_best(kind(seed=seed), make(seed)) for seed in range(seeds)] for kind in samplers])
    return best.round(12) - (best.round(12).min() if name in REAL else 0)


def _best(sampler: BaseSampler, objective: Objective) -> float:
    study = optuna.create_study(sampler=sampler)
    study.optimize(objective, n_trials=TRIALS)
    return study.best_value


def _interval(resampled: np.ndarray) -> str:
    low, high = np.quantile(resampled, [0.05, 0.95])
    return f"{low:.2f} to {high:.2f}"
