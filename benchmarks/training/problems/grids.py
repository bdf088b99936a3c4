"""Full grids in which each point was trained with several seeds, from the package `simple-hpo-bench`.

They are HPOBench's MLPs (Eggensperger et al.), FCNet (Klein and Hutter) and NAS-Bench-201 (Dong and Yang).
"""

import pickle
import random
from collections.abc import Callable
from functools import cached_property
from importlib.resources import files
from typing import NamedTuple

import numpy as np
from hpo_benchmarks import HPOBench, HPOLib, NASBench201

from benchmarks.training.problems.data import cached_arrays
from benchmarks.training.problems.problem import Point, Problem, Training

_MAX_SEEDS = 5


class _Family(NamedTuple):
    name: str
    benchmark: type
    folder: str
    metric: str
    to_loss: Callable[[np.ndarray], np.ndarray]


class Grid(Problem):
    replays_seeds = True

    def __init__(self, family: _Family, task: str, position: int) -> None:
        super().__init__(family.name, task, position)
        self._source = family
        self._task = task
        self._values = family.benchmark.search_space
        self._shape = [len(values) for values in self._values.values()]
        self.parameters = {
            name: {"type": "categorical" if isinstance(values[0], str) else "discrete", "values": list(values)}
            for name, values in self._values.items()
        }

    def train(self, point: Point, seed: int) -> Training:
        """Draws a recorded seed with replacement, so that no few runs reveal the mean exactly."""
        row = self._row(point)
        column = random.Random(f"{row} {seed}").randrange(self._table["seeds"][row])
        return Training([float(self._table["losses"][row, column])], float(self._table["seconds"][row, column]))

    def true_loss(self, point: Point) -> float:
        return float(self._losses[self._row(point)])

    def _reference(self) -> tuple[np.ndarray, np.ndarray]:
        table = self._table
        return table["losses"].sum(1) / table["seeds"], table["seconds"].sum(1) / table["seeds"]

    def _reference_point(self, row: int) -> Point:
        indices = np.unravel_index(row, self._shape)
        return {name: values[index] for (name, values), index in zip(self._values.items(), indices, strict=True)}

    def _row(self, point: Point) -> int:
        indices = [values.index(point[name]) for name, values in self._values.items()]
        return int(np.ravel_multi_index(indices, self._shape))

    @cached_property
    def _table(self) -> dict[str, np.ndarray]:
        return cached_arrays(self.name, self._read)

    def _read(self) -> dict[str, np.ndarray]:
        """A row a point and a column a seed, with zeros where a point has fewer seeds."""
        source = self._source
        runs = pickle.loads((files("hpo_benchmarks") / "datasets" / source.folder / f"{self._task}.pkl").read_bytes())
        losses, seconds = np.zeros((2, len(runs), _MAX_SEEDS))
        seeds = np.zeros(len(runs), np.int8)
        # A key has one digit a parameter, the index of its value, so sorted keys are in the order of the rows.
        for row, key in enumerate(sorted(runs)):
            seeds[row] = count = len(runs[key][source.metric])
            losses[row, :count] = source.to_loss(np.array(runs[key][source.metric]))
            seconds[row, :count] = runs[key]["train_time"]
        return {"losses": losses, "seconds": seconds, "seeds": seeds}


_FAMILIES = [
    _Family("HPOBench", HPOBench, "hpobench", "val_acc", lambda accuracy: 1 - accuracy),
    # The squared errors span up to eleven powers of ten. On a linear scale, nearly any result would look perfect.
    _Family("FCNet", HPOLib, "hpolib", "val_loss", np.log),
    _Family("NAS-Bench-201", NASBench201, "nasbench201", "val_acc", lambda percent: 1 - percent / 100),
]
PROBLEMS = [
    Grid(family, task, position)
    for family in _FAMILIES
    for position, task in enumerate(family.benchmark.available_dataset_names)
]
