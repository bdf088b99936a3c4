"""HEBO: heteroscedastic and evolutionary Bayesian optimisation."""

from typing import Any

import numpy as np
import pandas
import torch
from hebo.design_space.design_space import DesignSpace
from hebo.optimizers.hebo import HEBO

from benchmarks.training.suites import Setup
from benchmarks.training.tuners.tuner import Recommendation, Suggestion, Tuner, by_index, from_index


class Hebo(Tuner):
    """It takes no account of running trials. So it is asked for a batch, whose points start as slots come free."""

    def __init__(self, setup: Setup) -> None:
        np.random.seed(setup.seed)
        torch.manual_seed(setup.seed)
        self._parameters = setup.problem.parameters
        self._batch = setup.batch
        space = DesignSpace().parse([_entry(name, each) for name, each in by_index(self._parameters).items()])
        self._hebo = HEBO(space, scramble_seed=setup.seed)
        self._queue: list[pandas.DataFrame] = []
        self._trials: dict[int, pandas.DataFrame] = {}

    def ask(self, number: int) -> Suggestion:
        if not self._queue:
            rows = self._hebo.suggest(self._batch)
            self._queue = [rows.iloc[[index]] for index in range(len(rows))]
        self._trials[number] = row = self._queue.pop(0)
        return Suggestion(from_index(self._parameters, row.iloc[0].to_dict()))

    def tell(self, number: int, loss: float, seconds: float, stopped: bool) -> None:
        self._hebo.observe(self._trials.pop(number), np.array([[loss]]))

    def recommend(self) -> Recommendation:
        config = self._hebo.best_x.iloc[0].to_dict()
        return Recommendation(from_index(self._parameters, config), float(self._hebo.best_y))


def _entry(name: str, parameter: dict[str, Any]) -> dict[str, Any]:
    if parameter["type"] == "categorical":
        return {"name": name, "type": "cat", "categories": parameter["values"]}
    kinds = {"int": "pow_int", "float": "pow"} if parameter.get("scale") == "log" else {"int": "int", "float": "num"}
    return {"name": name, "type": kinds[parameter["type"]], "lb": parameter["min"], "ub": parameter["max"]}
