"""The problems on which tuners are compared. All are minimised."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import cocoex

from benchmarks.search import mixed, models

Function = Callable[[dict[str, Any]], float]


@dataclass(frozen=True)
class Problem:
    name: str
    group: str
    parameters: dict[str, dict[str, Any]]
    """As in a study file."""
    make: Callable[[int], Function]
    """The function for a seed, which moves its optimum. Its least value is 0, except for real models."""
    noise: Callable[[float, random.Random], float] | None = None
    held_out: bool = False
    """It was never run while `gp` was tuned, with any seed."""
    reference: bool = False
    """One of the seven that are also summed up by themselves."""


def _bbob_function(number: int, dimension: int, seed: int) -> Function:
    function = cocoex.BareProblem("bbob", number, dimension, seed + 1)
    least = function.best_value()
    return lambda point: max(float(function([point[f"x{i:02}"] for i in range(dimension)])) - least, 0.0)


_BBOB_GROUPS = {
    5: "BBOB separable",
    9: "BBOB mildly conditioned",
    14: "BBOB ill-conditioned",
    19: "BBOB many peaks, with a trend",
    24: "BBOB many peaks, no trend",
}


def bbob(number: int, dimension: int, group: str = "", **more: Any) -> Problem:
    return Problem(
        f"f{number} {dimension}D{' noisy' if 'noise' in more else ''}",
        group or next(name for last, name in _BBOB_GROUPS.items() if number <= last),
        {f"x{i:02}": {"type": "float", "min": -5, "max": 5} for i in range(dimension)},
        partial(_bbob_function, number, dimension),
        **more,
    )


def _added(deviation: float) -> Callable[[float, random.Random], float]:
    return lambda value, rng: value + rng.gauss(0, deviation)


def _multiplied(value: float, rng: random.Random) -> float:
    return value * math.exp(rng.gauss(0, 0.3))


def _outliers(value: float, rng: random.Random) -> float:
    """One training run in ten diverges."""
    return value + rng.gauss(0, 0.01) + (rng.expovariate(0.1) if rng.random() < 0.1 else 0)


_REFERENCE = (1, 6, 8, 10, 15, 21)
_HELD_OUT = (4, 7, 9, 11, 13, 16, 18, 20, 22, 24)
_DIMENSIONS = (20, 2, 3, 10, 5)

SUITE = [
    *(bbob(number, 5, reference=True) for number in _REFERENCE),
    Problem("network", "mixed", mixed.NETWORK, mixed.network, reference=True),
    *(
        bbob(number, _DIMENSIONS[(number - 1) % 5], held_out=number in _HELD_OUT)
        for number in range(1, 25)
        if number not in (10, 15)
    ),
    bbob(10, 10),
    bbob(15, 20),
    Problem("integers", "mixed", mixed.INTEGERS, mixed.integers),
    Problem("categories", "mixed", mixed.CATEGORIES, mixed.categories, held_out=True),
    Problem("optimizers", "conditional", mixed.OPTIMIZERS, mixed.optimizers),
    Problem("tree", "conditional", mixed.TREE, mixed.tree, held_out=True),
    bbob(1, 5, "noisy", noise=_added(1.0)),
    bbob(8, 3, "noisy", noise=_multiplied, held_out=True),
    Problem("network noisy", "noisy", mixed.NETWORK, mixed.network, _added(0.03), held_out=True),
    Problem("network outliers", "noisy", mixed.NETWORK, mixed.network, _outliers),
    Problem("SVR, diabetes", "scikit-learn", models.SVR_SPACE, models.svr),
    Problem("MLP, digits", "scikit-learn", models.MLP_SPACE, models.mlp),
    Problem("boosting, cancer", "scikit-learn", models.BOOSTING_SPACE, models.boosting, held_out=True),
    Problem("any model, digits", "scikit-learn", models.CHOICE_SPACE, models.choice, held_out=True),
]
BY_NAME = {problem.name: problem for problem in SUITE}
